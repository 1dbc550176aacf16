"""What in a commit causes a deletion: whether the commit asks for it, and on which line."""

from __future__ import annotations

import contextlib
import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any

from crdgate.core.errors import TreeError
from crdgate.core.fields import ABSENT, value_at
from crdgate.core.findings import FieldPath, Location
from crdgate.render.model import KUSTOMIZATION_NAMES, Rendered
from crdgate.source.inputs import Input, Reader
from crdgate.source.objects import Manifest
from crdgate.sync.data_loss import replacement
from crdgate.sync.fates import Fate

# The fields of an app's spec that decide which objects it has, the likeliest cause first.
_DECIDING = (
    *("releaseName", "targetNamespace", "storageNamespace", "destination", "chart", "chartRef", "path", "sourceRef"),
    *("source", "sources", "generators", "template", "inputs", "resources", "values", "valuesFrom", "postRenderers"),
    *("components", "patches", "namePrefix", "nameSuffix", "postBuild"),
)
# Where an app of apps lists its apps, or switches them on.
_LISTS_APPS = {"values", "valuesObject", "parameters", "elements", "inputs", "resources", "exclude", "patches"}
_PRUNES = {"Application": "syncPolicy", "ApplicationSet": "generators", "HelmRelease": "chart"}
_SETTINGS_FILES = (*KUSTOMIZATION_NAMES, "Chart.yaml")


class Commit:
    """The files before and after."""

    def __init__(self, before: Sequence[Input], after: Sequence[Input], reader: Reader) -> None:
        self._before, self.after, self.reader = before, after, reader

    def asks_for(self, fate: Fate) -> bool:
        """Whether it removes the object's own document, or a whole app above it. A rename is neither."""
        first = fate.chain[0]
        # A new app that is defined elsewhere is another app, though it may share a base with this one.
        if fate.new or (replacement(fate) and (first is fate or first.new or replacement(first))):
            return False
        if self._removes_document(fate.old):
            return True
        if first is fate or first.new:
            return False
        changed = _app_changes(first)
        return self._removes_document(first.old) or all(_LISTS_APPS.intersection(path) for path in changed)

    def locate(self, fate: Fate) -> Location:
        """The line that causes it: one of the new commit, unless nothing is left to point at."""
        first = fate.chain[0]
        old, apps = first.old, first.successor
        if first.new and not apps:  # forced
            spec = _changes(old.value.get("spec"), first.new.value.get("spec"), ("spec",))
            return first.new.origin.locate(first.field or next(spec, ("spec",)))
        owner = apps[0].manifest if apps else None
        if owner and not self._removes_document(old):
            if (path := next(_app_changes(first), None)) and (at := owner.origin.locate(_existing(owner, path))).line:
                return at
            known = {source.what for source in old.app.sources} if isinstance(old.app, Rendered) else set()
            if source := next((new for app in apps for new in app.sources if new.what not in known), None):
                return source.at
        new = first.new or replacement(first)
        if new and new.origin.file == old.origin.file and self._changed_line(new.origin.file):
            at = new.origin.locate(("metadata", "name" if new.name != old.name else "namespace"))
            return at if at.line else Location(at.file, self._changed_line(at.file))
        renamed = fate.new.app.manifest if fate.cause and fate.new and fate.new.app else None
        if renamed and renamed.kind == old.kind and renamed.origin.file != old.origin.file:
            return renamed.origin.locate(("metadata", "name"))
        for file in self._likely_files(old, apps):
            if line := self._changed_line(file):
                return Location(file, line)
        if new:
            return new.origin.locate(("metadata", "name"))
        if owner and (at := owner.origin.locate(_existing(owner, ("spec", _PRUNES.get(owner.kind, "prune"))))).line:
            return at
        return Location(old.origin.file)

    def _removes_document(self, old: Manifest) -> bool:
        file = old.origin.file
        written = [document for document, _ in old.origin.trace(("kind",)) if "apiVersion" in document.value]
        is_template = "/templates/" in f"/{file}"
        before, after = self._text(self._before, file), self._text(self.after, file)
        if before is None or not (written or is_template or file in self._inputs(old.app)):
            return False  # it is in a chart or a base from elsewhere
        if after is None:
            return True
        if is_template:
            kind = re.compile(rb"\bkind['\"]?:\s*['\"]?%b\b" % re.escape(old.kind.encode(errors="replace")))
            return len(kind.findall(after)) < len(kind.findall(before))
        source, path = self._find(self.after, file) or (None, "")
        left = {(own.kind, own.name) for own in self.reader.read(source, path)[0]} if source else set()
        own = Manifest(written[-1].value, old.origin) if written and "kind" in written[-1].value else None
        return own is not None and (own.kind, own.name) not in left

    def _likely_files(self, old: Manifest, apps: Sequence[Rendered]) -> list[str]:
        """The object's own, then its app's kustomizations, charts and values, the nearest first."""
        own = old.origin.file
        inputs = self._inputs(old.app).union(*map(self._inputs, apps))
        files = [
            file
            for file in inputs
            if (name := posixpath.basename(file)) in _SETTINGS_FILES or "values" in name or name.endswith(".tpl")
        ]
        files.sort(key=lambda file: (-len(posixpath.commonprefix([file, own])), file))
        return [own, *files] if own in inputs or not apps else files

    def _inputs(self, app: object) -> set[str]:
        return set(map(self.after[0].shown, app.inputs)) if isinstance(app, Rendered) else set()

    def _changed_line(self, file: str) -> int | None:
        """The first line at which the file differs, if it is in both commits."""
        before, after = self._text(self._before, file), self._text(self.after, file)
        if before is None or not after:
            return None
        lines = after.splitlines()
        pairs = enumerate(zip_longest(before.splitlines(), lines), 1)
        return next((min(number, len(lines)) for number, (was, now) in pairs if was != now), None)

    def _text(self, inputs: Sequence[Input], file: str) -> bytes | None:
        if found := self._find(inputs, file):
            with contextlib.suppress(TreeError):
                return found[0].tree.read(found[1], self.reader.limits.file_bytes)
        return None

    @staticmethod
    def _find(inputs: Sequence[Input], file: str) -> tuple[Input, str] | None:
        """The input and the path of a file as reports show it."""
        for source in inputs:
            path = posixpath.relpath(file, source.shown("") or ".")
            if not path.startswith("..") and source.tree.kind(path) == "file":
                return source, path
        return None


def _app_changes(fate: Fate) -> Iterator[FieldPath]:
    """Where the spec of the object's app changes in a way that may decide its fate."""
    old, new = fate.old.app and fate.old.app.manifest, fate.successor[0].manifest if fate.successor else None
    if not (old and new):
        return iter(())
    paths = (("spec", key) for key in _DECIDING)
    changes = chain(*(_changes(value_at(old.value, path), value_at(new.value, path), path) for path in paths))
    # At the gate an Application's revision is a commit, which changes with every sync.
    return (path for path in changes if path[-1] != "targetRevision" or "operation" not in new.value)


def _changes(old: Any, new: Any, path: FieldPath) -> Iterator[FieldPath]:
    if type(old) is dict and type(new) is dict:
        for key in new | old:
            yield from _changes(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key))
    elif type(old) is list and type(new) is list and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _changes(*pair, (*path, index))
    elif old != new:
        yield path


def _existing(manifest: Manifest, path: FieldPath) -> FieldPath:
    return path if not path or value_at(manifest.value, path) is not ABSENT else _existing(manifest, path[:-1])
