import json

import pytest

from tests.support import run_crdgate

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
ENDPOINT = {"controlPlaneEndpoint": {"host": "one.example.com"}}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "azureclusters.infrastructure.cluster.x-k8s.io"},
    "spec": {
        "group": "infrastructure.cluster.x-k8s.io",
        "scope": "Namespaced",
        "names": {"kind": "AzureCluster", "plural": "azureclusters"},
        "versions": [
            {
                "name": "v1beta1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}


def cluster(spec, **metadata):
    return {
        "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1",
        "kind": "AzureCluster",
        "metadata": {"name": "shop", "namespace": "blue", **metadata},
        "spec": spec,
    }


def live(applied):
    return cluster(ENDPOINT, resourceVersion="7", annotations={LAST_APPLIED: applied})


@pytest.mark.parametrize(
    ("stored", "spec", "severities"),
    [
        pytest.param(live(json.dumps(cluster({}))), {}, [], id="the controller wrote it"),
        pytest.param(live(json.dumps(cluster(ENDPOINT))), {}, ["error"], id="the last apply wrote it"),
        pytest.param(cluster(ENDPOINT, resourceVersion="7"), {}, ["warning"], id="nothing says who wrote it"),
        pytest.param(live("{"), {}, ["warning"], id="the annotation is broken"),
        pytest.param(cluster(ENDPOINT), {}, ["error"], id="an earlier manifest"),
        pytest.param(live(json.dumps(cluster({}))), {"controlPlaneEndpoint": {"host": ""}}, ["error"], id="emptied"),
    ],
)
def test_an_omitted_immutable_field_is_cleared_only_if_a_manifest_wrote_it(tmp_path, stored, spec, severities):
    for name, value in {"crd.json": CRD, "old.json": stored, "new.json": cluster(spec)}.items():
        (tmp_path / name).write_text(json.dumps(value))
    run = run_crdgate("check", "new.json", "--crds", "crd.json", "--old", "old.json", "--format", "json", cwd=tmp_path)
    findings = json.loads(run.stdout)["findings"]
    assert [(finding["rule"], finding["severity"]) for finding in findings] == [
        ("policy.cluster-api-azure.endpoint-immutable", severity) for severity in severities
    ]
