"""What Flux leaves out of a source, and how it reads the top kustomization."""

import pytest

from tests.render.test_flux import (
    CHART,
    OURS,
    SOURCES,
    URL,
    document,
    kustomization,
    pytestmark,  # noqa: F401
    queue,
    release,
    render,
    rules,
    the_queue,
)

FAILS = [("render.failed", "error")]
LOGO = {"apps/kustomization.yaml": "configMapGenerator: [{name: logo, files: [logo.png]}]", "apps/logo.png": "x"}


def source(*fields):
    return document(
        "GitRepository", "flux-system", "spec:", *(f"  {f}" for f in (f"url: {URL}", *fields)), api_version=SOURCES
    )


def names(rendered):
    return sorted(manifest.name for manifest in rendered.manifests)


@pytest.mark.parametrize(
    ("field", "files", "cause"),
    [
        ("", {".sourceignore": "\ufeffbase/\r\n"}, "`base/` in .sourceignore matches it"),
        ("", {"base/.sourceignore": "/q.yaml"}, "`/q.yaml` in base/.sourceignore matches it"),
        ('ignore: "/*\\n!/apps"', {}, "`/*` in its spec.ignore matches it"),
        ("sparseCheckout: [./apps]", {}, "it is not in the sparseCheckout"),
    ],
)
def test_a_build_fails_on_a_file_that_is_left_out(field, files, cause):
    files |= {"apps/kustomization.yaml": "resources: [../base]", "base/kustomization.yaml": "resources: [q.yaml]"}
    rendered = render(kustomization() + source(field), files | {"base/q.yaml": queue()})
    assert rules(rendered) == FAILS
    assert f"is left out of its Flux source: {cause}" in rendered.findings[0].message
    assert "base/q.yaml" in rendered.inputs


def test_the_last_pattern_wins_even_below_an_ignored_folder():
    cluster = kustomization(path="./apps/one") + source('ignore: "/*\\n!/apps/one/"')
    assert names(render(cluster, {"apps/one/q.yaml": queue(), "apps/one/.sourceignore": "q.yaml"})) == ["orders"]
    assert rules(render(cluster.replace("./apps/one", "./apps/two"), {"apps/two/q.yaml": queue()})) == FAILS


def test_the_default_list_holds_until_there_is_a_pattern_of_one_s_own():
    assert "`*.png` in Flux's default ignore list" in render(kustomization(), LOGO).findings[0].message
    assert rules(render(kustomization(), LOGO | {"docs/.sourceignore": "# nothing"})) == FAILS
    assert rules(render(kustomization(), LOGO | {"docs/.sourceignore": "*.md"})) == []
    assert rules(render(kustomization() + source("ignore: docs"), LOGO)) == []
    assert rules(render(kustomization(), {"apps/q.yaml": queue(), "apps/.sops.yaml": "creation_rules: []"})) == []


@pytest.mark.parametrize(("resource", "target"), [("link.yaml", "../base/q.yaml"), ("link", "../base")])
def test_a_git_source_has_no_symlinks(resource, target):
    files = {"base/kustomization.yaml": "resources: [q.yaml]", "base/q.yaml": queue()}
    symlinks = {f"apps/{resource}": target}
    assert names(render(kustomization(), files, symlinks=symlinks)) == []
    listed = render(kustomization(), files | {"apps/kustomization.yaml": f"resources: [{resource}]"}, symlinks=symlinks)
    assert "it is a symlink" in listed.findings[0].message


def test_an_include_brings_only_what_its_own_source_keeps():
    other = document("GitRepository", "other", f"spec: {{url: {URL}, ignore: b.yaml}}", api_version=SOURCES)
    include = source("include: [{repository: {name: other}, fromPath: lib, toPath: apps/lib}]")
    files = {f"{path}.yaml": queue(path[-1]) for path in ("apps/a", "lib/b", "lib/c")}
    assert names(render(kustomization() + include + other, files)) == ["a", "c"]


def test_a_chart_from_git_lacks_what_is_left_out():
    files = CHART | {"chart/templates/draft.yaml": "{{ broken", "chart/.sourceignore": "draft.yaml\ncrds"}
    rendered = render(release(), files)
    assert (names(rendered), rendered.findings, rendered.foreign) == (["orders"], [], False)
    assert rendered.inputs == set(files)


def test_values_files_replace_the_chart_s_own():
    cluster = release(chart=f"chart: {{spec: {{chart: chart, sourceRef: {OURS}, valuesFiles: [more.yaml]}}}}")
    assert the_queue(render(cluster, CHART | {"more.yaml": "spec: {b: file}"})).value["spec"] == {"b": "file"}


def test_unknown_keys_are_dropped_from_the_top_kustomization_alone():
    top = "name: apps\nresources: [q.yaml]\nlabels: [{pairs: {tier: 1}, everywhere: true}]"
    rendered = render(kustomization(), {"apps/kustomization.yaml": top, "apps/q.yaml": queue()})
    assert the_queue(rendered).value["metadata"]["labels"] == {"tier": "1"}
    assert [(finding.severity, finding.line) for finding in rendered.findings] == [("warning", 1), ("warning", 3)]
    files = {"apps/kustomization.yaml": "resources: [b]", "apps/b/kustomization.yaml": top, "apps/b/q.yaml": queue()}
    assert rules(render(kustomization(), files)) == FAILS


@pytest.mark.parametrize("content", ["", "# nothing yet", "{}"])
def test_an_empty_top_kustomization_deploys_nothing(content):
    rendered = render(kustomization(), {"apps/kustomization.yaml": content, "apps/q.yaml": queue()})
    assert (rendered.manifests, rendered.findings, rendered.skips) == ([], [], [])


def test_an_image_keeps_the_fields_that_flux_does_not_set():
    files = {
        "apps/kustomization.yaml": "{resources: [q.yaml], images: [{name: web, newTag: 1.25}]}",
        "apps/q.yaml": queue(spec="{containers: [{image: web}]}"),
    }
    rendered = render(kustomization("images: [{name: web, newName: mirror/web}]"), files)
    assert the_queue(rendered).value["spec"] == {"containers": [{"image": "mirror/web:1.25"}]}


def test_a_remote_component_is_refused():
    rendered = render(kustomization("components: ['https://127.0.0.1/org/lib//c']"), {"apps/q.yaml": queue()})
    assert (rules(rendered), rendered.sources) == (FAILS, ())
