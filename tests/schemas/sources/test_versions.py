import pytest

from crdgate.schemas.catalog import plural
from crdgate.schemas.sources.operators import known_operators, operator_of, version_in_use
from crdgate.source.objects import Manifest

CERT_MANAGER = operator_of("cert-manager.io", "Certificate")


def manifest(api_version, kind, spec, labels=None):
    return Manifest({"apiVersion": api_version, "kind": kind, "metadata": {"labels": labels}, "spec": spec}, None)


def deployment(image):
    return manifest("apps/v1", "Deployment", {"template": {"spec": {"containers": [{"image": image}]}}})


def release(version, repository="jetstack", chart="cert-manager"):
    spec = {"chart": {"spec": {"chart": chart, "version": version, "sourceRef": {"name": repository}}}}
    return manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", spec)


def oci(**ref):
    spec = {"url": "oci://registry.example/charts/cert-manager", "ref": ref}
    return manifest("source.toolkit.fluxcd.io/v1", "OCIRepository", spec)


def application(**source):
    return manifest("argoproj.io/v1alpha1", "Application", {"sources": [{"ref": "values"}, source]})


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        ([release("v1.19.1")], "1.19.1"),
        ([oci(tag="v1.19.1")], "1.19.1"),
        ([application(repoURL="https://charts.example", chart="cert-manager", targetRevision="1.19.1")], "1.19.1"),
        ([deployment("mirror.example:5000/jetstack/cert-manager-controller:v1.18.0@sha256:ab")], "1.18.0"),
        ([deployment("quay.io/jetstack/cert-manager-controller:v1.18.0"), release("v1.19.1")], "1.18.0"),
        ([release("1.x")], None),
        ([release(None)], None),
        ([release("1.19.1/../../x")], None),
        ([release("1.19.1"), release("1.18.0")], None),
        ([release("1.5.14", repository="bitnami")], None),
        ([release("1.0.0", chart="my-cert-manager")], None),
        ([oci(tag="v1.19.1", semver=">=1.0.0")], None),
        ([manifest("apps/v1", "Deployment", ["odd"]), manifest("argoproj.io/v1alpha1", "Application", 3)], None),
    ],
)
def test_the_version_is_detected_only_from_clear_evidence(manifests, expected):
    assert version_in_use(CERT_MANAGER, manifests) == expected


def test_flux_is_detected_by_its_labels_or_its_instance():
    flux = operator_of("helm.toolkit.fluxcd.io", "HelmRelease")
    labels = {"app.kubernetes.io/part-of": "flux", "app.kubernetes.io/version": "v2.7.1"}
    instance = manifest("fluxcd.controlplane.io/v1", "FluxInstance", {"distribution": {"version": "2.6.4"}})
    assert version_in_use(flux, [manifest("v1", "Namespace", None, labels)]) == "2.7.1"
    assert version_in_use(flux, [instance]) == "2.6.4"


def test_each_operator_has_one_place_for_its_crds_and_shares_no_kind():
    for operator in known_operators():
        assert sum(map(bool, (operator.asset, operator.file, operator.folder))) == 1, operator.name
        for group in operator.groups:
            assert all(operator_of(group, kind) is operator for kind in operator.kinds or ["Any"])


def test_plurals_are_those_of_code_generators():
    kinds = ["Gateway", "NetworkPolicy", "Prometheus", "XMesh"]
    assert list(map(plural, kinds)) == ["gateways", "networkpolicies", "prometheuses", "xmeshes"]


@pytest.mark.parametrize("hub", ["docker.io/istio", "gcr.io/istio-release", "registry.istio.io/release"])
def test_istio_is_detected_in_each_of_its_registries(hub):
    istio = operator_of("networking.istio.io", "VirtualService")
    assert version_in_use(istio, [deployment(f"{hub}/pilot:1.30.3-distroless")]) == "1.30.3"


def test_metallb_is_detected_by_its_chart_and_has_crds_from_0_13():
    metallb = operator_of("metallb.io", "IPAddressPool")
    assert version_in_use(metallb, [release("0.15.2", "metallb", "metallb")]) == "0.15.2"
    assert (metallb.covers("0.12.1"), metallb.covers("0.13.0")) == (False, True)
