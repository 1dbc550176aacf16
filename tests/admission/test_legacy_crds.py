"""v1beta1 CRDs on old releases, and versions that differ. No old server runs here: the releases are from history."""

from types import SimpleNamespace

import pytest

from crdgate.admission.api_server import ApiServer
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.catalog import Catalog, Definition
from crdgate.source.objects import Manifest

FILE = SimpleNamespace(file="queues.yaml")
TEXT, COUNT = {"type": "string"}, {"type": "integer"}
WEBHOOK = {"strategy": "Webhook", "webhookClientConfig": {"url": "https://convert.example.com"}}


def schema(**spec):
    return {"openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object", "properties": spec}}}}


def crd(*schemas, api="v1beta1", unserved=(), **spec):
    """The first version is the storage version."""
    versions = [
        {"name": f"v{number}", "served": number not in unserved, "storage": number == 1}
        | ({"schema": version_schema} if version_schema else {})
        for number, version_schema in enumerate(schemas or [None], 1)
    ]
    spec |= {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Queue", "plural": "queues"}}
    head = {"apiVersion": f"apiextensions.k8s.io/{api}", "kind": "CustomResourceDefinition"}
    return Manifest(head | {"metadata": {"name": "queues.example.com"}, "spec": spec | {"versions": versions}}, FILE)


def queue(**spec):
    return Manifest({"apiVersion": "example.com/v1", "kind": "Queue", "metadata": {"name": "q"}, "spec": spec}, FILE)


def cluster(definition, minor):
    return ApiServer(Catalog([[Definition(definition, "--crds")]]), KubeVersion(minor))


def told(definition, minor, manifest=None):
    problems = cluster(definition, minor).admit(manifest or definition).problems
    return [problem for problem in problems if problem.rule != "admission.version-deprecated"]


def rules(definition, minor):
    return [problem.rule for problem in told(definition, minor)]


TWO = schema(size=COUNT), schema(count=COUNT)


@pytest.mark.parametrize(("minor", "says"), [(11, "does not know"), (12, "does not know"), (13, "gate"), (14, "gate")])
def test_schemas_for_each_version_are_ignored_before_1_15(minor, says):
    ignored, differ = told(crd(*TWO), minor)
    assert (ignored.rule, ignored.severity) == ("crd.schema-ignored", "error")
    assert ignored.path == ("spec", "versions", 0, "schema")
    assert all(words in ignored.message for words in (f"1.{minor}", "v1 and v2", says))
    assert (differ.rule, differ.severity) == ("crd.versions-differ", "warning")


@pytest.mark.parametrize(("minor", "says"), [(14, "will store this Queue"), (15, "would refuse"), (21, "would refuse")])
def test_an_object_is_checked_either_way_and_told_what_the_server_does(minor, says):
    [problem] = told(crd(*TWO), minor, queue(size="three"))
    assert (problem.rule, problem.path, problem.severity) == ("admission.schema", ("spec", "size"), "error")
    assert says in problem.message
    assert told(crd(*TWO), minor, queue(size=3, unknown=1)) == []


def test_beside_a_shared_schema_they_are_dropped_and_later_refused():
    both = crd(*TWO, validation=schema(name=TEXT))
    assert "Only spec.validation" in told(both, 14)[0].message
    shared, own = told(both, 14, queue(name=1, size="three"))
    assert (shared.path, "would refuse" in shared.message) == (("spec", "name"), True)
    assert (own.path, "will store" in own.message) == (("spec", "size"), True)
    assert rules(both, 15) == ["crd.invalid"]


def test_a_malformed_shared_schema_is_reported_though_every_version_has_its_own():
    broken = crd(*TWO, validation=schema(name={"minLength": "one"}))
    assert rules(broken, 14) == ["crd.invalid"]
    assert cluster(broken, 14).admit(queue()).skipped == "its CRD is invalid"


@pytest.mark.parametrize("minor", [11, 14, 15, 21])
def test_a_shared_schema_works_everywhere_and_prunes_nothing(minor):
    shared = crd(validation=schema(size=COUNT))
    assert rules(shared, minor) == []
    assert "would refuse" in told(shared, minor, queue(size="three"))[0].message
    assert cluster(shared, minor).store(queue(extra=1))["spec"] == {"extra": 1}


@pytest.mark.parametrize(("minor", "stored", "says"), [(14, {"extra": 1}, "will store"), (15, {}, "silently drop")])
def test_pruning_needs_1_15(minor, stored, says):
    pruning = crd(validation=schema(size=COUNT), preserveUnknownFields=False)
    assert rules(pruning, minor) == (["crd.schema-ignored"] if stored else [])
    assert cluster(pruning, minor).store(queue(extra=1))["spec"] == stored
    [problem] = told(pruning, minor, queue(extra=1))
    assert (problem.rule, says in problem.message) == ("admission.unknown-field", True)


@pytest.mark.parametrize(("minor", "stored"), [(15, {}), (16, {"size": 1})])
def test_defaulting_needs_1_16(minor, stored):
    defaulting = crd(validation=schema(size=COUNT | {"default": 1}), preserveUnknownFields=False)
    assert cluster(defaulting, minor).store(queue())["spec"] == stored
    assert rules(defaulting, minor) == ["crd.invalid"]


@pytest.mark.parametrize(
    ("field", "since"),
    [
        (TEXT | {"nullable": True}, 14),
        ({"x-kubernetes-int-or-string": True}, 15),
        ({"type": "array", "items": TEXT, "x-kubernetes-list-type": "set"}, 16),
    ],
)
def test_a_dropped_keyword_is_reported_once(field, since):
    definition = crd(validation=schema(a=field, b=field))
    [problem] = told(definition, since - 1)
    assert (problem.rule, "2 times" in problem.message) == ("crd.schema-ignored", True)
    assert rules(definition, since) == []


def test_a_keyword_whose_loss_changes_nothing_is_not_reported():
    port = {"x-kubernetes-int-or-string": True, "anyOf": [COUNT, TEXT]}
    free = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    assert rules(crd(validation=schema(port=port, free=free)), 14) == []


def test_versions_that_differ_name_what_is_lost_in_each_direction():
    [problem] = told(crd(*TWO, api="v1"), 34)
    assert "stored as v1, so every write loses spec.count." in problem.message
    assert "as v2 loses spec.size." in problem.message


def test_versions_may_differ_in_limits_alone():
    [problem] = told(crd(schema(size=COUNT), schema(size=COUNT | {"minimum": 1}), api="v1"), 34)
    assert "may be invalid" in problem.message


def test_prose_messages_and_order_are_no_difference():
    def worded(words, *allowed):
        rule = {"rule": "self != 'c'", "message": words}
        return schema(mode=TEXT | {"description": words, "enum": list(allowed), "x-kubernetes-validations": [rule]})

    assert rules(crd(worded("Old.", "a", "b"), worded("New.", "b", "a"), api="v1"), 34) == []


def test_a_version_that_is_not_served_counts_only_if_objects_are_stored_in_it():
    assert rules(crd(*TWO, api="v1", unserved=[2]), 34) == []
    assert "every write loses spec.count" in told(crd(*TWO, api="v1", unserved=[1]), 34)[0].message


def test_a_webhook_converts_only_where_the_server_keeps_it():
    converted = crd(*TWO, conversion=WEBHOOK, preserveUnknownFields=False)
    assert rules(converted, 15) == []
    assert "drops this CRD's conversion webhook" in told(converted, 14)[-1].help
