"""A plan as a patch for `git apply`."""

import difflib
import io
import os

from crdgate.core.errors import CouldNotRun
from crdgate.source.manifests import parse
from crdgate.upgrade.fix.plan import Plan


def unified_diff(plan: Plan) -> bytes:
    return b"".join(_file_diff(file, plan.originals[file], new) for file, new in plan.changes.items())


def _file_diff(file: str, old: bytes, new: bytes) -> bytes:
    olds, news = io.BytesIO(old).readlines(), io.BytesIO(new).readlines()
    context = _context(file, old, olds, news)
    lines = difflib.diff_bytes(difflib.unified_diff, olds, news, _name(f"a/{file}"), _name(f"b/{file}"), n=context)
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def _context(file: str, old: bytes, olds: list[bytes], news: list[bytes]) -> int:
    """As many lines around a change as show nothing of a Secret. git needs one."""
    source = parse(file, old).documents[0].written[0]
    pairs = zip(source.text.split("\n"), source.shown(0, len(source.text)).split("\n"), strict=False)
    hidden = {number for number, (line, shown) in enumerate(pairs) if line != shown}
    for context in (3, 1):
        hunks = difflib.SequenceMatcher(None, olds, news).get_grouped_opcodes(context) if hidden else ()
        if all(hidden.isdisjoint(range(hunk[0][1], hunk[-1][2])) for hunk in hunks):
            return context
    raise CouldNotRun(f"a diff of {file} would show a Secret's values. Use --fix.")


def _name(path: str) -> bytes:
    name = os.fsencode(path)
    special = [byte < 0x20 or byte in b'"\\\x7f' for byte in name]
    if any(special):
        return b'"%b"' % b"".join(b"\\%03o" % b if odd else bytes([b]) for b, odd in zip(name, special, strict=True))
    return name + b"\t" if b" " in name else name
