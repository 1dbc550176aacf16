"""CRDs themselves. The real API server gives every verdict in the table too."""

import copy

import pytest
import yaml

from crdgate.admission.crds import check_crd
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.crd import load_crd
from tests.support import data_file
from tests.support.apiserver import CRDS

ROWS = yaml.safe_load(data_file("test_crds_table.yaml").read_text())
TABLE = pytest.mark.parametrize(("change", "refused"), [pytest.param(*row[1:], id=row[0]) for row in ROWS])
NUMBERS = {"type": "array", "maxItems": 3, "items": {"type": "integer"}}


def merged(base, change):
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return copy.deepcopy(change)
    return base | {name: merged(base.get(name), value) for name, value in change.items()}


def build(field=None, rule=None, root=None, version=None, crd=None, old=None):
    field = (field or {"type": "object"}) | ({"x-kubernetes-validations": [rule]} if rule else {})
    schema = merged({"type": "object", "properties": {"spec": field}}, root or {})
    only = merged({"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}, version or {})
    names = {"kind": "Queue", "plural": "queues"}
    base = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "queues.crds.example.com"},
        "spec": {"group": "crds.example.com", "scope": "Namespaced", "names": names, "versions": [only]},
    }
    return merged(base, crd or {})


def refusals(manifest, minor=34, old=None):
    return check_crd(load_crd(manifest), KubeVersion(minor), old and load_crd(old))


def legacy(schema, **spec):
    manifest = build(crd={"apiVersion": "apiextensions.k8s.io/v1beta1"})
    del manifest["spec"]["versions"]
    return merged(manifest, {"spec": {"version": "v1", "validation": {"openAPIV3Schema": schema}, **spec}})


@TABLE
def test_a_crd_is_refused_once_at_the_faulty_field(change, refused):
    found = refusals(build(**change), old=build(**change["old"]) if "old" in change else None)
    assert len(found) == (refused is not None), found
    for refusal in found:
        assert ".".join(map(str, refusal.path)).endswith(refused)
        assert refusal.rule == "crd.invalid"


@TABLE
def test_the_real_server_gives_the_same_verdict(apiserver, change, refused):
    manifest, params = build(**change), {"dryRun": "All"}
    if "old" in change:
        apiserver.install_crd(build(**change["old"]))
        url = f"{CRDS}/{manifest['metadata']['name']}"
        headers = {"Content-Type": "application/merge-patch+json"}
        reply = apiserver.client.patch(url, json=manifest, params=params, headers=headers)
        apiserver.remove_crd(manifest["metadata"]["name"])
    else:
        reply = apiserver.client.post(CRDS, json=manifest, params=params)
    assert reply.status_code in ((422,) if refused else (200, 201)), reply.text


def test_a_costly_rule_says_which_bounds_to_set():
    texts = {"type": "array", "items": {"type": "string"}}
    [refusal] = refusals(build(texts, {"rule": "self.all(x, x.contains('a'))"}))
    assert "maxItems on self and maxLength on self[*]" in refusal.help


def test_a_misspelt_field_in_a_rule_gets_the_near_name():
    [refusal] = refusals(build({"type": "object", "properties": {"ports": NUMBERS}}, {"rule": "has(self.port)"}))
    assert refusal.help == "Did you mean ports?"


def test_a_new_rule_may_use_only_the_functions_of_the_previous_kube_version():
    manifest = build({"type": "string"}, {"rule": "isIP(self)"})
    assert "from Kubernetes 1.31" in refusals(manifest, 30)[0].complaint
    assert not refusals(manifest, 31)
    assert not refusals(manifest, 30, old=manifest)


def test_a_cost_just_over_the_limit_is_not_held_against_an_older_server():
    flags = {"type": "boolean", "x-kubernetes-validations": [{"rule": "self"}]}
    manifest = build({"type": "array", "maxItems": 11_000_000, "items": flags})
    assert refusals(manifest, 33)
    assert not refusals(manifest, 32)


def test_rules_are_not_checked_where_the_server_drops_them():
    assert not refusals(build(rule={"rule": "self =="}), 24)


def test_an_update_may_keep_a_fault_that_the_stored_crd_had():
    manifest = build({"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "object"}})
    assert refusals(manifest, old=build())
    assert not refusals(manifest, old=manifest)


def test_a_legacy_crd_must_be_structural_only_if_it_prunes():
    untyped = {"type": "object", "properties": {"spec": {"required": ["a"]}}}
    assert not refusals(legacy(untyped), 21)
    assert [refusal.path[-1] for refusal in refusals(legacy(untyped, preserveUnknownFields=False), 21)] == ["type"]


@pytest.mark.parametrize("junk", [7, "a", [7], [None], {"a": 7}, [{"name": 7, "type": [], "jsonPath": {}}]])
def test_fields_of_the_wrong_type_do_not_hide_other_faults(junk):
    conversion = {"strategy": "Webhook", "webhook": {"clientConfig": junk, "conversionReviewVersions": junk}}
    crd = {"metadata": junk, "spec": {"names": {"shortNames": junk, "singular": junk}, "conversion": conversion}}
    version = {"storage": False, "additionalPrinterColumns": junk, "selectableFields": junk}
    assert ("spec", "versions") in [refusal.path for refusal in refusals(build(version=version, crd=crd))]
