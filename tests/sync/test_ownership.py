"""Two apps with one object, and what an AppProject refuses."""

import pytest

from tests.render.test_discovery import flux
from tests.render.test_entry_points import URL, argo_set
from tests.support import require
from tests.support.engine import check_files
from tests.support.gate import ORDERS, START, errors

LOCAL = "https://kubernetes.default.svc"


@pytest.fixture(autouse=True)
def _renderers():
    require("kustomize")


def application(name, path=None, project="default", url=URL, cluster=None, namespace="shop"):
    destination = {"namespace": namespace} | ({"name": cluster} if cluster else {"server": LOCAL})
    source = {"repoURL": url, "path": path or name, "directory": {"recurse": True}}
    spec = {"project": project, "destination": destination, "source": source}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name}, "spec": spec}


def settings(colour="red", **metadata):
    metadata = {"name": "settings", "namespace": "shop", **metadata}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"colour": colour}}


def found(files, rule, **options):
    return [finding for finding in check_files(files, remotes=(URL,), **options).findings if finding.rule == rule]


def conflicts(files, **options):
    return [(finding.severity, finding.file) for finding in found(files, "sync.conflict", **options) if finding.new]


def severities(findings):
    return [severity for severity, *_ in findings]


RIVALS = {"a/map.yaml": settings(), "b/map.yaml": settings("blue")}
APPS = {"argo/a.yaml": application("a"), "argo/b.yaml": application("b")}


@pytest.mark.parametrize("apps", [APPS, {f"clusters/one/{name}.yaml": flux(name, name) for name in "ab"}])
def test_a_conflict_is_reported_at_the_copy_that_the_commit_brings(apps):
    for name in "ab":
        base = apps | RIVALS | {f"{name}/map.yaml": settings(name="other")}
        assert conflicts(apps | RIVALS, base=base) == [("error", f"{name}/map.yaml")]
    assert conflicts(apps | RIVALS, base=apps | RIVALS) == []


def test_two_apps_that_agree_only_warn():
    same = {"b/map.yaml": settings(labels={"app.kubernetes.io/instance": "b"})}
    assert severities(conflicts(APPS | RIVALS | same)) == ["warning"]
    assert severities(conflicts(APPS | RIVALS, base=APPS | RIVALS | same)) == ["error"]


NO_CONFLICT = {
    "two destinations": APPS | {"argo/b.yaml": application("b", cluster="east")},
    "two namespaces": APPS | {"b/map.yaml": settings("blue", namespace="mail")},
    "a hook": APPS | {"b/map.yaml": settings("blue", annotations={"argocd.argoproj.io/hook": "PreSync"})},
    "two Flux clusters": {f"clusters/{name}/apps.yaml": flux(name, name) for name in "ab"},
    "an Argo CD in each cluster": {f"argo/{name}.yaml": application("web", name) for name in "ab"},
    "two overlays": {f"{name}/kustomization.yaml": "resources: [map.yaml]" for name in "ab"},
    "an app that is commented out": APPS | {"argo/kustomization.yaml": "resources:\n- a.yaml\n# - b.yaml\n"},
}


@pytest.mark.parametrize("files", NO_CONFLICT.values(), ids=NO_CONFLICT)
def test_no_conflict(files):
    assert conflicts(RIVALS | files) == []


def test_entry_points_that_may_be_for_two_clusters_only_warn():
    apart = RIVALS | {f"envs/{name}/app.yaml": application(name) for name in "ab"}
    assert severities(conflicts(apart)) == ["warning"]
    assert severities(conflicts(apart | {"root.yaml": application("root", "envs")})) == ["error"]


def test_a_cluster_scoped_object_is_one_whatever_the_destinations_namespace():
    files = APPS | {"argo/b.yaml": application("b", namespace="mail")}
    files |= {f"{name}/ns.yaml": NAMESPACE | {"metadata": {"name": "x", "labels": {"a": name}}} for name in "ab"}
    assert severities(conflicts(files)) == ["error"]


def test_a_set_that_repeats_a_name():
    generator = {"list": {"elements": [{"path": "a"}, {"path": "b"}]}}
    (finding,) = found(RIVALS | {"set.yaml": argo_set("redis", "{{path}}", generator)}, "sync.conflict")
    assert (finding.fails, finding.file, finding.name) == (True, "set.yaml", "redis")


def project(**spec):
    spec = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}], **spec}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": {"name": "team"}, "spec": spec}


def forbidden(spec, objects=(), more=None, **app):
    files = {"projects/team.yaml": project(**spec), "argo/web.yaml": application("web", project="team", **app)}
    files |= {f"web/{index}.yaml": value for index, value in enumerate([settings(), *objects])}
    return [
        (finding.severity, finding.kind, finding.field) for finding in found(files | (more or {}), "sync.forbidden")
    ]


@pytest.mark.parametrize(
    ("patterns", "url", "is_allowed"),
    [
        ([URL.upper() + ".git"], URL, True),
        (["https://git.example.com/team/*"], URL, True),
        (["https://git.example.com/*"], URL, False),
        (["https://git.example.com/**"], URL, True),
        (["*", "!https://git.example.com/team/*"], URL, False),
        (["!https://git.example.com/other/*"], URL, True),
        (["ssh://git@git.example.com/team/fleet"], "git@git.example.com:team/fleet.git", True),
        ([URL], "git@git.example.com:team/fleet.git", False),
    ],
)
def test_sources(patterns, url, is_allowed):
    wanted = [] if is_allowed else [("error", "Application", "spec.source.repoURL")]
    assert forbidden({"sourceRepos": patterns}, url=url) == wanted


@pytest.mark.parametrize(
    ("rules", "destination", "is_allowed"),
    [
        ([{"server": LOCAL, "namespace": "sh*"}], {}, True),
        ([{"server": LOCAL, "namespace": "mail"}], {}, False),
        ([{"server": "https://east.example.com", "namespace": "*"}], {}, False),
        ([{"server": LOCAL, "namespace": "*"}], {"cluster": "in-cluster"}, True),
        ([{"server": "https://east.example.com", "namespace": "*"}], {"cluster": "east"}, True),
        ([{"name": "west", "namespace": "*"}], {"cluster": "east"}, False),
        ([{"server": "*", "namespace": "*"}, {"server": "*", "namespace": "!shop"}], {}, False),
        ([{"server": "*", "namespace": "shop"}], {"namespace": ""}, False),
    ],
)
def test_destinations(rules, destination, is_allowed):
    wanted = [] if is_allowed else [("error", "Application", "spec.destination")]
    assert forbidden({"destinations": rules}, **destination) == wanted


NAMESPACE = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}
UNKNOWN = {"apiVersion": "other.example.com/v1", "kind": "Thing", "metadata": {"name": "a"}}
ALL = [{"group": "*", "kind": "*"}]


@pytest.mark.parametrize(
    ("spec", "value", "refused"),
    [
        ({}, NAMESPACE, "Namespace"),
        ({"clusterResourceWhitelist": [{"group": "", "kind": "Namespace"}]}, NAMESPACE, None),
        ({"clusterResourceWhitelist": [{"group": "", "kind": "Namespace", "name": "team-*"}]}, NAMESPACE, "Namespace"),
        ({"clusterResourceWhitelist": ALL, "clusterResourceBlacklist": ALL}, NAMESPACE, "Namespace"),
        ({"namespaceResourceBlacklist": [{"group": "", "kind": "ConfigMap"}]}, settings(name="b"), "ConfigMap"),
        ({}, UNKNOWN, None),
        ({"namespaceResourceWhitelist": [{"group": "", "kind": "*"}]}, UNKNOWN, "Thing"),
    ],
)
def test_kinds(spec, value, refused):
    assert forbidden(spec, [value]) == ([("error", refused, "kind")] if refused else [])


def test_objects_in_another_namespace_are_one_finding():
    spec = {"destinations": [{"server": "*", "namespace": "shop"}]}
    strays = [settings(name=name, namespace="shpo") for name in "ab"]
    assert forbidden(spec, strays) == [("error", "ConfigMap", "metadata.namespace")]


SCOPED = settings(labels={"argocd.argoproj.io/secret-type": "repository"}) | {"kind": "Secret", "data": {}}


@pytest.mark.parametrize(
    "value",
    [
        settings(name="argocd-cm") | {"data": {"globalProjects": "- projectName: all"}},
        SCOPED | {"stringData": {"project": "team"}},
    ],
)
def test_what_may_widen_a_project_makes_it_a_warning(value):
    assert severities(forbidden({"sourceRepos": ["other"]}, more={"argo/more.yaml": value})) == ["warning"]


def test_narrowing_a_project_fails_for_the_apps_that_it_stops():
    files = {"argo/web.yaml": application("web", project="team"), "web/map.yaml": settings()}
    wide, narrow = (files | {"argo/team.yaml": project(sourceRepos=[pattern])} for pattern in ("*", "other"))
    assert [finding.fails for finding in found(narrow, "sync.forbidden", base=wide)] == [True]
    assert [finding.fails for finding in found(narrow, "sync.forbidden", base=narrow)] == [False]


def test_the_gate_blocks_the_application_that_takes_anothers_object(gate):
    old = gate.push(START | gate.define("operator", "orders", "reviews"))
    new = gate.push({"reviews/copy.yaml": ORDERS.replace("orders-tls", "other-tls")})
    assert errors(gate.sync("reviews", new, old)) == [("sync.conflict", "reviews/copy.yaml")]
    assert gate.sync("operator", new, old)["decision"] == "allow"


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [({"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}, []), ({"helm.sh/hook": "pre-install"}, ["error"])],
)
def test_only_the_annotations_of_its_own_controller_take_an_object_out_of_a_conflict(annotations, expected):
    apps = {f"clusters/one/{name}.yaml": flux(name, name) for name in "ab"}
    assert severities(conflicts(apps | RIVALS | {"b/map.yaml": settings("blue", annotations=annotations)})) == expected
