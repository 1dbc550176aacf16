"""Why a document cannot be read, before that is traced to a line."""

from crdgate.core.limits import Limits


class ParseError(Exception):
    """`offset` counts characters from the start of the file. No text here quotes a value: it may be a Secret's."""

    def __init__(self, offset: int, message: str, help: str, rule: str = "yaml.syntax") -> None:
        super().__init__(message)
        self.offset = offset
        self.message = message
        self.help = help
        self.rule = rule


class Unrendered(ParseError):
    """The parser stopped on a line that holds the braces of a template."""


class Expansion:
    """The text that aliases stand for in a file's documents so far. Many small ones could each be at the limit."""

    characters = 0


def refused(offset: int, cause: str, help: str, kind: type[ParseError] = ParseError) -> ParseError:
    return kind(offset, f"kubectl will refuse this document: {cause}", help)


def too_deep(offset: int, limits: Limits) -> ParseError:
    message = f"this document is nested more than {limits.nesting} levels deep, so it was not checked"
    return ParseError(offset, message, "flatten it", "yaml.limit")


def too_many_nodes(offset: int, limits: Limits) -> ParseError:
    message = f"this document has more than {limits.nodes:,} nodes once aliases are expanded, so it was not checked"
    return ParseError(offset, message, "split it, or use fewer nested aliases", "yaml.limit")


def too_much_text(offset: int, limits: Limits) -> ParseError:
    message = (
        f"this file's aliases expand to more than {limits.file_bytes:,} characters, so this document was not checked"
    )
    return ParseError(offset, message, "use fewer aliases of large values", "yaml.limit")
