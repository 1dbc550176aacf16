"""The errors of compiling and evaluating a CEL expression."""


class CelCompileError(Exception):
    """The expression cannot be run at all."""

    def __init__(self, message: str, offset: int = 0) -> None:
        super().__init__(message)
        self.offset = offset


class CelSyntaxError(CelCompileError):
    """The text is not CEL, or exceeds the parser's limits."""


class CelUnknownName(CelCompileError):
    """The expression names an unknown function, variable or type."""


class CelError(Exception):
    """An evaluation failed. `&&`, `||`, `all` and `exists` may absorb it."""


class NoSuchKey(CelError):
    def __init__(self, key: str, message: str = "") -> None:
        super().__init__(message or f"no such key: {key}")
        self.key = key


class CostExceeded(Exception):
    """An evaluation cost too much. Nothing absorbs it."""


class TooMuchWork(CostExceeded):
    """An evaluation hit a limit of crdgate's own, so the server's result is unknown."""


class CelPanic(Exception):
    """The server's evaluator gives up on the whole expression: no `||` or `exists` absorbs this."""
