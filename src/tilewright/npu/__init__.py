"""The Ascend NPU back end. Its programs run on a simulator, and print as PTO assembly."""
