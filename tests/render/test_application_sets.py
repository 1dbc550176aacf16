import pytest

from crdgate.render.argo.templates import NotEvaluated, Parameters
from tests.render.test_argo import APPS, CHART, ENVIRONMENTS, FOLDERS, URL, names, queue, run, spec_for
from tests.support.programs import require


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
    assert ".evn" in finding.message


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('{{ .gone | default "x" | upper }}', "X"),
        ('a {{- printf "%s-%v" (index .m "k-1") .n -}} b', "av-3b"),
        ('{{ dig "m" "z" "none" . }}{{ "{{ kept }}" }}{{`}}`}}', "none{{ kept }}}}"),
        ('{{ .m | toJson | replace "k" "j" }}', '{"j-1":"v"}'),
    ],
)
def test_simple_go_templates_are_worked_out(text, wanted):
    assert Parameters({"m": {"k-1": "v"}, "n": 3}, go=True).fill(text) == wanted


@pytest.mark.parametrize(
    "text", ["{{ if .n }}a{{ end }}", "{{ .gone }}", "{{ .n", "{{ }}", "{{ lower .n }}", "{{ ( }}"]
)
def test_other_go_templates_are_not_guessed(text):
    with pytest.raises(NotEvaluated):
        Parameters({"n": 3}, go=True).fill(text)


def test_a_chart_whose_values_depend_on_the_cluster_only_warns_for_want_of_them():
    require("helm")
    helm = {"parameters": [{"name": "host", "value": "{{name}}.example.com"}]}
    template = {"metadata": {"name": "{{name}}"}, "spec": spec_for(path="chart", helm=helm)}
    files = CHART | {"chart/templates/a.yaml": '{{ required "give a host" .Values.host }}'}
    _, chart = run({"generators": [{"clusters": {}}], "template": template}, files, "ApplicationSet")
    assert ([finding.rule for finding in chart.findings], chart.partial) == (["coverage.unresolved"], True)
