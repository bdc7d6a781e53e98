"""The CPU back end: block lowering, code generation and the native runtime."""
