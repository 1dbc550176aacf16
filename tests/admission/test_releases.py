"""What changed after Kubernetes 1.34, and what is said when no version is set."""

from types import SimpleNamespace

import pytest

from crdgate.admission.api_server import ApiServer
from crdgate.admission.custom import admit_in_steps
from crdgate.admission.releases import errors
from crdgate.core.findings import format_path
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.catalog import Catalog, Definition
from crdgate.source.objects import Manifest
from scripts.generate_builtin_schemas import derive_release
from tests.admission.test_builtin import SERVICE, deployment, make
from tests.support.apiserver import start_apiserver

UNSET = KubeVersion(assumed=True)
INT32 = {"type": "integer", "format": "int32"}


def crd(size=INT32, **root):
    schema = {"type": "object", "properties": {"size": size}, **root}
    return make("apiextensions.k8s.io/v1 CustomResourceDefinition", name="caches.ex.io") | {
        "spec": {
            "group": "ex.io",
            "scope": "Cluster",
            "names": {"kind": "Cache", "plural": "caches"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
        }
    }


def cache(size):
    return make("ex.io/v1 Cache") | {"size": size}


def server(version, definition=None):
    catalog = Catalog([[Definition(Manifest(definition, None), "crd.yaml")]] if definition else [])
    return ApiServer(catalog, version if version is UNSET else KubeVersion(version))


def problems(obj, version, definition=None, old=None):
    return server(version, definition).admit(Manifest(obj, SimpleNamespace(file="a.yaml")), old).problems


def verdicts(*arguments, **options):
    return [(problem.severity, format_path(problem.path)) for problem in problems(*arguments, **options)]


@pytest.mark.parametrize(
    ("schema", "value", "refused"),
    [
        (INT32, 2**31 - 1, False),
        (INT32, 2**31, True),
        (INT32, -(2**31), False),
        (INT32, -(2**31) - 1, True),
        (INT32 | {"multipleOf": 2}, 2**31, True),
        (INT32 | {"maximum": 2**32 - 1}, 1, True),
        ({"type": "integer", "format": "int64"}, 2**63 - 1, False),
        ({"type": "integer", "format": "int64", "maximum": 2**63 - 1}, 1, True),
        ({"type": "integer", "minimum": 0.5}, 1, True),
        ({"type": "integer", "format": "uint32"}, 2**40, False),
        ({"type": "number", "format": "int32"}, 2**40, False),
        ({"type": "number", "format": "float"}, 3.4e38, False),
        ({"type": "number", "format": "float"}, -3.5e38, True),
        ({"type": "number", "format": "double"}, 1e300, False),
        ({"x-kubernetes-int-or-string": True, "format": "int32"}, 2**40, False),
        ({"type": "boolean", "format": "date"}, "2026-01-31", True),
    ],
)
def test_numbers_must_fit_their_format_from_1_36(schema, value, refused):
    assert problems(cache(value), 35, crd(schema)) == []
    assert verdicts(cache(value), 36, crd(schema)) == [("error", "size")] * refused
    parsed = server(36, crd(schema)).catalog.crd("ex.io", "Cache")
    assert admit_in_steps(cache(value), parsed, parsed.versions["v1"], KubeVersion(36)).refused == refused


def test_a_stored_number_that_is_too_large_may_stay():
    assert verdicts(cache(2**31), 36, crd(), old=cache(2**31)) == [("warning", "size")]
    assert verdicts(cache(2**32), 36, crd(), old=cache(2**31)) == [("error", "size")]


def test_a_default_must_fit_its_format_from_1_36():
    definition = crd(INT32 | {"default": 2**31})
    assert problems(definition, 35) == []
    assert [problem.path[-1] for problem in problems(definition, 36)] == ["default"]


def test_includes_runs_on_1_37_and_may_be_written_a_release_later():
    rules = [{"rule": "[1, 2].includes(self) && self.includes(self)"}]
    definition = crd(INT32 | {"x-kubernetes-validations": rules})
    assert problems(cache(2), 37, definition) == []
    assert verdicts(cache(3), 37, definition) == [("error", "size")]
    assert [problem.path[-1] for problem in problems(definition, 37)] == ["rule"]
    assert problems(definition, 38) == []


def test_a_rule_on_the_name_is_cheap_from_1_37():
    definition = crd(**{"x-kubernetes-validations": [{"rule": "self.metadata.name.contains(self.metadata.name)"}]})
    assert {problem.severity for problem in problems(definition, 36)} == {"error"}
    assert problems(definition, 37) == []


@pytest.mark.parametrize(("minor", "severity"), [(35, "error"), (37, "error"), (38, "warning")])
def test_an_unknown_field_warns_only_beyond_the_bundle(minor, severity):
    assert [problem.severity for problem in problems(deployment("imagePolicy: x"), minor)] == [severity]


def policy(cidr):
    return make("networking.k8s.io/v1 NetworkPolicy", f"spec: {{egress: [{{to: [{{ipBlock: {{cidr: '{cidr}'}}}}]}}]}}")


def aliased(address):
    return deployment(pod=f"hostAliases: [{{ip: '{address}', hostnames: [a]}}]")


def service(spec):
    return make("v1 Service", f"spec: {{type: LoadBalancer, ports: [{{port: 80}}], {spec}}}")


CLEAR = [
    *map(policy, ["10.0.0.0/8", "0.0.0.0/0", "::/0", "2001:0DB8::/32", "10.100.0.1/32"]),
    *map(aliased, ["10.0.100.0", "2001:db8::01", "64:ff9b::1.2.3.4"]),
    service("loadBalancerSourceRanges: [' 10.0.0.0/8 ']"),
]
AMBIGUOUS = [
    *map(policy, ["10.0.0.1/8", "010.0.0.0/8", "10.0.0.0/08", "2001:db8::1/32", "::ffff:10.0.0.0/104"]),
    *map(aliased, ["10.0.0.01", "10.00.0.1", "::ffff:10.0.0.1"]),
    deployment(pod="dnsConfig: {nameservers: ['01.1.1.1']}"),
    service("loadBalancerSourceRanges: [10.0.0.1/8]"),
    service("externalIPs: ['1.2.3.04']"),
    make("v1 Node", "spec: {podCIDRs: [10.0.0.1/8]}"),
    make("v1 Endpoints", "subsets: [{addresses: [{ip: '1.2.3.04'}]}]"),
    make("discovery.k8s.io/v1 EndpointSlice", "addressType: IPv4, endpoints: [{addresses: ['1.2.3.04']}]"),
]


@pytest.mark.parametrize("obj", CLEAR + AMBIGUOUS)
def test_a_new_ambiguous_address_is_refused_from_1_36(obj):
    assert errors(problems(obj, 35)) == errors(problems(obj, 36, old=obj)) == []
    assert len(errors(problems(obj, 36))) == (obj in AMBIGUOUS)


@pytest.mark.integration
def test_a_real_server_with_the_gates_of_1_36_agrees(tmp_path):
    gates = "--feature-gates=StrictIPCIDRValidation=true,RelaxedServiceNameValidation=true"
    with start_apiserver(tmp_path, flags=(gates,)) as real:
        for obj in [*CLEAR, *AMBIGUOUS, make("v1 Service", SERVICE, "1a")]:
            reply = real.client.post(real.collection(obj), json=obj, params={"dryRun": "All"})
            assert reply.status_code == (422 if errors(problems(obj, 36)) else 201), reply.text


DRIVER = make("storage.k8s.io/v1 CSIDriver", "spec: {serviceAccountTokenInSecrets: true, tokenRequests: [{}]}")
BINDING = make("admissionregistration.k8s.io/v1 MutatingAdmissionPolicyBinding", "spec: {policyName: m}")


@pytest.mark.parametrize(
    ("obj", "releases"),
    [
        (DRIVER, "1.34"),
        (BINDING, "1.34 and 1.35"),
        (make("v1 Service", SERVICE, "1a"), "1.34 and 1.35"),
        (cache(2**31), "1.36 and 1.37"),
        (policy("10.0.0.1/8"), "1.36 and 1.37"),
    ],
)
def test_with_no_version_what_only_some_releases_refuse_warns(obj, releases):
    [problem] = problems(obj, UNSET, crd())
    assert (problem.severity, problem.downgrade) == ("warning", "uncertain")
    assert problem.message.endswith(f"Of Kubernetes 1.34 to 1.37, it is an error only on {releases}.")
    assert "--kubernetes-version" in problem.help


@pytest.mark.parametrize(
    "obj",
    [
        make("batch/v1beta1 CronJob"),
        make("resource.k8s.io/v1alpha3 DeviceClass"),
        deployment("imagePolicy: x"),
        deployment(pod="tolerations: [{key: a, operator: Near}]"),
        cache("large"),
    ],
)
def test_with_no_version_what_every_release_refuses_fails_as_on_1_34(obj):
    assert [problem.severity for problem in problems(obj, UNSET, crd())] == ["error"]
    assert problems(obj, UNSET, crd()) == problems(obj, 34, crd())


def volume(node):
    term = f"{{matchExpressions: [{{key: a, operator: In, values: [{node}]}}]}}"
    spec = "capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: /a}"
    return make("v1 PersistentVolume", f"spec: {{{spec}, nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}}}")


@pytest.mark.parametrize(
    ("obj", "old", "minor"),
    [
        (deployment(pod="tolerations: [{key: a, operator: Gt, value: '1'}]"), None, 35),
        (deployment(spec="updateStrategy: {type: Recreate}") | {"kind": "StatefulSet"}, None, 37),
        (volume("b"), volume("a"), 35),
    ],
)
def test_what_needs_an_alpha_gate_passes_only_on_a_named_release_that_has_it(obj, old, minor):
    assert [len(errors(problems(obj, version, old=old))) for version in (UNSET, minor - 1, minor)] == [1, 1, 0]


def test_a_newer_field_does_not_hide_a_misspelt_one():
    obj = DRIVER | {"spec": DRIVER["spec"] | {"atachRequired": True}}
    expected = [("error", "spec.atachRequired"), ("warning", "spec.serviceAccountTokenInSecrets")]
    assert sorted(verdicts(obj, UNSET)) == expected


def test_what_releases_refuse_for_different_reasons_fails():
    obj = make("storage.k8s.io/v1alpha1 VolumeAttributesClass", "driverName: a, parameters: {a: b}, nonsense: 1")
    assert ("error", "nonsense") in verdicts(obj, UNSET)


def test_with_no_version_a_newer_kind_keeps_its_scope():
    assert not server(UNSET).is_namespaced(Manifest(BINDING, None))


@pytest.mark.parametrize("group", ["scheduling.x-k8s.io", "scheduling.sigs.k8s.io"])
def test_an_add_on_is_no_misspelling_of_the_kind_that_was_built_in_later(group):
    assert [problem.rule for problem in problems(make(f"{group}/v1alpha1 PodGroup"), 37)] == ["coverage.no-schema"]


def test_a_release_is_derived_from_its_swagger_and_what_was_probed_before():
    gvk, text = {"group": "apps", "version": "v1", "kind": "Deployment"}, {"type": "string"}
    definition = {"properties": {"a": text, "b": text, "new": text}, "required": ["a", "new"]}
    swagger = {
        "paths": {
            "/apis/apps/v1/deployments": {"get": {"x-kubernetes-group-version-kind": gvk}},
            "/apis/apps/v1/namespaces/{namespace}/deployments": {"post": {"x-kubernetes-group-version-kind": gvk}},
        },
        "definitions": {"io.k8s.api.apps.v1.Deployment": definition | {"x-kubernetes-group-version-kind": [gvk]}},
    }
    probed = {"required": ["a", "b"], "enums": {"b": ["x"], "gone": ["y"]}}
    previous = {
        "kinds": {"apps/v1beta2 Deployment": {"names": "label", "constraints": {"apps.v1beta2.Deployment": probed}}},
        "definitions": {"apps.v1beta2.Deployment": {"properties": {"a": text | {"default": "z"}, "gone": text}}},
    }
    release = derive_release(35, swagger, previous)
    assert release["definitions"] == {
        "apps.v1.Deployment": {"properties": {"a": text | {"default": "z"}, "b": text, "new": text}}
    }
    assert release["kinds"]["apps/v1 Deployment"] == {
        "definition": "apps.v1.Deployment",
        "plural": "deployments",
        "namespaced": True,
        "names": "label",
        "constraints": {"apps.v1.Deployment": {"required": ["a"], "enums": {"b": ["x"]}}},
    }
