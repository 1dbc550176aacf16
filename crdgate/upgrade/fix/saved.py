"""Gives an edited text the encoding and line ends that its file had."""

import re
from collections import Counter
from difflib import SequenceMatcher

from crdgate.source.manifests.encoding import byte_order_mark
from crdgate.upgrade.fix.values import CannotFix

_LINE_END = re.compile(r"\r\n|\r|\n")


def saved_like(original: bytes, text: str) -> bytes:
    mark, encoding = byte_order_mark(original)
    try:
        old = original[len(mark) :].decode(encoding)
    except UnicodeDecodeError:
        raise CannotFix(f"the file is not valid {encoding.upper()}") from None
    old_ends, lines = _LINE_END.findall(old), text.split("\n")
    counts = Counter(old_ends)
    ends = [max(counts, key=counts.__getitem__, default="\n")] * (len(lines) - 1)
    if len(counts) > 1:
        matcher = SequenceMatcher(None, _LINE_END.split(old)[:-1], lines[:-1], autojunk=False)
        for was, now, size in matcher.get_matching_blocks():
            ends[now : now + size] = old_ends[was : was + size]
    return mark + "".join(line + end for line, end in zip(lines, [*ends, ""], strict=True)).encode(encoding)
