"""Admission as the API server does it: one module for each step, under its upstream name.

`api_server` is the entry point. `custom` runs the steps for a custom resource, and `builtin` for a built-in kind.
"""
