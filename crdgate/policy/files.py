"""Reads the packs, and the ValidatingAdmissionPolicies among them, under some paths."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from crdgate.core.errors import CouldNotRun
from crdgate.core.limits import DEFAULT_LIMITS, Limits
from crdgate.policy.loading import load_pack, refuse_repeats
from crdgate.policy.model import Pack
from crdgate.source.inputs import Input
from crdgate.source.manifests import read_manifests
from crdgate.source.objects import Manifest


@dataclass
class PolicyFiles:
    packs: list[Pack] = field(default_factory=list)
    objects: list[Manifest] = field(default_factory=list)  # ValidatingAdmissionPolicies, their bindings and params
    contents: list[bytes] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # of the files with those contents

    @property
    def name_targets(self) -> bool:
        return any(match.wanted("target") for pack in self.packs for match in pack.matches())


def read_policies(sources: Iterable[Input], limits: Limits) -> PolicyFiles:
    """A broken file stops the run, since going on would disable its rules."""
    files = PolicyFiles()
    for source in sources:
        # A mounted ConfigMap offers each file under two names.
        for path in sorted(set(map(source.tree.resolve, source.files()))):
            shown, data = source.shown(path), source.tree.read(path, limits.file_bytes)
            files.contents.append(data)
            files.names.append(shown)
            manifests = read_manifests(shown, data, limits)
            if not manifests.objects:
                files.packs += load_pack(shown, data, limits)
            elif fault := next((each for each in manifests.findings if each.fails), None):
                raise CouldNotRun(f"{shown}:{fault.line}: {fault.message}")
            files.objects += [Manifest(document.value, document) for document in manifests.objects]
    refuse_repeats(files.packs)
    return files


def load_packs(sources: Iterable[Input], limits: Limits = DEFAULT_LIMITS) -> list[Pack]:
    if packs := read_policies(sources, limits).packs:
        return packs
    raise CouldNotRun("there is no policy pack in these paths.")
