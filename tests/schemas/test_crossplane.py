"""A Crossplane XRD is the schema of its composite resource and its claim."""

import json

import pytest

from crdgate.core.cache import MemoryCache
from crdgate.source.inputs import Input
from tests.support.engine import GROUP, INTEGER, TEXT, check_files, resource, struct, tree, upgrade_report
from tests.support.malformed import JUNK, with_each_field_set

CLAIMS = {"claimNames": {"kind": "Bucket", "plural": "buckets"}}
REGION = struct(region=TEXT)
SCHEMA = "spec.versions[0].schema.openAPIV3Schema"


def xrd(spec_schema=REGION, api="v1", root=None, version=None, **spec):
    schema = {"openAPIV3Schema": root or struct(spec=spec_schema)}
    versions = [{"name": "v1", "served": True, "referenceable": True, "schema": schema, **(version or {})}]
    return {
        "apiVersion": f"apiextensions.crossplane.io/{api}",
        "kind": "CompositeResourceDefinition",
        "metadata": {"name": f"xbuckets.{GROUP}"},
        "spec": {"group": GROUP, "names": {"kind": "XBucket", "plural": "xbuckets"}, "versions": versions, **spec},
    }


def errors(result):
    return [(finding.rule, finding.field) for finding in result.findings if finding.severity == "error"]


def check(definition, value):
    result = check_files({"xrd.json": definition, "object.json": value})
    assert not any(
        finding.rule == "coverage.no-schema" and finding.kind == value["kind"] for finding in result.findings
    )
    return errors(result)


def unknown(field):
    return [("admission.unknown-field", field)]


REFERENCE = {"compositionRef": {"name": "s3"}}
SECRET = {"writeConnectionSecretToRef": {"name": "s3"}}


@pytest.mark.parametrize(
    ("definition", "kind", "spec", "expected"),
    [
        (xrd(), "XBucket", {"regoin": "west"}, unknown("spec.regoin")),
        (xrd(**CLAIMS), "Bucket", {"regoin": "west"}, unknown("spec.regoin")),
        (xrd(), "XBucket", REFERENCE | {"publishConnectionDetailsTo": {"name": "s3"}}, []),
        (xrd(), "XBucket", {"crossplane": REFERENCE}, unknown("spec.crossplane")),
        (xrd(api="v2"), "XBucket", {"crossplane": REFERENCE}, []),
        (xrd(api="v2"), "XBucket", REFERENCE, unknown("spec.compositionRef")),
        (xrd(scope="Cluster"), "XBucket", REFERENCE, unknown("spec.compositionRef")),
        (xrd(**CLAIMS), "Bucket", SECRET | {"compositeDeletePolicy": "Foreground"}, []),
        (xrd(), "XBucket", SECRET, [("admission.schema", "spec.writeConnectionSecretToRef.namespace")]),
        (xrd(), "XBucket", {"compositeDeletePolicy": "Foreground"}, unknown("spec.compositeDeletePolicy")),
        (xrd(struct(["region"], region=TEXT)), "XBucket", {}, [("admission.schema", "spec.region")]),
        (xrd(struct(["region"], region=TEXT | {"default": "west"})), "XBucket", {}, []),
        (xrd(REGION | {"x-kubernetes-preserve-unknown-fields": True}), "XBucket", {"other": 1}, []),
        (xrd(REGION | {"anyOf": [{"required": ["region"]}], "minProperties": 9}), "XBucket", {}, []),
        (xrd(struct(compositionRef=INTEGER)), "XBucket", REFERENCE, []),
        (xrd(version={"served": False}), "XBucket", {}, [("admission.version-unserved", "apiVersion")]),
    ],
)
def test_the_schema_is_the_one_that_crossplane_makes(definition, kind, spec, expected):
    assert check(definition, resource(spec, kind)) == expected


def test_spec_is_required_and_no_other_field_of_the_root_is_copied():
    definition, value = xrd(root=struct(spec=REGION, extra=TEXT)), resource(kind="XBucket", extra="a")
    del value["spec"]
    assert sorted(check(definition, value)) == [("admission.schema", "spec"), *unknown("extra")]


@pytest.mark.parametrize(("declared", "longest"), [(None, 63), (100, 63), (10, 10)])
def test_a_name_must_fit_a_label(declared, longest):
    definition = xrd(root=struct(metadata=struct(name=TEXT | {"maxLength": declared})))
    assert check(definition, resource(kind="XBucket", name="a" * longest)) == []
    assert check(definition, resource(kind="XBucket", name="a" * (longest + 1))) == [
        ("admission.schema", "metadata.name")
    ]


def test_rules_run_and_see_the_default_update_policy():
    schema = REGION | {"x-kubernetes-validations": [{"rule": "self.compositionUpdatePolicy == 'Manual'"}]}
    value = resource(kind="XBucket")
    assert check(xrd(schema, defaultCompositionUpdatePolicy="Manual"), value) == []
    assert [field for _, field in check(xrd(schema), value)] == ["spec"]


def test_another_kind_of_the_group_may_come_from_a_package():
    files = {"xrd.json": xrd(), "bucket.json": resource(kind="XBucket"), "network.json": resource(kind="XNetwork")}
    assert errors(check_files(files)) == []


@pytest.mark.parametrize(
    ("definition", "field"),
    [
        (xrd(struct(region={"type": "strng"}), **CLAIMS), f"{SCHEMA}.properties.spec.properties.region.type"),
        (xrd(struct(region={}), **CLAIMS), f"{SCHEMA}.properties.spec.properties.region.type"),
        (xrd("text"), f"{SCHEMA}.properties.spec"),
        (xrd(version={"schema": None}), SCHEMA),
        (xrd(version={"referenceable": False}), "spec.versions"),
        (xrd(version={"referenceable": "yes"}), "spec.versions[0].referenceable"),
        (xrd(version={"served": None}), "spec.versions[0].served"),
        (xrd(api="v2", **CLAIMS), "spec.claimNames"),
        (xrd(api="v2", scope="LegacyCluster"), "spec.scope"),
        (xrd(claimNames={"kind": "Bucket"}), "spec.claimNames.plural"),
        (xrd(claimNames={"kind": "XBucket", "plural": "buckets"}), "spec.claimNames.kind"),
        (xrd() | {"metadata": {"name": "buckets"}}, "metadata.name"),
    ],
)
def test_a_malformed_xrd_has_one_error_on_its_own_field(definition, field):
    result = check_files({"xrd.json": definition})
    assert errors(result) == [("crd.invalid", field)]
    [error] = [finding for finding in result.findings if finding.fails]
    assert (error.file, error.kind) == ("xrd.json", "CompositeResourceDefinition")
    assert "storage" not in error.message


@pytest.mark.parametrize("junk", JUNK)
def test_no_value_of_the_wrong_type_crashes_the_check(junk):
    scale = {"scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}}
    columns = [{"name": "A", "type": "string", "jsonPath": ".spec.region"}]
    version = {
        "subresources": scale,
        "additionalPrinterColumns": columns,
        "deprecated": True,
        "deprecationWarning": "a",
    }
    conversion = {"strategy": "Webhook", "webhook": {"clientConfig": {"url": "https://a"}}}
    sound = xrd(version=version, scope="LegacyCluster", conversion=conversion, **CLAIMS)
    base = {"xrd.json": sound, "object.json": resource(kind="Bucket")}
    for broken in with_each_field_set(sound, junk):
        result = check_files(base | {"xrd.json": broken}, base=base)
        assert all(finding.file in base for finding in result.findings)


FILES = {"xrd.json": xrd(**CLAIMS), "claim.json": resource({"region": "west"}, "Bucket")}
RENAMED = xrd(struct(size=INTEGER), **CLAIMS)


def test_a_changed_or_removed_xrd_is_an_upgrade_of_its_kinds():
    cache = MemoryCache()
    assert errors(check_files(FILES, base=FILES, cache=cache)) == []
    result = check_files(FILES | {"xrd.json": RENAMED}, base=FILES, cache=cache)
    assert errors(result) == [("upgrade.field-pruned", "spec.region")]
    [changed] = [finding for finding in result.findings if finding.rule == "upgrade.schema-changed"]
    assert (changed.file, changed.kind) == ("xrd.json", "CompositeResourceDefinition")
    assert json.dumps(RENAMED, indent=1).splitlines()[changed.line - 1] == '       "spec": {'
    removed = check_files({"claim.json": FILES["claim.json"]}, base=FILES, cache=cache)
    assert [rule for rule, _ in errors(removed)] == ["upgrade.kind-removed"]


def test_the_scope_cannot_change():
    result = check_files({"xrd.json": xrd(api="v2")}, base={"xrd.json": xrd()})
    assert errors(result) == [("crd.invalid", "spec.scope")]


def test_an_xrd_serves_as_a_source_of_crds():
    typo = {"claim.json": resource({"regoin": "west"}, "Bucket")}
    assert errors(check_files(typo, crds=[Input(tree({"xrd.json": xrd(**CLAIMS)}))])) == unknown("spec.regoin")
    settings = {"targets": {"live": {"paths": ["claim.json"], "crds": [{"path": "xrd.json"}]}}}
    assert errors(check_files(FILES | typo | {".crdgate.yaml": settings})) == unknown("spec.regoin")


def test_an_upgrade_can_be_tried_with_xrds(tmp_path):
    (new := tmp_path / "new.json").write_text(json.dumps(RENAMED))
    assert errors(upgrade_report(FILES, [], [str(new)]).result) == [("upgrade.field-pruned", "spec.region")]
