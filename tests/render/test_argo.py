import copy

import pytest
import yaml

from crdgate.core.kube_version import KubeVersion
from crdgate.core.limits import Limits
from crdgate.render.argo import follow
from crdgate.render.model import Context, ObjectIndex
from crdgate.source.downloads import Downloads
from crdgate.source.inputs import Input, Reader
from crdgate.source.trees import MemoryTree
from tests.support.programs import require
from tests.support.servers import ChartServer

URL = "http://127.0.0.1:9/shop/deploy.git"
CHART = {
    "chart/Chart.yaml": "{apiVersion: v2, name: queue, version: 1.0.0}",
    "chart/templates/queue.yaml": """\
apiVersion: shop.example.com/v1
kind: Queue
metadata: {name: {{ .Release.Name }} }
spec: {{ toJson .Values }}
""",
}


def queue(name, replicas=1):
    return f"apiVersion: shop.example.com/v1\nkind: Queue\nmetadata: {{name: {name}}}\nspec: {{replicas: {replicas}}}\n"


def run(spec, files, kind="Application", fetch=False, remotes=(URL,)):
    value = {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": {"name": "app", "namespace": "argocd"}}
    files = files | {"app.yaml": yaml.safe_dump(value | {"spec": spec}, sort_keys=False)}
    repository = Input(MemoryTree({path: text.encode() for path, text in files.items()}))
    context = Context(repository, Reader(Limits()), KubeVersion(), Downloads(fetch=fetch), remotes)
    (manifest,), _ = context.reader.read(repository, "app.yaml")
    return follow(manifest, context, ObjectIndex(dict))


def spec_for(**source):
    destination = {"server": "https://kubernetes.default.svc", "namespace": "shop"}
    return {"source": {"repoURL": URL, **source}, "destination": destination}


def deploy(files, **source):
    (rendered,) = run(spec_for(**source), files)
    return rendered


def names(rendered):
    assert rendered.findings == []
    return [manifest.name for manifest in rendered.manifests]


def test_a_folder_goes_to_the_destination():
    rendered = deploy({"q/a.yaml": queue("a"), "q/deep/b.yaml": queue("b")}, path="./q/")
    assert [(manifest.name, manifest.namespace, manifest.entry) for manifest in rendered.manifests] == [
        ("a", "shop", "Application argocd/app")
    ]
    assert (rendered.destination, rendered.inputs) == ("in-cluster", {"q/a.yaml"})


@pytest.mark.parametrize(
    ("options", "wanted"),
    [({}, "abc"), ({"include": "*.yaml"}, "ab"), ({"exclude": "{deep/*,c.y?l}"}, "a"), ({"include": "{a"}, "")],
)
def test_include_and_exclude_choose_files(options, wanted):
    files = {"q/a.yaml": queue("a"), "q/deep/b.yaml": queue("b"), "q/c.yml": queue("c")}
    files["q/d.yaml"] = "# +argocd:skip-file-rendering\n" + queue("d")
    assert sorted(names(deploy(files, path="q", directory={"recurse": True, **options}))) == list(wanted)


def test_a_missing_path_is_an_error_only_where_it_is_surely_missing():
    (certain,) = deploy({}, path="gone").findings
    (fork,) = deploy({}, path="gone", repoURL="http://127.0.0.1:9/other/deploy.git").findings
    (tag,) = deploy({}, path="gone", targetRevision="v1.2.0").findings
    assert (certain.rule, certain.file, certain.line) == ("render.failed", "app.yaml", 9)
    assert fork.rule == tag.rule == "coverage.unresolved"


def test_the_later_source_wins():
    spec = {
        "sources": [{"repoURL": URL, "path": "one"}, {"repoURL": URL, "path": "two"}],
        "destination": {"name": "east"},
    }
    first, second = run(spec, {"one/a.yaml": queue("a"), "one/b.yaml": queue("b"), "two/a.yaml": queue("a", 2)})
    assert (names(first), names(second), first.destination) == (["b"], ["a"], "east")


def test_kustomize_options_are_applied_and_traced_to_the_application():
    require("kustomize")
    pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: c, image: 'web:1'}]}"
    files = {"q/kustomization.yaml": "resources: [a.yaml, p.yaml]", "q/a.yaml": queue("a"), "q/p.yaml": pod}
    patch = {"target": {"kind": "Queue"}, "patch": "- {op: add, path: /spec/size, value: 3}"}
    options = {"namePrefix": "x-", "images": ["web=host:5000/web:2"], "patches": [patch], "commonLabels": {"a": "b"}}
    rendered = deploy(files, path="q", kustomize=options, directory={"recurse": False})
    assert sorted(names(rendered)) == ["x-a", "x-p"]
    found = {manifest.kind: manifest for manifest in rendered.manifests}
    assert found["Pod"].value["spec"]["containers"][0]["image"] == "host:5000/web:2"
    assert found["Pod"].value["metadata"]["labels"] == {"a": "b"}
    assert found["Queue"].origin.locate(("spec", "size")).file == "app.yaml"


def test_helm_values_come_in_argo_cds_order():
    require("helm")
    helm = {
        "releaseName": "orders",
        "valueFiles": ["prod.yaml", "gone.yaml", "$values/env/$ARGOCD_APP_NAME.yaml", "/root.yaml"],
        "ignoreMissingValueFiles": True,
        "values": "ignored: true",
        "valuesObject": {"c": "object", "d": "object"},
        "parameters": [{"name": "d", "value": "$ARGOCD_APP_NAMESPACE$$"}],
        "fileParameters": [{"name": "f", "path": "text"}],
    }
    files = {"chart/prod.yaml": "{a: prod, b: prod}", "env/app.yaml": "{b: env, c: env}", "root.yaml": "e: root"}
    spec = spec_for() | {
        "sources": [{"repoURL": URL, "path": "chart", "helm": helm}, {"repoURL": URL, "ref": "values"}]
    }
    (rendered,) = run(spec, CHART | files | {"chart/text": "{a,\\b}"})
    assert names(rendered) == ["orders"]
    wanted = {"a": "prod", "b": "env", "c": "object", "d": "shop$", "e": "root", "f": "{a,\\b}"}
    assert rendered.manifests[0].value["spec"] == wanted
    assert rendered.inputs >= {*CHART, *files}


@pytest.mark.parametrize(
    ("helm", "rule"),
    [
        ({"valueFiles": ["gone.yaml"]}, "render.failed"),
        ({"valueFiles": ["../../out.yaml"]}, "render.failed"),
        ({"valueFiles": ["$nothing/a.yaml"]}, "render.failed"),
        ({"values": "a: [1"}, "render.failed"),
        ({"valueFiles": ["secrets://a.yaml"]}, "coverage.unresolved"),
    ],
)
def test_values_that_cannot_be_had_are_reported_in_the_application(helm, rule):
    rendered = deploy(CHART, path="chart", helm=helm)
    assert [(finding.rule, finding.file) for finding in rendered.findings] == [(rule, "app.yaml")]
    assert rendered.inputs >= set(CHART)


def test_a_chart_from_a_repository_takes_values_from_itself_and_from_git():
    require("helm")
    with ChartServer() as server:
        server.add_chart("queue", "1.0.0", {"templates/q.yaml": CHART["chart/templates/queue.yaml"], "ha.yaml": "a: 1"})
        helm = {"valueFiles": ["ha.yaml", "$git/mine.yaml"]}
        chart = {"repoURL": server.url, "chart": "queue", "targetRevision": "1.0.0", "helm": helm}
        spec = {"sources": [chart, {"repoURL": URL, "ref": "git"}]}
        (unasked,), (asked,) = (run(spec, {"mine.yaml": "b: 2"}, fetch=fetch) for fetch in (False, True))
    assert ([finding.rule for finding in unasked.findings], unasked.inputs) == (["coverage.unresolved"], {"mine.yaml"})
    assert (asked.manifests[0].value["spec"], asked.foreign) == ({"a": 1, "b": 2}, True)


FOLDERS = {"git": {"repoURL": URL, "directories": [{"path": "apps/*"}, {"path": "apps/old", "exclude": True}]}}
ENVIRONMENTS = {"list": {"elements": [{"env": "dev"}, {"env": "prod"}]}}
APPS = {f"apps/{name}/deep/q.yaml": queue("q") for name in ("A_b", "c", "old", ".hidden")}


def spoiled(value):
    """The value with each of its parts in turn replaced by something of another type."""
    for key in value if type(value) is dict else range(len(value)) if type(value) is list else ():
        for wrong in (None, 1, "\0", [1], {"a": [None]}, *spoiled(value[key])):
            changed = copy.copy(value)
            changed[key] = wrong
            yield changed


def test_no_wrong_type_is_a_crash(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    helm = {"valueFiles": ["Chart.yaml"], "parameters": [{"name": "a", "value": "b"}], "values": "a: 1"}
    options = {"images": ["a:1"], "replicas": [{"name": "a", "count": 1}], "patches": [{"patch": "a"}]}
    sources = [{"repoURL": URL, "path": "chart", "helm": helm}, {"repoURL": URL, "path": "k", "kustomize": options}]
    spec = {"sources": sources, "destination": {"name": "a"}, "syncPolicy": {"syncOptions": ["a"]}}
    generators = [{"matrix": {"generators": [FOLDERS, ENVIRONMENTS]}}, {"clusters": {}}]
    of_set = {"generators": generators, "template": {"metadata": {"name": "{{env}}"}, "spec": spec}}
    files = CHART | APPS | {"k/kustomization.yaml": "resources: []"}
    for kind, whole in (("Application", spec), ("ApplicationSet", of_set)):
        assert {type(run(each, files, kind)) for each in spoiled(whole)} == {list}
    assert run(spec_for(path=1), files) == []
