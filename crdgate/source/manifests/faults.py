"""The errors of parsing a document. The reader turns their offsets into lines."""

from crdgate.core.limits import Limits

KUBECTL_REFUSES = "kubectl will refuse this document: "


class ParseError(Exception):
    """`offset` counts characters from the start of the file. No message quotes a value, which may be a Secret's."""

    def __init__(self, offset: int, message: str, help: str, rule: str = "yaml.syntax") -> None:
        super().__init__(message)
        self.offset = offset
        self.message = message
        self.help = help
        self.rule = rule


class BadSyntax(ParseError):
    """kubectl refuses the document. The message gives only the cause."""


class Unrendered(BadSyntax):
    """The parser stopped on a line that holds the braces of a template."""


class Expansion:
    """Counts the characters that aliases expand to in a whole file, as many documents could each be at the limit."""

    characters = 0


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
