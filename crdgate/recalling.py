"""A judge that gives again the answers of earlier runs, where nothing that bears on them has changed."""

from __future__ import annotations

import dataclasses
import marshal
from collections import Counter
from functools import cached_property
from operator import attrgetter

from crdgate.admission.cluster import Answer
from crdgate.cache import cache_key
from crdgate.judge import Judge
from crdgate.memory import PARSED, Memory
from crdgate.objects import Manifest
from crdgate.rulebook import Rulebook
from crdgate.schemas.catalog import Definition, GroupKind
from crdgate.schemas.crd import Crd, UnusableCrd
from crdgate.survey import Target
from crdgate.verdict.tally import Tally

_Faultless = dict[bytes, tuple[str, str, str]]  # by fingerprint: apiVersion, the schema's source, and the note
_BYTES_A_FAULTLESS = 150
_BYTES_A_PROBLEM = 1000
_fingerprint = attrgetter("fingerprint")


class RecallingJudge(Judge):
    """Whatever `Judge.answer` comes to read must be added to a key here. tests/incremental holds the two together."""

    def __init__(self, target: Target, rulebook: Rulebook, stored: Target | None, memory: Memory) -> None:
        super().__init__(target, rulebook, stored)
        self._memory = memory
        self._circumstances: dict[GroupKind, str] = {}
        self._pasts: dict[GroupKind, str] = {}
        self._neighbours: dict[GroupKind, str] = {}
        self._faultless: dict[GroupKind, _Faultless] = {}
        for kind in target.by_kind:
            for definition in target.cluster.catalog.definitions(*kind):
                definition.loaded = _loaded(definition, memory)

    def unsettled(self, tally: Tally) -> list[Manifest]:
        """Counts the objects that are unchanged and were faultless, in bulk since they are nearly all."""
        settled: set[bytes] = set()
        for kind, manifests in self.target.by_kind.items():
            if self._is_upgraded(kind):
                continue
            key = "faultless", self._circumstances_of(kind)
            known: _Faultless = self._memory.get(key) or {}
            prints = list(map(_fingerprint, manifests))
            still = known.keys() & prints
            if self._stored:
                still.intersection_update(map(_fingerprint, self._stored.by_kind.get(kind, ())))
            counts = Counter([known[each] for each in prints if each in still])
            for (api_version, source, note), count in counts.items():
                tally.add_faultless(self.target.name, api_version, kind[1], source, note, count)
            settled |= still
            # `answer` adds to it. What is gone is dropped once there is much of it.
            self._faultless[kind] = known if len(known) < 2 * len(prints) else {each: known[each] for each in still}
            self._memory.keep(key, self._faultless[kind], 2 * len(prints) * _BYTES_A_FAULTLESS)
        return [each for each in self.target.manifests if each.fingerprint not in settled]

    def _answer(self, manifest: Manifest, olds: list[Manifest]) -> Answer:
        kind, part = (manifest.group, manifest.kind), self.target.entries.get(manifest.entry)
        traits = part and (part.recreates, part.pinned, part.partial, part.is_root)
        # Applying an object again sends no update, so it gets the answer of a creation.
        is_changed = len(olds) > 1 or any(old.fingerprint != manifest.fingerprint for old in olds)
        past = (
            (self._past_of(kind), *map(_fingerprint, olds)) if is_changed or (olds and self._is_upgraded(kind)) else ()
        )
        key = "answer", self._circumstances_of(kind), manifest.fingerprint, traits, past
        answer: Answer | None = self._memory.get(key)
        if answer is None:
            answer = super()._answer(manifest, olds)
            answer.stored = None  # as large as the object, and of no more use
            self._memory.keep(key, answer, _BYTES_A_PROBLEM * len(answer.problems))
        if answer.problems or not answer.source or answer.skipped:
            return dataclasses.replace(answer, problems=list(answer.problems))
        if not past and kind in self._faultless:
            self._faultless[kind][manifest.fingerprint] = manifest.api_version, answer.source, answer.note
        return answer

    def _is_upgraded(self, kind: GroupKind) -> bool:
        return self._replay is not None and self._replay.change(*kind) is not None

    def _circumstances_of(self, kind: GroupKind) -> str:
        """All that bears on the creation of an object of this kind, but for the object."""
        if kind not in self._circumstances:
            rules, read = self._rules.bearing_on(*kind)
            neighbours = map(self._neighbours_of, sorted(read))
            self._circumstances[kind] = cache_key(self._policy, _schema_of(self.target, kind), repr(rules), *neighbours)
        return self._circumstances[kind]

    def _past_of(self, kind: GroupKind) -> str:
        """What else bears on an update, or on the replay of an upgrade."""
        if kind not in self._pasts:
            assert self._stored is not None
            upgrade = self._is_upgraded(kind), self._rules.pack_names
            self._pasts[kind] = cache_key(_schema_of(self._stored, kind), repr(upgrade))
        return self._pasts[kind]

    def _neighbours_of(self, kind: GroupKind) -> str:
        if kind not in self._neighbours:
            objects = b"".join(map(_fingerprint, self.target.by_kind.get(kind, ())))
            self._neighbours[kind] = cache_key(_schema_of(self.target, kind), objects)
        return self._neighbours[kind]

    @cached_property
    def _policy(self) -> str:
        return cache_key(repr(self.target.name), *self._rules.sources())


def _loaded(definition: Definition, memory: Memory) -> Crd | UnusableCrd:
    """So that its compiled schemas and rules serve again."""
    key = "crd", definition.manifest.fingerprint
    crd: Crd | None = memory.get(key)
    if crd is None and (crd := definition.crd):
        memory.keep(key, crd, PARSED * len(marshal.dumps(crd.raw)))
    return crd or definition.loaded


def _schema_of(target: Target, kind: GroupKind) -> str:
    """All that admission knows of a kind in this target."""
    cluster, snapshot = target.cluster, target.snapshot
    definitions = cluster.catalog.definitions(*kind)
    facts: list[object] = [kind, cluster.release, snapshot and (snapshot.label, snapshot.digest)]
    facts += [(each.manifest.fingerprint, each.source, each.exact) for each in definitions]
    if not (definitions[0].exact if definitions else cluster.builtins.has_group(kind[0])):
        # What is said of an unknown kind depends on the kinds that are known.
        facts += [cluster.catalog.kinds_in(kind[0]), cluster.catalog.groups_with(kind[1])]
    return repr(facts)
