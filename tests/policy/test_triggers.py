"""A case that no field of a new object triggers is skipped, so running it must find nothing."""

import random
from datetime import date

import pytest

from crdgate.policy.evaluator import PackEvaluator, Triggers
from crdgate.policy.loading import builtin_packs
from crdgate.policy.subject import TargetContext
from tests.policy.test_forms import CLUSTER, manifest, policies, queue

ODD = (None, "", "x", 0, 1, [], {}, [None], [{}], {"x": None})
RULES = [
    "requires: spec.endpoint.host",
    "requires: spec.disks[*].id",
    "unused: [spec.region, spec.mode, 'spec.disks[1].id', spec.pools.*.size]",
    "controllerOwned: spec.disks[*].size",
    "immutable: spec.region",
    "sameNamespace: spec.ref.namespace",
    "references: {path: spec.ref.name, kind: Secret}",
    "cel: {expression: 'false'}",
    "cel: {forEach: ['spec.disks[*]', spec.pools.*], having: size, expression: 'false'}",
    "cel: {forEach: spec.mode, expression: 'false'}",
]
FULL = {
    "region": "west",
    "mode": "fast",
    "endpoint": {"host": "a"},
    "ref": {"name": "a", "namespace": "other"},
    "pools": {"a": {"size": 1}, "b": {"size": 2}},
    "disks": [{"id": "a", "size": 1}, {"id": "b", "size": 2}],
}


def mutated(chance, value):
    """With some parts gone, and some of another type."""
    if chance.random() < 0.08:
        return chance.choice(ODD)
    if type(value) is dict:
        return {name: mutated(chance, item) for name, item in value.items() if chance.random() < 0.8}
    return [mutated(chance, item) for item in value if chance.random() < 0.8] if type(value) is list else value


def with_and_without_triggers(monkeypatch, checker, subjects):
    quick = list(map(checker.check, subjects))

    def all_cases(self, group, kind):
        triggers = Triggers()
        for number in range(len(self._cases_for(group, kind))):
            triggers.add((), number)
        return triggers

    with monkeypatch.context() as patch:
        patch.setattr(PackEvaluator, "_triggers_for", all_cases)
        return quick, list(map(checker.check, subjects))


@pytest.mark.parametrize("rule", RULES)
def test_each_form_finds_with_its_triggers_what_it_finds_without(monkeypatch, rule):
    chance = random.Random(1)
    manifests = [manifest(queue() | {"spec": mutated(chance, FULL)}) for _ in range(100)]
    context = TargetContext("prod", CLUSTER, manifests)
    quick, full = with_and_without_triggers(monkeypatch, policies(rule, context), list(map(context.subject, manifests)))
    assert quick == full
    assert any(full) != rule.startswith("immutable")


def test_the_built_in_packs_find_the_same_with_and_without_triggers(monkeypatch):
    chance, packs = random.Random(2), builtin_packs()
    examples = [example.source.value["object"] for pack in packs for rule in pack.rules for example in rule.examples]
    manifests = [manifest(example | {"spec": mutated(chance, example.get("spec"))}) for example in examples]
    context = TargetContext("prod", CLUSTER, manifests)
    checker, subjects = PackEvaluator(packs, context, date.max), list(map(context.subject, manifests))
    quick, full = with_and_without_triggers(monkeypatch, checker, subjects)
    assert quick == full
    assert sum(map(bool, full)) > 20
