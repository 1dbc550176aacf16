"""Finds the Namespace and the params that a request is judged with."""

from __future__ import annotations

from typing import Any, NamedTuple

from crdgate.core.fields import mapping, text
from crdgate.policy.admission_policies.defaults import NAME_LABEL
from crdgate.policy.admission_policies.doubt import Doubt, Doubts, Partial
from crdgate.policy.admission_policies.matching import selects
from crdgate.policy.admission_policies.model import BINDING, Binding, Policy
from crdgate.policy.admission_policies.request import Request
from crdgate.policy.admission_policies.view import view
from crdgate.policy.subject import World
from crdgate.source.objects import Manifest

_ADD_IT = "Add it to the repository, or give the target a snapshot: see `crdgate snapshot --help`."
Index = dict[str | None, dict[str | None, list[Manifest]]]  # by namespace, then name


class Params(NamedTuple):
    values: list[Any]  # the policy runs once for each
    error: str = ""  # the binding is misconfigured
    doubt: Doubt | None = None  # it may be


class Lookup:
    def __init__(self, sources: list[Manifest], world: World, met: Doubts) -> None:
        self._sources, self._world, self._met = sources, world, met
        self._indexes: dict[tuple[str, str], Index] = {}
        self._views: dict[Manifest, Any] = {}
        # A snapshot holds only the params that its own bindings select.
        self._recorded = [Binding(each) for each in sources if each.kind == BINDING and self._is_from_snapshot(each)]

    def namespace(self, request: Request) -> Any:
        name = request.namespace
        if request.is_namespace or name is None:
            return None
        if isinstance(name, Doubt):
            return Partial({}, self._met, name)
        if found := self._index("", "Namespace").get(None, {}).get(name):
            return self._choose(found, request)
        doubt = Doubt(f"the Namespace {name}, which is not in the repository or a snapshot", _ADD_IT)
        metadata = {"name": name, "labels": Partial({NAME_LABEL: name}, self._met, doubt)}
        return Partial({"metadata": Partial(metadata, self._met, doubt)}, self._met, doubt)

    def params(self, policy: Policy, binding: Binding, request: Request) -> Params:
        reference, kind = binding.param_ref, policy.param_kind
        if not kind or not reference:
            return Params([None])
        group, _, version = policy.param_version.rpartition("/")
        index, cluster = self._index(group, kind), self._world.cluster
        known = cluster.catalog.crd(group, kind) or cluster.builtins.find(group, version, kind)
        namespace: Any = text(reference, "namespace") or None
        if known.namespaced if known else namespace or any(index):
            namespace = namespace or request.namespace
            if namespace is None:
                return Params(
                    [], "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources"
                )
        elif namespace:
            return Params([], "paramRef.namespace must not be provided for a cluster-scoped `paramKind`")

        doubt = namespace if isinstance(namespace, Doubt) else None
        if not doubt and (values := self._select(index.get(namespace, {}), reference, request)):
            return Params(values)
        may_be_placed_later = namespace and self._select(index.get(None, {}), reference, request)
        if not doubt and (may_be_placed_later or not known or not self._knows_all(policy, binding)):
            which = f"{kind} {text(reference, 'name')}".strip() + (f" in {namespace}" if namespace else "")
            doubt = Doubt(f"its params ({which}), which are not in the repository or a snapshot", _ADD_IT)
        is_needed = reference.get("parameterNotFoundAction") != "Allow"
        if doubt:
            return Params([doubt], doubt=doubt if is_needed else None)
        return Params([], "no params found for policy binding with `Deny` parameterNotFoundAction" if is_needed else "")

    def _is_from_snapshot(self, source: Manifest) -> bool:
        """No document wrote it, and the target does not deploy it."""
        return not source.origin.trace(()) and source not in self._world.by_kind.get((source.group, source.kind), ())

    def _knows_all(self, policy: Policy, binding: Binding) -> bool:
        if not self._world.knows_cluster or (policy.param_version, policy.param_kind) == ("v1", "Secret"):
            return False
        return any((each.policy, each.param_ref) == (binding.policy, binding.param_ref) for each in self._recorded)

    def _select(
        self, named: dict[str | None, list[Manifest]], reference: dict[str, Any], request: Request
    ) -> list[Any]:
        if name := text(reference, "name"):
            return [self._choose(named[name], request)] if name in named else []
        values = [self._choose(each, request) for each in named.values()]
        answers = [(value, selects(mapping(reference, "selector"), value)) for value in values]
        return [value if answer is True else answer for value, answer in answers if answer]

    def _choose(self, copies: list[Manifest], request: Request) -> Any:
        """Overlays may define one object several times."""
        near = [each for each in copies if each.place == request.subject.manifest.place] or copies
        first = near[0]
        if any(each.value != first.value for each in near[1:]):
            about = f"the {first.kind} {first.name}, which the repository defines in more than one way"
            return Doubt(about, "Give each cluster a target of its own in .crdgate.yaml.")
        if first not in self._views:
            subject, crd = self._world.subject(first), self._world.cluster.catalog.crd(first.group, first.kind)
            self._views[first] = view(subject, subject.object, crd, self._met)
        return self._views[first]

    def _index(self, group: str, kind: str) -> Index:
        """The target's own objects come after the other sources, but before a snapshot's."""
        if (group, kind) not in self._indexes:
            own = self._world.by_kind.get((group, kind), [])
            ranked = [each for each in self._sources if (each.group, each.kind) == (group, kind)]
            is_own, recorded = set(own), set(filter(self._is_from_snapshot, ranked))
            index: Index = {}
            for each in dict.fromkeys((*(each for each in ranked if each not in recorded), *own, *ranked)):
                is_placed = self._world.cluster.is_namespaced(each) and ("metadata", "namespace") not in each.unknown
                copies = index.setdefault(each.namespace if is_placed else None, {}).setdefault(each.name, [])
                if not copies or (each in is_own and copies[0] in is_own):
                    copies.append(each)
            self._indexes[group, kind] = index
        return self._indexes[group, kind]
