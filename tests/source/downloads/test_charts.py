import gzip
import io
import json
import os
import re
import tarfile

import pytest
import yaml

from crdgate.core.errors import NotFetched, NotFound, Unavailable
from crdgate.source.downloads import DownloadLimits
from crdgate.source.downloads.charts import unpack_chart
from crdgate.source.downloads.versions import newest, parse_version
from tests.support import programs
from tests.support.servers import ChartServer, OciServer, archive

VERSIONS = (
    "0.0.3 0.0.4 0.2.3 0.2.9 0.3.0 1.0.0 1.2.0 1.2.3 1.2.10 v1.3.0 1.10.0 2.0.0-rc.2 2.0.0-rc.10 2.1.0+b7".split()
)
RANGES = (
    "*;1.x;1.2;1;=1.2;~1.2.3;~1;~0.0.0;^1.2;^0.2.3;^0.0.3;^0.0;^0;>1.2 <1.10;>1;<=1.2;<=1.2.3;<1.x;>= 1.0, < 2;"
    "<2.1.0-0;^1 !=1.10.0;1.0 - 1.2;0.2.x || 1.0.x;>=2.0.0-rc.1 <2.0.0;1.3.0;2.1.0;!=2.x;~>1.2"
).split(";")


@pytest.fixture
def charts(start):
    server = start(ChartServer())
    for name in ("a", "app", "app-crds"):
        for version in ("1.2.0", "1.10.0", "2.0.0-rc.1"):
            server.add_chart(name, version, {"crds/a.yaml": f"{name} {version}"})
    return server


@pytest.fixture
def registry(start):
    server = start(OciServer())
    server.digests = {version: server.add_chart("charts/app", version) for version in VERSIONS}
    return server


def test_a_chart_is_found_by_version_or_range_with_one_index(run, charts):
    downloads = run()
    for wanted, version, pinned in [("1.2.0", "1.2.0", True), ("1.x", "1.10.0", False), (None, "1.10.0", False)]:
        chart = downloads.chart(charts.url + "/", "app", wanted)
        assert (chart.tree.read("crds/a.yaml", 99).decode(), chart.version) == (f"app {version}", version)
        assert chart.pinned is pinned
    assert charts.requests.count("index.yaml") == 1
    charts.requests.clear()
    assert run(fresh_seconds=0).chart(charts.url, "app", "1.2.0").version == "1.2.0"
    assert charts.requests == []


@pytest.mark.parametrize("layout", ["json", "indented", "aliased", "gzip"])
def test_any_layout_of_the_index_is_read(run, charts, layout):
    if layout == "aliased":
        charts.entries["app"] = charts.entries["a"]
    index = {"entries": charts.entries}
    text = json.dumps(index) if layout == "json" else yaml.safe_dump(index, indent=4)
    zipped = (200, {"Content-Encoding": "gzip"}, gzip.compress(text.encode()))
    charts.add("index.yaml", (lambda _: zipped) if layout == "gzip" else text)
    assert run().chart(charts.url, "app", "^1").version == "1.10.0"


def test_what_is_wrong_with_a_repository_is_named(run, charts, server):
    with pytest.raises(NotFound, match="no chart named ap"):
        run().chart(charts.url, "ap", "1.2.0")
    with pytest.raises(NotFound, match=r"no version 3\.0\.0; the newest is 1\.10\.0"):
        run().chart(charts.url, "app", "3.0.0")
    with pytest.raises(Unavailable, match="neither a version nor a range"):
        run().chart(charts.url, "app", "${VERSION}")
    server.add("index.yaml", "<html>Sign in</html>")
    with pytest.raises(Unavailable, match="not the index"):
        run().chart(server.url, "app", "1.2.0")


def test_an_index_may_point_into_a_registry_if_that_is_allowed(run, charts, registry):
    charts.entries["app"][0]["urls"] = [f"{registry.oci_url}/charts/app:1.2.0"]
    with pytest.raises(NotFetched):
        run(allowed_hosts=[charts.host]).chart(charts.url, "app", "1.2.0")
    assert run().chart(charts.url, "app", "1.2.0").tree.walk() == ["Chart.yaml"]


def test_a_registry_gives_charts_by_version_range_tag_and_digest(run, registry):
    registry.tags["charts/app"]["stable"] = digest = registry.digests["1.0.0"]
    downloads = run()
    for wanted, version, pinned in [
        ("1.2.3", "1.2.3", True),
        ("1.3.0", "v1.3.0", True),
        ("2.1.0+b7", "2.1.0+b7", True),
        ("~1.2", "1.2.10", False),
        ("", "2.1.0+b7", False),
        ("stable", "1.0.0", False),
        (digest, "1.0.0", True),
        (f"1.2.3@{digest}", "1.0.0", True),
    ]:
        chart = downloads.chart(f"{registry.oci_url}/charts", "app", wanted)
        assert (chart.version, chart.pinned) == (version, pinned)
    assert downloads.chart(f"{registry.oci_url}/charts/app:1.2.0", "", None).version == "1.2.0"
    with pytest.raises(NotFound, match="no version 9"):
        downloads.chart(f"{registry.oci_url}/charts/app", "", "9.0.0")


@pytest.mark.parametrize("part", ["manifest", "layer"])
def test_what_a_registry_sends_is_verified(run, registry, part):
    digest = registry.digests["1.0.0"]
    if part == "layer":
        digest = json.loads(registry.blobs[digest])["layers"][0]["digest"]
    registry.blobs[digest] += b" "
    with pytest.raises(Unavailable, match="its sha256 is"):
        run().chart(registry.oci_url, "charts/app", "1.0.0")


def test_a_token_realm_must_be_allowed_too(run, registry, other):
    registry.realm = other.add("token", '{"access_token": "anonymous"}')
    with pytest.raises(NotFetched, match="allowed_hosts"):
        run(allowed_hosts=[registry.host]).chart(registry.oci_url, "charts/app", "1.0.0")
    assert other.requests == []
    assert run(allowed_hosts=[registry.host, other.host]).chart(registry.oci_url, "charts/app", "1.0.0").pinned


def test_a_token_does_not_follow_a_redirect_to_another_host(run, registry, other):
    digest = json.loads(registry.blobs[registry.digests["1.0.0"]])["layers"][0]["digest"]
    registry.redirect(f"v2/charts/app/blobs/{digest}", other.add("blob", registry.blobs[digest]))
    assert run().chart(registry.oci_url, "charts/app", "1.0.0").version == "1.0.0"
    assert other.authorizations == [None]


def test_a_registry_can_be_mirrored(run, registry, other):
    downloads = run(mirrors={f"oci://{other.host}": f"{registry.url}/charts"})
    assert downloads.chart(f"oci://{other.host}", "app", "1.0.0").version == "1.0.0"


def with_a_link():
    buffer, link = io.BytesIO(), tarfile.TarInfo("c/link")
    link.type, link.linkname = tarfile.SYMTYPE, "Chart.yaml"
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        tar.addfile(link)
    return buffer.getvalue()


BAD_ARCHIVES = {
    "unsafe to unpack: c/../x": archive({"c/../x": ""}),
    "unsafe to unpack: /c/x": archive({"/c/x": ""}),
    "a link": with_a_link(),
    "both as a file": archive({"c/Chart.yaml": "", "c/Chart.yaml/x": ""}),
    "100,000 bytes": archive({"c/Chart.yaml": " " * 200_000}),
    "3 files": archive({f"c/{number}": "" for number in range(4)}),
    "no Chart.yaml": archive({"c/x": ""}),
    "not a gzip": b"<html>",
    "not a tar": gzip.compress(b"<html>"),
}


@pytest.mark.parametrize("words", BAD_ARCHIVES)
def test_a_bad_archive_is_refused(words):
    with pytest.raises(Unavailable, match=words):
        unpack_chart("c", BAD_ARCHIVES[words], DownloadLimits(unpacked_bytes=100_000, unpacked_files=3))


@pytest.fixture
def helm(tmp_path):
    program = programs.require("helm")
    return lambda *words: programs.run(program, *words, env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)})


def test_ranges_hold_the_versions_that_they_hold_in_helm(start, helm):
    server = start(ChartServer())
    for version in VERSIONS:
        server.add_chart("app", version)
    helm("repo", "add", "r", server.url)
    for wanted in RANGES:
        found = json.loads(helm("search", "repo", "r/app", "--versions", f"--version={wanted}", "-o", "json"))
        theirs = [each["version"] for each in found]
        ours = sorted((version for version in VERSIONS if newest([version], wanted)), key=parse_version, reverse=True)
        assert (wanted, ours) == (wanted, theirs)


@pytest.mark.parametrize(("wanted", "version"), [(">=1.0.0", "2.1.0+b7"), (">=1.2 <1.10", "1.2.10"), ("9.1", "9.1")])
def test_a_range_in_a_registry_takes_only_strict_versions_as_in_helm(run, registry, helm, wanted, version):
    for tag in ("8234567", "9.1", "2026.01.05"):
        registry.add_chart("charts/app", tag)
    shown = helm("show", "chart", f"{registry.oci_url}/charts/app", f"--version={wanted}", "--plain-http")
    assert re.search(r'^version: "?([^"\n]+)', shown, re.MULTILINE)[1] == version
    assert run().chart(registry.oci_url, "charts/app", wanted).version == version


def test_a_range_that_no_strict_version_fits_takes_one_with_a_v(run, registry):
    assert run().chart(registry.oci_url, "charts/app", "1.3.x").version == "v1.3.0"


def test_a_chart_behind_an_image_index_is_found_as_in_helm(run, registry, helm):
    other = registry.add_artifact("charts/app", "attestation", [("application/vnd.in-toto+json", b"{}")])
    registry.add_index("charts/app", "1.0.0", [other, registry.digests["1.0.0"]])
    registry.add_index("charts/app", "3.0.0", [other])
    assert "version: 1.0.0" in helm(
        "show", "chart", f"{registry.oci_url}/charts/app", "--version=1.0.0", "--plain-http"
    )
    assert run().chart(registry.oci_url, "charts/app", "1.0.0").version == "1.0.0"
    with pytest.raises(Unavailable, match="is not a Helm chart"):
        run().chart(registry.oci_url, "charts/app", "3.0.0")


def test_a_stale_digest_in_an_index_stops_neither_helm_nor_the_download(run, charts, helm):
    charts.entries["app"][0]["digest"] = "0" * 64
    assert "version: 1.2.0" in helm("show", "chart", "app", f"--repo={charts.url}", "--version=1.2.0")
    assert run().chart(charts.url, "app", "1.2.0").version == "1.2.0"
