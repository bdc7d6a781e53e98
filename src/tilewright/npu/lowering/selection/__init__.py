"""Chooses instructions, on virtual tiles and in program order."""
