"""What can go wrong with an expression."""


class CelCompileError(Exception):
    """The expression cannot be run at all."""

    def __init__(self, message: str, offset: int = 0) -> None:
        super().__init__(message)
        self.offset = offset


class CelSyntaxError(CelCompileError):
    """It is not CEL, or it is past the parser's limits."""


class CelUnknownName(CelCompileError):
    """It names a function, variable or type that is not known."""


class CelError(Exception):
    """An evaluation failed. `&&`, `||`, `all` and `exists` may absorb it."""


class NoSuchKey(CelError):
    def __init__(self, key: str, message: str = "") -> None:
        super().__init__(message or f"no such key: {key}")
        self.key = key


class CostExceeded(Exception):
    """An evaluation cost too much. Nothing absorbs it."""


class TooMuchWork(CostExceeded):
    """It was stopped by a limit that the server lacks, so the server's verdict is not known."""


class CelPanic(Exception):
    """The server's evaluator gives up on the whole expression: no `||` or `exists` absorbs this."""
