"""OCI artifacts are fetched as source-controller and Argo CD fetch them, so their bumps are checked."""

import gzip

import pytest

from crdgate.source.downloads import DownloadLimits, Downloads
from tests.engine.test_gaps import CHART, KEEP, URL, application, errors, flux, queue
from tests.support import require
from tests.support.engine import report_on
from tests.support.servers import OciServer, archive

TGZ = "application/vnd.oci.image.layer.v1.tar+gzip"
FLUX_LAYER = "application/vnd.cncf.flux.content.v1.tar+gzip"


@pytest.fixture
def registry(public):
    """A run that may fetch also looks for CRDs on the public hosts."""
    require("kustomize"), require("helm")
    with OciServer() as server:
        yield server


def layer(name, replicas=1):
    return archive({"./deploy/queue.yaml": queue(replicas, name)})


def publish(registry, *tags):
    """Each artifact holds one object, named after its tag."""
    return [registry.add_artifact("app", tag, [(TGZ, layer(tag))]) for tag in tags]


def by_flux(registry, revision=None, path="./deploy", **spec):
    source = {"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "OCIRepository", "metadata": {"name": "app"}}
    spec = {"url": f"{registry.oci_url}/app"} | ({"ref": {"tag": revision}} if revision else {}) | spec
    owner = flux("app", path=path, sourceRef={"kind": "OCIRepository", "name": "app"})
    return KEEP | {"source.json": source | {"spec": spec}, "owner.json": owner}


def by_argo(registry, revision, path="deploy", **source):
    url = f"{registry.oci_url}/app"
    return KEEP | {"owner.json": application("app", repoURL=url, targetRevision=revision, path=path, **source)}


def deployed(files, **options):
    """The names of the Queues, and the messages of the errors."""
    with Downloads(fetch=True, **options) as downloads:
        report = report_on(files, remotes=(URL,), downloads=downloads)
    clusters = report.desired.clusters.values()
    names = [found.name for cluster in clusters for found in cluster.manifests if found.kind == "Queue"]
    return names, " ".join(finding.message for finding in report.result.findings if finding.fails)


@pytest.mark.parametrize("files", [by_flux, by_argo])
def test_a_bump_is_checked_with_fetch_and_fails_without(registry, files):
    for version, replicas in (("1.0.0", 1), ("1.1.0", 2), ("2.0.0", 0)):
        registry.add_artifact("app", version, [(TGZ, layer("orders", replicas))])

    def rules(version, fetch=True):
        with Downloads(fetch) as downloads:
            return [rule for rule, _ in errors(files(registry, version), files(registry, "1.0.0"), downloads=downloads)]

    assert (rules("1.1.0", fetch=False), registry.requests) == (["coverage.unchecked-upgrade"], [])
    assert [rules("1.1.0"), rules("2.0.0"), rules("3.0.0")] == [[], ["admission.schema"], ["render.failed"]]


def test_flux_takes_the_digest_then_the_range_then_the_tag_then_latest(registry):
    digest, *_ = publish(registry, "1.0.0", "1.1.0", "1.2", "1.3.0-beta", "1.3.0-rc", "2.0.0", "latest")
    for ref, tag in (
        ({"digest": digest, "semver": "1.x", "tag": "2.0.0"}, "1.0.0"),
        ({"semver": "1.x", "tag": "2.0.0"}, "1.1.0"),
        ({"semver": ">=1.0.0-0", "semverFilter": "-b"}, "1.3.0-beta"),
        ({"tag": "1.2"}, "1.2"),
        ({}, "latest"),
    ):
        assert deployed(by_flux(registry, ref=ref)) == ([tag], "")
    assert "not a regular" in deployed(by_flux(registry, ref={"semver": "1.0.0", "semverFilter": "("}))[1]


def test_argo_takes_a_tag_or_digest_before_a_range(registry):
    digest, *_ = publish(registry, "1.0.0", "1.0", "1.0.1", "1.1.1", "stable")
    for revision, tag in {digest: "1.0.0", "1.0": "1.0", "1.1": "1.1.1", "~1.0.0": "1.0.1", "stable": "stable"}.items():
        assert deployed(by_argo(registry, revision)) == ([tag], "")


def test_flux_takes_the_first_layer_or_the_selected_one_and_argo_needs_just_one(registry):
    registry.add_artifact("app", "1.0.0", [(FLUX_LAYER, layer("first")), (TGZ, layer("second"))])
    assert deployed(by_flux(registry, "1.0.0")) == (["first"], "")
    assert deployed(by_flux(registry, "1.0.0", layerSelector={"mediaType": TGZ})) == (["second"], "")
    assert "has no layer a/b" in deployed(by_flux(registry, "1.0.0", layerSelector={"mediaType": "a/b"}))[1]
    assert "has 2 tar layers" in deployed(by_argo(registry, "1.0.0"))[1]


def test_argo_takes_a_plain_tar_and_flux_does_not(registry):
    layers = [(TGZ.removesuffix("+gzip"), gzip.decompress(layer("plain"))), ("application/json", b"{}")]
    registry.add_artifact("app", "1.0.0", layers)
    assert deployed(by_argo(registry, "1.0.0")) == (["plain"], "")
    assert deployed(by_argo(registry, "1.0.0"), offline=True) == (["plain"], "")
    assert "not a gzip" in deployed(by_flux(registry, "1.0.0"))[1]


def test_argo_follows_a_symlink_and_flux_leaves_it_out(registry):
    files = {"deploy/a.yaml": queue(name="a"), "b.yaml": queue(name="b")}
    registry.add_artifact("app", "1.0.0", [(TGZ, archive(files, {"deploy/b.yaml": "../b.yaml"}))])
    assert deployed(by_argo(registry, "1.0.0")) == (["a", "b"], "")
    assert deployed(by_flux(registry, "1.0.0")) == (["a"], "")
    assert deployed(by_flux(registry, "1.0.0", ignore="a.yaml")) == ([], "")


def test_argo_renders_a_chart_whether_packaged_or_in_a_folder(registry):
    chart = {"templates/queue.yaml": queue(name="{{ .Release.Name }}")}
    registry.add_chart("app", "1.0.0", chart)
    registry.add_artifact("app", "2.0.0", [(TGZ, archive(chart | {"Chart.yaml": CHART}))])
    for version in ("1.0.0", "2.0.0"):
        assert deployed(by_argo(registry, version, ".")) == (["app"], "")
        assert deployed(by_argo(registry, version, ".", helm={"releaseName": "shop"})) == (["shop"], "")


@pytest.mark.parametrize("files", [by_flux, by_argo])
def test_the_limits_and_the_allowed_hosts_hold(registry, files):
    publish(registry, "1.0.0")
    assert deployed(files(registry, "1.0.0"), allowed_hosts=[]) == ([], "")
    assert registry.requests == []
    assert "over the limit" in deployed(files(registry, "1.0.0"), limits=DownloadLimits(unpacked_bytes=100))[1]
    assert "does not exist" in deployed(files(registry, "1.0.0", "missing"))[1]


def test_an_artifact_that_is_pushed_from_this_repository_is_not_fetched(registry):
    publish(registry, "1.0.0")
    assert deployed(by_flux(registry, "1.0.0") | {"deploy/queue.yaml": queue(name="own")}) == (["own"], "")
    assert registry.requests == []
