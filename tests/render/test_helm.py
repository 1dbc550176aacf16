import base64
import json

import pytest

from crdgate.core.errors import CouldNotRun
from crdgate.core.findings import Location
from crdgate.core.kube_version import KubeVersion
from crdgate.core.limits import Limits
from crdgate.render.helm.release import template, template_remote
from crdgate.render.model import Context
from crdgate.source.downloads import Downloads
from crdgate.source.inputs import Input, Reader
from crdgate.source.trees import FolderTree, MemoryTree
from tests.support.programs import require
from tests.support.servers import ChartServer, FileServer, archive, as_bytes, chart_archive

QUEUE = """\
apiVersion: shop.example.com/v1
kind: Queue
metadata:
  name: {{ .Release.Name }}-{{ .Chart.Name }}
spec:
  replicas: {{ .Values.replicas }}
  {{- with .Values.extra }}
  extra: {{ toJson . }}
  {{- end }}
"""
CRD = "# Widgets\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: widgets\n"
BODY = {"values.yaml": "replicas: 2", "templates/queue.yaml": QUEUE}
AT = Location("release.yaml", 7, 3)


@pytest.fixture(autouse=True)
def _helm():
    require("helm")


def chart(folder="orders", name="queue", files=None, **metadata):
    about = json.dumps({"apiVersion": "v2", "name": name, "version": "1.0.0", **metadata}, indent=1)
    return {f"{folder}/{path}": text for path, text in {"Chart.yaml": about, **BODY, **(files or {})}.items()}


def context_of(files, fetch=False, minor=34):
    tree = MemoryTree({path: as_bytes(text) for path, text in files.items()}) if type(files) is dict else files
    return Context(Input(tree), Reader(Limits()), KubeVersion(minor), Downloads(fetch=fetch))


def render(files, fetch=False, minor=34, **options):
    context = context_of(files, fetch, minor)
    return template(context.repository, "orders", context, entry="e", release_name="r", namespace="shop", **options)


def remote(url, version, fetch, **options):
    context = context_of({}, fetch)
    return template_remote(
        url, "queue", version, context, entry="e", at=AT, release_name="r", namespace=None, **options
    )


def spec_of(rendered):
    assert rendered.findings == []
    (manifest,) = rendered.manifests
    return manifest.value["spec"]


def test_objects_get_the_namespace_and_point_at_the_real_folder():
    rendered = render(chart())
    (queue,) = rendered.manifests
    assert (queue.name, queue.namespace, queue.entry) == ("r-queue", "shop", "e")
    assert queue.origin.locate(("spec", "replicas")) == Location("orders/templates/queue.yaml", 6, 3)
    assert rendered.inputs == set(chart())


def test_a_key_that_values_also_bring_gets_no_line():
    (queue,) = render(chart(), values=[{"extra": {"name": "x"}}]).manifests
    assert queue.origin.locate(("spec", "extra", "name")) == Location("orders/templates/queue.yaml")


def test_later_values_win_and_parameters_come_last():
    values = [{"replicas": 3, "extra": {"a": "no", "b": 1}}, {"extra": {"b": "\u2028😀"}}]
    parameters = [("replicas", "5", False), ("extra.c", "7", True), ("extra.d", "x,y", False)]
    assert spec_of(render(chart(), values=values, parameters=parameters)) == {
        "replicas": 5,
        "extra": {"a": "no", "b": "\u2028😀", "c": "7", "d": "x,y"},
    }


def test_a_chart_sees_the_version_and_the_kinds_of_the_cluster():
    asks = '{{ .Capabilities.KubeVersion.Minor }}-{{ .Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget" }}'
    files = chart(files={"templates/queue.yaml": QUEUE.replace("{{ .Values.replicas }}", asks)})
    assert spec_of(render(files, minor=30)) == {"replicas": "30-true"}


def test_crds_keep_their_lines_and_tests_are_left_out():
    test = "apiVersion: v1\nkind: Pod\nmetadata: {name: t, annotations: {helm.sh/hook: test-success}}"
    files = chart(files={"crds/widget.yaml": CRD, "templates/tests/pod.yaml": test})
    crd, queue = render(files).manifests
    at = crd.origin.locate(("metadata", "name"))
    assert (at.file, at.line, queue.kind) == ("orders/crds/widget.yaml", 5, "Queue")
    assert [manifest.kind for manifest in render(files, include_crds=False).manifests] == ["Queue"]


def test_subcharts_are_traced_through_aliases_paths_and_packages():
    dependencies = [
        {"name": "db", "alias": "store", "version": "1.0.0"},
        {"name": "near", "version": "1.0.0", "repository": "file://../beside"},
        {"name": "packed", "version": "1.0.0", "repository": "http://127.0.0.1:9"},
    ]
    files = chart(dependencies=dependencies, files={"charts/packed-1.0.0.tgz": chart_archive("packed", "1.0.0", BODY)})
    rendered = render(files | chart("orders/charts/other", "db") | chart("beside", "near"))
    assert {manifest.name: manifest.origin.file for manifest in rendered.manifests} == {
        "r-queue": "orders/templates/queue.yaml",
        "r-store": "orders/charts/other/templates/queue.yaml",
        "r-near": "beside/templates/queue.yaml",
        "r-packed": "orders/charts/packed-1.0.0.tgz",
    }
    assert "beside/Chart.yaml" in rendered.inputs


def test_a_dependency_is_fetched_only_when_allowed_and_at_its_locked_version():
    with ChartServer() as server:
        server.add_chart("db", "1.0.0", BODY)
        server.add_chart("db", "1.1.0", BODY | {"values.yaml": "replicas: 9"})
        lock = json.dumps({"dependencies": [{"name": "db", "version": "1.0.0", "repository": server.url}]})
        files = chart(
            files={"Chart.lock": lock}, dependencies=[{"name": "db", "version": "1.x", "repository": server.url}]
        )
        unasked = render(files)
        assert server.requests == []
        asked = render(files, fetch=True)
    (finding,) = unasked.findings
    assert (finding.rule, finding.file, finding.line) == ("coverage.unresolved", "orders/Chart.yaml", 6)
    assert "--fetch" in finding.help
    assert unasked.skips
    assert {manifest.name: manifest.value["spec"]["replicas"] for manifest in asked.manifests} == {
        "r-db": 2,
        "r-queue": 2,
    }


@pytest.mark.parametrize("keyword", ["$ref", "$schema", "\\u0024ref"])
def test_no_schema_makes_helm_download(keyword):
    with FileServer() as server:
        schema = {"values.schema.json": f'{{"{keyword}": "{server.add("s.json", "{}")}"}}'}
        files = chart(files=schema | {"charts/p.tgz": chart_archive("packed", "1.0.0", BODY | schema)})
        assert len(render(files).manifests) == 2
        assert server.requests == []


@pytest.mark.parametrize(
    "files",
    [
        {"templates/a.yaml": '\n{{ required "give a host" .Values.host }}'},
        {"templates/a.yaml": "\n{{ .Values.image.tag }}"},
        {"values.schema.json": '{"required": ["host"]}'},
    ],
)
def test_want_of_values_fails_only_a_chart_whose_values_are_known(files):
    (failed,), (unknown,) = render(chart(files=files)).findings, render(chart(files=files), standalone=True).findings
    assert (failed.rule, unknown.rule, unknown.severity) == ("render.failed", "coverage.unresolved", "warning")
    if "templates/a.yaml" in files:
        assert (failed.file, failed.line) == ("orders/templates/a.yaml", 2)


def test_a_broken_template_fails_even_alone_and_its_files_stay_claimed():
    files = chart(files={"templates/a.yaml": "{{ nonsense }}"})
    rendered = render(files, standalone=True)
    (finding,) = rendered.findings
    assert (finding.rule, finding.file, finding.line) == ("render.failed", "orders/templates/a.yaml", 1)
    assert '"nonsense" not defined' in finding.message
    assert rendered.inputs == set(files)


@pytest.mark.parametrize(
    "files",
    [
        {"templates/a.yaml": '{{ fail (printf "bad: %s" .Values.word) }}'},
        {"templates/a.yaml": '{{ fail (printf "bad: %s" (b64enc .Values.word)) }}'},
        {"templates/a.yaml": '{{ fail (printf "bad: db/%s/x" .Values.word) }}'},
        {"values.schema.json": '{"properties": {"word": {"pattern": "^a"}}}'},
    ],
)
def test_a_failure_shows_no_given_value(files):
    (finding,) = render(chart(files=files), values=[{"word": "hunter2-x9"}]).findings
    assert "hunter2" not in repr(finding)
    assert base64.b64encode(b"hunter").decode() not in repr(finding)


def test_a_library_chart_gives_nothing():
    rendered = render(chart(type="library"), standalone=True)
    assert (rendered.manifests, rendered.findings, rendered.inputs) == ([], [], set(chart()))


def test_random_output_is_the_same_on_the_next_run():
    files = chart(files={"templates/queue.yaml": QUEUE.replace(".Values.replicas", "randAlpha 20")})
    assert spec_of(render(files)) == spec_of(render(files)) != spec_of(render(files, values=[{"a": 1}]))


@pytest.mark.parametrize(
    ("target", "says"), [("../../outside", "outside the repository"), ("gone", "nowhere"), (".", "loop")]
)
def test_a_bad_symlink_is_refused(tmp_path, target, says):
    (tmp_path / "outside").write_text("private")
    for path, text in chart("repo/orders").items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    (tmp_path / "repo/orders/link").symlink_to(target)
    rendered = render(FolderTree(tmp_path / "repo"))
    (finding,) = rendered.findings
    assert finding.rule == "render.failed"
    assert says in finding.message
    assert rendered.inputs >= set(chart())


@pytest.mark.parametrize(
    ("files", "says"),
    [
        (chart(dependencies=[{"name": "queue", "version": "1.0.0", "repository": "file://."}]), "cycle"),
        (chart(dependencies=[{"name": "x", "version": "1.0.0", "repository": "file://../.."}]), "outside"),
        (chart(files={"charts/a.tgz": "junk"}), "cannot be unpacked"),
        (chart(files={"charts/a.tgz": archive({"a/../../b": ""})}), "unsafe to unpack"),
        (chart(files={"Chart.yaml": "[1"}), "Chart.yaml"),
    ],
)
def test_a_chart_that_cannot_be_gathered_says_why(files, says):
    (finding,) = render(files).findings
    assert finding.rule == "render.failed"
    assert says in finding.message


def test_missing_helm_is_said(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert [finding.rule for finding in render(chart()).findings] == ["render.unavailable"]


def test_a_remote_chart_points_at_what_refers_to_it():
    with ChartServer() as server:
        server.add_chart("queue", "1.0.0", BODY | {"crds/widget.yaml": CRD})
        (unasked,) = remote(server.url, "1.0.0", False).findings
        pinned, ranged = remote(server.url, "1.0.0", True), remote(server.url, "1.x", True)
        (absent,) = remote(server.url, "2.x", True).findings
        assert [finding.rule for finding in remote(server.url, "2.0.0", True).findings] == ["render.failed"]
        with pytest.raises(CouldNotRun):
            remote(server.url, "2.x", False, named=True)
    assert [(each.rule, each.line) for each in (unasked, absent)] == [("coverage.unresolved", 7)] * 2
    assert [manifest.origin.locate(("metadata",)) for manifest in pinned.manifests] == [AT, AT]
    assert (pinned.foreign, pinned.pinned, ranged.pinned, pinned.inputs) == (True, True, False, set())
