"""A CRD counts once its controller applies it, and a change that none applies is said to have no effect."""

import pytest

from crdgate.core.cache import MemoryCache
from tests.support import require
from tests.support.engine import TEXT, check_files, crd, struct
from tests.support.flux_apps import application, chart, config_map, kustomization, queue, release, yaml_files

OLD, NEW = crd(struct(zone=TEXT)), crd(struct(area=TEXT))
REPLACE = {"crds": "CreateReplace"}
LEFT_BEHIND, PRUNED = [("sync.no-effect", "warning")], [("upgrade.field-pruned", "error")]


@pytest.fixture(autouse=True)
def _programs():
    require("helm")
    require("kustomize")


def cluster(definition, spec=None, at="crds/queue.yaml", apps=None, **policies):
    return {
        "clusters/live/apps.yaml": [kustomization("infra", **(apps or {})), kustomization("apps", "infra")],
        "infra/operator.yaml": release(**policies),
        "infra/settings.yaml": config_map(),
        "apps/queue.yaml": queue(**(spec or {"zone": "a"})),
        **chart({at: definition} if definition else {}),
    }


def check(files, base=None, **options):
    return check_files(yaml_files(files), base=base and yaml_files(base), **options)


def rules(files, base=None, **options):
    findings = check(files, base, **options).findings
    return sorted((found.rule, found.severity) for found in findings if found.rule != "coverage.no-schema")


def pinned(definition):
    return {".crdgate.yaml": {"targets": {"live": {"paths": ["clusters/live"], "crds": [{"path": "vendor"}]}}}} | {
        "vendor/queue.yaml": definition
    }


@pytest.mark.parametrize(
    ("policies", "expected"),
    [
        ({}, LEFT_BEHIND),
        ({"upgrade": {"crds": "Skip"}}, LEFT_BEHIND),
        ({"upgrade": {"crds": "Create"}}, LEFT_BEHIND),
        ({"install": REPLACE}, LEFT_BEHIND),
        ({"upgrade": {"crds": "Skip", "serverSideApply": "enabled"}}, LEFT_BEHIND),
        ({"upgrade": REPLACE}, PRUNED),
        ({"upgrade": {"serverSideApply": "enabled"}}, PRUNED),
    ],
)
def test_a_bump_upgrades_crds_only_as_the_policy_says(policies, expected):
    cache = MemoryCache()
    for _ in range(2):
        assert rules(cluster(NEW, **policies), cluster(OLD, **policies), cache=cache) == expected


def test_the_warning_names_the_crd_its_line_and_the_remedy():
    (finding,) = (found for found in check(cluster(NEW), cluster(OLD)).findings if found.rule == "sync.no-effect")
    assert finding.file == "charts/operator/crds/queue.yaml"
    assert '"area"' in finding.frame.lines[finding.line - finding.frame.first_line]
    assert "queues.shop.example.com" in finding.message
    assert "CreateReplace" in finding.help


def test_it_points_at_the_release_where_that_names_another_chart():
    bumped = release()
    bumped["spec"]["chart"]["spec"]["chart"] = "charts/next"
    files = cluster(OLD) | chart({"crds/queue.yaml": NEW}, "next") | {"infra/operator.yaml": bumped}
    (finding,) = (found for found in check(files, cluster(OLD)).findings if found.rule == "sync.no-effect")
    assert (finding.file, finding.field) == ("infra/operator.yaml", "spec.chart.spec.chart")


def test_a_migrated_object_is_judged_by_the_crd_that_stays():
    assert rules(cluster(NEW, {"area": "a"}), cluster(OLD)) == [("admission.unknown-field", "error"), *LEFT_BEHIND]


def test_a_flux_that_may_apply_server_side_makes_that_uncertain():
    flux = crd(struct(upgrade=struct(serverSideApply=TEXT), chart={"x-kubernetes-preserve-unknown-fields": True}))
    flux["metadata"]["name"] = "helmreleases.helm.toolkit.fluxcd.io"
    flux["spec"] |= {"group": "helm.toolkit.fluxcd.io", "names": {"kind": "HelmRelease", "plural": "helmreleases"}}
    flux["spec"]["versions"][0]["name"] = "v2"
    more = {"infra/flux.yaml": flux}
    found = rules(cluster(NEW, {"area": "a"}) | more, cluster(OLD) | more)
    assert found == [("admission.unknown-field", "warning"), *LEFT_BEHIND]


def test_subcharts_are_treated_alike_and_templates_are_not():
    about = {"charts/operator/charts/db/Chart.yaml": "apiVersion: v2\nname: db\nversion: 1.0.0\n"}
    for at, expected in ("charts/db/crds/queue.yaml", LEFT_BEHIND), ("templates/crds/queue.yaml", PRUNED):
        assert rules(cluster(NEW, at=at) | about, cluster(OLD, at=at) | about) == expected


def test_argo_cd_applies_them_like_any_object():
    files = {"apps.yaml": [application("operator", path="charts/operator"), application("apps")]}
    files["apps/queue.yaml"] = queue(zone="a")
    assert rules(files | chart({"crds/q.yaml": NEW}), files | chart({"crds/q.yaml": OLD})) == PRUNED


def test_a_commit_may_bump_and_switch_the_policy_at_once():
    assert ("upgrade.field-pruned", "error") in rules(cluster(NEW, upgrade=REPLACE), cluster(OLD))


def test_a_later_switch_is_said_to_be_unchecked_unless_the_settings_know_the_clusters_crd():
    assert rules(cluster(NEW, {"area": "a"}, upgrade=REPLACE), cluster(NEW, {"area": "a"})) == [
        ("coverage.unresolved", "warning")
    ]
    assert rules(cluster(NEW, upgrade=REPLACE) | pinned(OLD), cluster(NEW) | pinned(OLD)) == PRUNED


def test_the_targets_crds_know_better_than_a_chart_that_does_not_upgrade_them():
    assert rules(cluster(NEW) | pinned(OLD)) == []
    assert rules(cluster(NEW, {"area": "a"}) | pinned(OLD)) == [("admission.unknown-field", "error")]
    assert rules(cluster(NEW) | pinned(NEW), cluster(OLD) | pinned(OLD)) == PRUNED


def test_an_app_that_applies_the_crd_wins_over_the_chart():
    assert rules(cluster(OLD) | {"infra/crd.yaml": NEW}, cluster(OLD) | {"infra/crd.yaml": OLD}) == PRUNED


@pytest.mark.parametrize(("policies", "expected"), [({}, LEFT_BEHIND), ({"install": REPLACE}, PRUNED)])
def test_a_first_install_meets_a_crd_that_the_cluster_has(policies, expected):
    files = cluster(OLD) | chart({"crds/queue.yaml": NEW}, "next")
    files |= {"infra/operator.yaml": release("next", **policies)}
    assert [found for found in rules(files, cluster(OLD)) if found[0].startswith(("sync.no", "upgrade"))] == expected


def test_an_upgrade_creates_a_new_crd_unless_it_skips_them():
    for upgrade, expected in ({}, []), ({"crds": "Skip"}, [*LEFT_BEHIND, ("sync.order", "error")]):
        base = cluster(None, upgrade=upgrade) | {"apps/queue.yaml": config_map(name="other")}
        assert rules(cluster(NEW, {"area": "a"}, upgrade=upgrade), base) == expected


@pytest.mark.parametrize("policies", [{}, {"upgrade": REPLACE}])
def test_a_crd_that_leaves_the_folder_stays_in_the_cluster(policies):
    base = cluster(OLD, **policies)
    assert rules(cluster(None, **policies), base) == LEFT_BEHIND
    assert ("admission.unknown-field", "error") in rules(cluster(None, {"area": "a"}, **policies), base)


def test_so_does_one_whose_release_is_uninstalled():
    files = {name: each for name, each in cluster(OLD).items() if "operator" not in name}
    assert rules(files, cluster(OLD)) == []


def test_a_suspended_app_keeps_its_crd():
    base = cluster(None, apps={"suspend": True}) | {"infra/crd.yaml": OLD}
    assert rules(base | {"infra/crd.yaml": NEW}, base) == LEFT_BEHIND
    assert rules(cluster(None, apps={"suspend": True}), base) == LEFT_BEHIND


@pytest.mark.parametrize("mark", [{"ssa": "IfNotPresent"}, {"reconcile": "disabled"}])
def test_so_does_a_cluster_whose_crd_is_marked_to_be_left_alone(mark):
    def files(definition, is_marked=True):
        marks = {f"kustomize.toolkit.fluxcd.io/{key}": value for key, value in mark.items() if is_marked}
        marked = definition | {"metadata": definition["metadata"] | {"annotations": marks}}
        return cluster(None) | {"infra/crd.yaml": marked}

    assert rules(files(NEW), files(OLD)) == rules(files(NEW), files(OLD, False)) == LEFT_BEHIND
    assert rules(files(OLD), files(OLD, False)) == []


def test_an_update_that_is_never_sent_is_not_refused():
    assert rules(cluster(crd(struct(zone=TEXT), scope="Cluster")), cluster(OLD)) == LEFT_BEHIND


def suspendable(kind, is_suspended, colour):
    objects = [config_map(colour=colour), config_map(name="more", colour=colour)]
    if kind == "Application":
        off = {"argocd.argoproj.io/skip-reconcile": str(is_suspended)}
        return {"app.yaml": application("apps", annotations=off), "apps/a.yaml": objects}
    if kind == "HelmRelease":
        return {"app.yaml": release(suspend=is_suspended), **chart({"templates/a.yaml": objects})}
    if kind == "ResourceSet":
        off = {"fluxcd.controlplane.io/reconcile": "disabled" if is_suspended else "enabled"}
        owner = {"apiVersion": "fluxcd.controlplane.io/v1", "kind": kind, "spec": {"resources": objects}}
        return {"app.yaml": owner | {"metadata": {"name": "apps", "namespace": "shop", "annotations": off}}}
    return {"app.yaml": kustomization("apps", suspend=is_suspended), "apps/a.yaml": objects}


@pytest.mark.parametrize("kind", ["Kustomization", "HelmRelease", "ResourceSet", "Application"])
def test_a_change_under_a_suspended_app_warns_once(kind):
    base = suspendable(kind, True, "blue")
    assert rules(suspendable(kind, True, "red"), base) == LEFT_BEHIND
    assert rules(base, base) == rules(base) == []
    assert rules(suspendable(kind, False, "red"), base) == rules(base, suspendable(kind, False, "red")) == []
