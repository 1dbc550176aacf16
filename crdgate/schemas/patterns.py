"""A schema's `pattern` is a regular expression as Go reads it."""

from crdgate.core.syntax.regexp import compile_pattern

__all__ = ["compile_pattern"]
