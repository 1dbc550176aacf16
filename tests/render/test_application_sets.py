import base64
import json

import pytest
import yaml

from crdgate.config import ArgoCluster, ArgoSettings
from crdgate.core.kube_version import KubeVersion
from crdgate.core.limits import Limits
from crdgate.render.argo import follow
from crdgate.render.model import Context, ObjectIndex, by_kind
from crdgate.source.downloads import Downloads
from crdgate.source.inputs import Input, Reader
from crdgate.source.trees import MemoryTree
from tests.render.test_argo import APPS, CHART, ENVIRONMENTS, FOLDERS, URL, names, queue, run, spec_for
from tests.support.engine import check_files
from tests.support.programs import require


@pytest.fixture(autouse=True)
def _helm():
    require("helm")


def generate(generator, name, files=None, path="q", **more):
    template = {"metadata": {"name": name}, "spec": spec_for(path=path)}
    return run({"generators": [generator], "template": template, **more}, files or {}, "ApplicationSet")


def test_a_list_gives_applications_at_the_templates_lines():
    (rendered,) = generate(ENVIRONMENTS, "{{ env }}-{{other}}")
    assert names(rendered) == ["dev-{{other}}", "prod-{{other}}"]
    application = rendered.manifests[0]
    at = application.origin.locate(("spec", "source", "path"))
    assert (application.kind, application.namespace) == ("Application", "argocd")
    assert at.frame.lines[at.line - at.frame.first_line].strip() == "path: q"


@pytest.mark.parametrize(
    ("name", "go"),
    [
        ("{{path[0]}}-{{path.basenameNormalized}}-{{env}}", False),
        ("{{index .path.segments 0}}-{{.path.basename | normalize}}-{{.env}}", True),
    ],
)
def test_a_matrix_joins_folders_and_a_list(name, go):
    (rendered,) = generate({"matrix": {"generators": [FOLDERS, ENVIRONMENTS]}}, name, APPS, goTemplate=go)
    assert names(rendered) == ["apps-a-b-dev", "apps-a-b-prod", "apps-c-dev", "apps-c-prod"]


def test_files_give_parameters_to_a_second_generator_and_its_selector():
    files = {"dev/x/c.json": '[{"app": {"id": "a"}}, {"app": {"id": "b"}}]', "prod/y/c.json": "app: {id: c}"}
    git = {
        "git": {"repoURL": URL, "files": [{"path": "{{env}}/**/c.json"}], "values": {"at": "{{path.basename}}"}},
        "selector": {"matchExpressions": [{"key": "app.id", "operator": "NotIn", "values": ["b"]}]},
    }
    (rendered,) = generate({"matrix": {"generators": [ENVIRONMENTS, git]}}, "{{app.id}}-{{values.at}}", files)
    assert names(rendered) == ["a-x", "c-y"]


def test_a_literal_path_is_rendered_though_the_clusters_are_unknown():
    own, source = generate({"clusters": {}}, "{{name}}", {"q/a.yaml": queue("a")})
    assert (names(own), names(source), source.inputs) == ([], ["a"], {"q/a.yaml"})
    assert "clusters generator" in own.skips[0].reason
    assert len(generate({"clusters": {}}, "x", path="q/{{name}}")) == 1


def test_folders_are_rendered_though_the_other_half_of_a_matrix_is_unknown():
    matrix = {"matrix": {"generators": [{"clusters": {}}, FOLDERS]}}
    _, *sources = generate(matrix, "{{.name}}", APPS, path="{{.path.path}}/deep", goTemplate=True)
    assert [source.inputs for source in sources] == [{"apps/A_b/deep/q.yaml"}, {"apps/c/deep/q.yaml"}]


def test_a_missing_parameter_fails_where_argo_cd_is_told_to():
    (rendered,) = generate(ENVIRONMENTS, "{{.evn}}", goTemplate=True, goTemplateOptions=["missingkey=error"])
    (finding,) = rendered.findings
    assert finding.rule == "render.failed"
    assert 'no entry for key "evn"' in finding.message


def test_a_chart_whose_values_depend_on_the_cluster_only_warns_for_want_of_them():
    helm = {"parameters": [{"name": "host", "value": "{{name}}.example.com"}]}
    template = {"metadata": {"name": "{{name}}"}, "spec": spec_for(path="chart", helm=helm)}
    files = CHART | {"chart/templates/a.yaml": '{{ required "give a host" .Values.host }}'}
    _, chart = run({"generators": [{"clusters": {}}], "template": template}, files, "ApplicationSet")
    assert ([finding.rule for finding in chart.findings], chart.partial) == (["coverage.unresolved"], True)


def application_set(generators, name, source=None, **more):
    template = {"metadata": {"name": name}, "spec": {"project": "default", **spec_for(**source or {"path": "q"})}}
    head = {"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet"}
    spec = {"generators": generators, "template": template, **more}
    return yaml.safe_dump(head | {"metadata": {"name": "all", "namespace": "argocd"}, "spec": spec}, sort_keys=False)


def expand(generator, name, files=None, clusters=None, **more):
    """Every Rendered of a set, which can look up the objects of `objects.yaml`."""
    files = {"objects.yaml": "", "set.yaml": application_set([generator], name, **more)} | (files or {})
    repository = Input(MemoryTree({path: text.encode() for path, text in files.items()}))
    argocd = ArgoSettings(clusters=clusters or {})
    context = Context(repository, Reader(Limits()), KubeVersion(), Downloads(fetch=False), (URL,), argocd=argocd)
    (manifest,), objects = (context.reader.read(repository, path)[0] for path in ("set.yaml", "objects.yaml"))
    return follow(manifest, context, ObjectIndex(lambda: by_kind(objects)))


def line_of(finding):
    return finding.frame.lines[finding.line - finding.frame.first_line].strip()


def listed(*elements):
    return {"list": {"elements": list(elements)}}


def cluster_secret(name, server, annotations=None, **labels):
    metadata = {"name": name.lower(), "namespace": "argocd", "annotations": annotations or {}}
    metadata["labels"] = {"argocd.argoproj.io/secret-type": "cluster", **labels}
    data = {"name": name, "server": server, "config": '{"bearerToken": "hunter2-hunter2"}'}
    encoded = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
    return f"---\n{json.dumps({'apiVersion': 'v1', 'kind': 'Secret', 'metadata': metadata, 'data': encoded})}\n"


SECRETS = {"objects.yaml": cluster_secret("East", "https://east.example.com", tier="prod")}
WEST = {"west": ArgoCluster("https://west.example.com", "shop", {"tier": "test"}, {"zone": "b"})}


@pytest.mark.parametrize(
    ("selector", "wanted"),
    [
        ({}, ["east", "west", "in-cluster"]),
        ({"matchLabels": {"tier": "prod"}}, ["east"]),
        ({"matchLabels": {"argocd.argoproj.io/secret-type": "cluster"}}, ["east", "west"]),
        ({"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["prod"]}]}, ["west"]),
        ({"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}, []),
    ],
)
def test_clusters_come_from_secrets_and_settings_and_the_local_one_has_no_labels(selector, wanted):
    (own,) = expand({"clusters": {"selector": selector}}, "{{nameNormalized}}", SECRETS, WEST)
    assert (names(own), [skip.code for skip in own.skips]) == (wanted, [] if wanted else ["not-applied"])


def test_a_secret_for_the_local_cluster_takes_its_place():
    files = {"objects.yaml": cluster_secret("home", "https://kubernetes.default.svc")}
    assert names(expand({"clusters": {}}, "{{name}}", files)[0]) == ["home"]


def test_clusters_give_values_and_a_flat_list():
    options = {
        "selector": {"matchLabels": {"tier": "test"}},
        "values": {"at": "{{.metadata.annotations.zone | upper}}"},
    }
    name = "{{range .clusters}}{{.project}}-{{.values.at}}{{index .metadata.labels `none`}}{{end}}"
    (own,) = expand({"clusters": options | {"flatList": True}}, name, SECRETS, WEST, goTemplate=True)
    assert names(own) == ["shop-B"]


@pytest.mark.parametrize(
    "hidden",
    [
        "{apiVersion: v1, kind: Secret, metadata: LABELS, stringData: {name: a, server: 'ENC[b]'}, sops: {mac: a}}",
        "{apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, spec: {template: {metadata: LABELS}}}",
    ],
)
def test_an_encrypted_cluster_is_a_gap_until_the_settings_name_it(hidden):
    files = {
        "objects.yaml": hidden.replace("LABELS", "{labels: {argocd.argoproj.io/secret-type: cluster, tier: test}}")
    }
    generator = {"clusters": {"selector": {"matchLabels": {"tier": "test"}}}}
    unknown, known = (expand(generator, "{{name}}", files, clusters)[0] for clusters in ({}, WEST))
    assert (names(unknown), [skip.code for skip in unknown.skips]) == ([], ["unsupported"])
    assert (names(known), known.skips) == (["west"], [])


def test_a_template_cannot_print_a_clusters_credentials():
    copy = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2-hunter2"}
    files = {"objects.yaml": cluster_secret("east", "https://me:hunter2@east.example.com", copy)}
    (own,) = expand({"clusters": {}}, "{{ toJson . }}", files, goTemplate=True)
    assert "east.example.com" in names(own)[0]
    assert "hunter2" not in names(own)[0]


def test_a_fault_shows_in_the_cluster_whose_values_have_it():
    claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: {{ .Release.Name }}\n  namespace: shop\n"
    claim += "spec: {{ toJson .Values }}"
    size = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}"
    source = {"path": "chart", "helm": {"valueFiles": ["{{metadata.labels.tier}}.yaml"]}}
    generator = {"clusters": {"selector": {"matchExpressions": [{"key": "tier", "operator": "Exists"}]}}}
    files = {
        ".crdgate.yaml": "argocd: {clusters: {west: {server: 'https://west.example.com', labels: {tier: test}}}}",
        "set.yaml": application_set([generator], "disk-{{nameNormalized}}", source),
        "chart/Chart.yaml": CHART["chart/Chart.yaml"],
        "chart/templates/claim.yaml": claim,
        "chart/prod.yaml": size % "5Gi",
        "chart/test.yaml": size % "5GB",
    }
    (finding,) = (finding for finding in check_files(files | SECRETS).findings if finding.fails)
    assert (finding.entry, "5GB" in finding.message) == ("Application argocd/disk-west", True)


@pytest.mark.parametrize(("go", "dot"), [(False, ""), (True, ".")])
def test_a_merge_overrides_by_key_and_may_be_nested_in_a_matrix(go, dot):
    base = {"clusters": {"values": {"size": "s", "kind": "k"}}}
    other = listed({"name": "west", "values": {"size": "l"}}, {"name": "nowhere"})
    merge = {"merge": {"mergeKeys": ["name"], "generators": [base, other]}}
    generator = {"matrix": {"generators": [merge, ENVIRONMENTS]}, "selector": {"matchLabels": {"env": "dev"}}}
    name = "{{.name}}-{{.values.size}}{{.values.kind}}-{{.env}}".replace("{{.", "{{" + dot)
    assert names(expand(generator, name, clusters=WEST, goTemplate=go)[0]) == ["west-lk-dev", "in-cluster-sk-dev"]


def test_elements_yaml_and_values_take_the_first_generators_parameters():
    first = listed({"env": "dev", "apps": [{"app": "a"}, {"app": "b"}]})
    matrix = {"matrix": {"generators": [first, {"list": {"elements": [], "elementsYaml": "{{ .apps | toJson }}"}}]}}
    assert names(expand(matrix, "{{.env}}-{{.app}}", goTemplate=True)[0]) == ["dev-a", "dev-b"]
    clusters = {"clusters": {"values": {"outer": "{{ upper .env }}", "own": "{{ upper .name }}"}}}
    matrix = {"matrix": {"generators": [first, clusters]}}
    (own,) = expand(matrix, "{{.values.outer}}-{{.values.own}}", clusters=WEST, goTemplate=True)
    assert names(own) == ["DEV-WEST", "DEV-IN-CLUSTER"]


def test_a_generators_template_and_the_patch_apply_and_are_traced():
    generator = {"list": ENVIRONMENTS["list"] | {"template": {"metadata": {}, "spec": {"source": {"path": "other"}}}}}
    patch = """
metadata: {finalizers: [example.com/mine]}
spec:
  project: stolen
  {{- if eq .env "prod" }}
  destination: {namespace: null, name: prod}
  {{- end }}
"""
    (own,) = expand(generator, "{{.env}}", goTemplate=True, templatePatch=patch)
    dev, prod = (manifest.value for manifest in own.manifests)
    assert dev["metadata"]["finalizers"] == ["example.com/mine", "resources-finalizer.argocd.argoproj.io"]
    assert (dev["spec"]["project"], dev["spec"]["source"]["path"]) == ("default", "other")
    assert prod["spec"]["destination"] == {"server": "https://kubernetes.default.svc", "name": "prod"}
    origin = own.manifests[1].origin
    assert line_of(origin.locate(("spec", "source", "path"))) == "path: other"
    assert line_of(origin.locate(("spec", "destination", "name"))).startswith("templatePatch")


def test_a_set_that_preserves_resources_adds_no_finalizer():
    (own,) = expand(ENVIRONMENTS, "{{env}}", syncPolicy={"preserveResourcesOnDeletion": True})
    assert own.manifests[0].value["metadata"] == {"name": "dev", "namespace": "argocd"}


NEW_GLOBBING = """{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cmd-params-cm},
    data: {applicationsetcontroller.enable.new.git.file.globbing: "true"}}"""


@pytest.mark.parametrize(
    ("pattern", "settings", "wanted"),
    [
        ("./envs/*/c.json", "", ["a", "b"]),
        ("envs/a/", "", ["a", "b"]),
        ("envs/**/c.json", "", ["a", "b"]),
        ("./envs/*/c.json", NEW_GLOBBING, ["a"]),
        ("envs/**/c.json", NEW_GLOBBING, ["a", "b", "envs"]),
    ],
)
def test_file_patterns_follow_the_globbing_that_argo_cd_uses(pattern, settings, wanted):
    files = {"envs/c.json": "{}", "envs/a/c.json": "", "envs/a/b/c.json": "{}", "objects.yaml": settings}
    (own,) = expand({"git": {"repoURL": URL, "files": [{"path": pattern}]}}, "{{path.basename}}", files)
    assert (sorted(names(own)), "envs/a/c.json" in own.may_read) == (wanted, True)


def test_a_files_numbers_are_printed_as_go_prints_them():
    files = {"c.json": '{"a": 123456789012, "b": 999999, "c": 0.5, "d": true, "e": 100}'}
    git = {"git": {"repoURL": URL, "files": [{"path": "c.json"}]}}
    (tags,), (go,) = (
        expand(git, " ".join(f"{{{{{dot}{key}}}}}" for key in "abcde"), files, goTemplate=bool(dot))
        for dot in ("", ".")
    )
    assert names(tags) == names(go) == ["1.23456789012e+11 999999 0.5 true 100"]


@pytest.mark.parametrize("content", ['"text"', "[1]", "{"])
def test_a_file_that_holds_no_object_fails(content):
    (own,) = expand({"git": {"repoURL": URL, "files": [{"path": "*.json"}]}}, "a", {"c.json": content})
    assert [(finding.rule, finding.file) for finding in own.findings] == [("render.failed", "c.json")]


def matrix_of(*generators):
    return {"matrix": {"generators": list(generators)}}


@pytest.mark.parametrize(
    ("generator", "more", "cause", "line"),
    [
        (listed({"env": 3}), {}, "env in a list's element must be text", "- env: 3"),
        (listed({"values": {"a": True}}), {}, "values.a in", "a: true"),
        (listed({"values": "a"}), {}, "must be a mapping", "- values: a"),
        ({"list": {"elementsYaml": "a: 1"}}, {}, "not a list of mappings", "elementsYaml: 'a: 1'"),
        (matrix_of(listed({"env": "a"}), listed({"env": "b"})), {}, "different values for env", "- list:"),
        (matrix_of(ENVIRONMENTS), {}, "exactly two", "generators:"),
        (matrix_of(ENVIRONMENTS, {}), {}, "exactly one generator", "- {}"),
        (matrix_of(matrix_of(matrix_of(), {}), {}), {}, "nested only once", "- matrix:"),
        ({"merge": {"mergeKeys": ["a"], "generators": [ENVIRONMENTS, listed()]}}, {}, "twice", "- list:"),
        ({"merge": {"generators": [ENVIRONMENTS, listed()]}}, {}, "mergeKeys", "- merge:"),
        ({"git": {"repoURL": URL}}, {}, "`directories` or `files`", "- git:"),
        (listed() | {"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, {}, "needs", "selector:"),
        (listed({"env": ""}), {}, "has no name", "name: '{{env}}'"),
        (ENVIRONMENTS, {"templatePatch": "- a"}, "must be mappings", "templatePatch: '- a'"),
        (ENVIRONMENTS, {"goTemplate": True}, 'function "env" not defined', "name: '{{env}}'"),
        ({"clusters": {}}, {"goTemplate": True}, 'function "env" not defined', "name: '{{env}}'"),
        (ENVIRONMENTS, {"goTemplate": True, "goTemplateOptions": ["strict"]}, "no option strict", "- strict"),
    ],
)
def test_what_stops_argo_cd_is_an_error_at_its_line(generator, more, cause, line):
    (own,) = expand(generator, "{{env}}", {"q/a.yaml": "", "other/a.yaml": ""}, **more)
    (finding,) = own.findings
    assert (finding.rule, line_of(finding), own.manifests) == ("render.failed", line, [])
    assert cause in finding.message
    assert own.may_read == {"q/a.yaml"}


def test_a_source_in_an_unknown_repository_tells_what_it_may_read_and_claims_nothing():
    files = dict.fromkeys(["envs/a/q/a.yaml", "envs/a/other.yaml", "values/east.yaml", "elsewhere/a.yaml"], "")
    source = {
        "repoURL": "{{url}}",
        "path": "envs/{{name}}/q",
        "helm": {"valueFiles": ["../../../values/{{name}}.yaml"]},
    }
    (own,) = expand({"clusters": {}}, "{{name}}", files, source=source)
    assert (own.may_read, own.inputs) == ({"envs/a/q/a.yaml", "values/east.yaml"}, set())


def test_a_known_chart_is_rendered_without_the_values_of_an_unknown_repository():
    helm = {"valueFiles": ["$values/a.yaml"], "releaseName": "{{.values.chart | upper | lower}}"}
    sources = [{"repoURL": "{{.url}}", "ref": "values"}, {"repoURL": URL, "path": "{{.values.chart}}", "helm": helm}]
    generators = [{"clusters": {"values": {"chart": "chart"}}}, {"clusters": {}}]
    spec = {"generators": [{"merge": {"mergeKeys": ["server"], "generators": generators}}], "goTemplate": True}
    spec |= {"template": {"metadata": {"name": "{{.name}}"}, "spec": {"sources": sources}}}
    own, chart = run(spec, CHART | {"a.yaml": "a: 1"}, "ApplicationSet")
    assert (names(chart), chart.partial, "a.yaml" in own.may_read) == (["chart"], True, True)


@pytest.mark.parametrize("dot", ["", "."])
def test_values_that_name_an_unknown_cluster_are_unknown_too(dot):
    git = {"git": FOLDERS["git"] | {"values": {"folder": "{{" + dot + "name}}"}}}
    options = {"goTemplate": bool(dot), "goTemplateOptions": ["missingkey=error"]}
    source = {"path": "apps/c/{{" + dot + "values.folder}}"}
    (own,) = expand(matrix_of({"clusters": {}}, git), "a", APPS, source=source, **options)
    assert (own.findings, own.may_read) == ([], {"apps/c/deep/q.yaml"})


def test_a_matrix_stops_at_the_limit():
    many = listed(*({"a": str(number)} for number in range(50)))
    other = listed(*({"b": str(number)} for number in range(50)))
    own = expand(matrix_of(many, other), "{{a}}-{{b}}")[0]
    assert (len(own.manifests), "more than 2,000" in own.skips[0].reason) == (2000, True)


def test_only_a_template_with_logic_needs_helm(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    (plain,), (logic,) = (expand(ENVIRONMENTS, name, goTemplate=True) for name in ("{{ .env }}", "{{ upper .env }}"))
    assert (names(plain), [finding.rule for finding in logic.findings]) == (["dev", "prod"], ["render.unavailable"])
