"""What a sync deletes, and when that is a loss of data."""

import pytest

from crdgate.source.inputs import Input
from tests.support.engine import check_files, crd, report_on, resource, tree
from tests.sync.repositories import (
    NAMESPACE,
    PRUNES,
    SETTINGS,
    application,
    application_set,
    argo,
    claim,
    docs,
    flux,
    helm,
    kustomization,
    mounting,
    obj,
    release,
    stateful_set,
)

RULE = "sync.data-loss"
FINALIZER = "resources-finalizer.argocd.argoproj.io"
KEEP = {"helm.sh/resource-policy": "keep"}


def losses(base, files, **options):
    return [found for found in check_files(files, base=base, **options).findings if found.rule == RULE]


def verdicts(base, files, **options):
    return [(found.severity, found.name) for found in losses(base, files, **options)]


def action(base, files, name="data"):
    fates = report_on(files, base).evaluations[0].diff.deletions.fates
    return next((fate.action for old, fate in fates.items() if old.name == name), None)


def line_of(found, files):
    return files[found.file].splitlines()[found.line - 1].strip()


def options(text):
    return {"argocd.argoproj.io/sync-options": text}


@pytest.mark.parametrize(
    ("repository", "annotations", "spec", "expected"),
    [
        (flux, None, {}, "delete"),
        (flux, None, {"prune": False}, "orphan"),
        (flux, None, {"suspend": True}, "orphan"),
        (flux, {"kustomize.toolkit.fluxcd.io/prune": "Disabled"}, {}, "orphan"),
        (flux, {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}, {}, "orphan"),
        (flux, KEEP, {}, "delete"),
        (helm, None, {}, "delete"),
        (helm, KEEP, {}, "orphan"),
        (helm, {"helm.sh/resource-policy": "Keep"}, {}, "delete"),
        (helm, {"helm.sh/hook": "pre-install"}, {}, "orphan"),
        (helm, {"kustomize.toolkit.fluxcd.io/prune": "disabled"}, {}, "delete"),
        (argo, None, {}, "delete"),
        (argo, None, {"policy": {}}, "orphan"),
        (argo, None, {"policy": {"automated": {"prune": True, "enabled": False}}}, "orphan"),
        (argo, None, {"policy": PRUNES | {"syncOptions": ["Prune=false"]}}, "orphan"),
        (argo, options("Prune=true"), {"policy": PRUNES | {"syncOptions": ["Prune=false"]}}, "delete"),
        (argo, options("Prune=confirm"), {}, "orphan"),
        (argo, options("Delete=false"), {}, "delete"),
        (argo, KEEP, {}, "delete"),
        (argo, {"argocd.argoproj.io/hook": "PreSync"}, {}, "orphan"),
    ],
)
def test_what_leaves_an_app_is_deleted_unless_something_opts_out(repository, annotations, spec, expected):
    base, files = repository(claim(annotations=annotations), **spec), repository(**spec)
    assert action(base, files) == expected
    assert verdicts(base, files) == [("warning", "data")] * (expected == "delete")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, "delete"),
        ({"prune": False}, "orphan"),
        ({"prune": False, "deletionPolicy": "Delete"}, "delete"),
        ({"deletionPolicy": "Orphan"}, "orphan"),
        ({"suspend": True}, "orphan"),
    ],
)
def test_a_deleted_kustomization_follows_its_deletion_policy(spec, expected):
    assert action(flux(claim(), **spec), flux(claim(), apps=[obj("v1", "ConfigMap", "other")])) == expected


@pytest.mark.parametrize(
    ("finalizers", "annotations", "expected"),
    [
        ([FINALIZER], None, "delete"),
        ([f"{FINALIZER}/background"], options("Prune=false"), "delete"),
        (None, None, "orphan"),
        ([FINALIZER], options("Delete=false"), "orphan"),
        ([FINALIZER], KEEP, "orphan"),
    ],
)
def test_a_deleted_application_deletes_only_with_its_finalizer(finalizers, annotations, expected):
    own = claim(annotations=annotations)
    assert action(argo(own, finalizers=finalizers), argo(own, apps=[])) == expected


def test_argo_cd_deletes_no_crd_and_empties_no_application_unless_allowed():
    assert action(argo(crd()), argo(), "queues.shop.example.com") == "orphan"
    for allowed, expected in ((False, "orphan"), (True, "delete")):
        base = argo(claim(), policy={"automated": {"prune": True, "allowEmpty": allowed}})
        assert action(base, base | {"web/all.yaml": "# nothing\n"}) == expected


def test_an_application_that_goes_to_another_cluster_leaves_its_objects_behind():
    before, after = (argo(claim(), finalizers=[FINALIZER], cluster=name) for name in ("east", "west"))
    assert verdicts(before, after) == []


def test_a_cascade_follows_an_application_into_another_cluster():
    [found] = losses(argo(claim(), finalizers=[FINALIZER], cluster="east"), argo(claim(), apps=[]))
    assert (found.severity, found.target) == ("warning", "east")


@pytest.mark.parametrize(
    ("policy", "expected"),
    [({}, [("error", "data")]), ({"preserveResourcesOnDeletion": True}, []), ({"applicationsSync": "create-only"}, [])],
)
def test_a_generator_that_stops_matching_deletes_by_the_policy_of_its_set(policy, expected):
    base, files = (
        {"set.yaml": docs(application_set(glob, **policy)), "teams/web/claim.yaml": docs(claim())}
        for glob in ("teams/*", "team/*")
    )
    assert verdicts(base, files) == expected
    assert all(line_of(found, files) == "- path: team/*" for found in losses(base, files))


def test_removing_the_folder_that_a_generator_matched_only_warns():
    files = {"set.yaml": docs(application_set()), "teams/other/settings.yaml": docs(SETTINGS)}
    assert verdicts(files | {"teams/web/claim.yaml": docs(claim())}, files) == [("warning", "data")]


def test_a_resource_set_prunes_what_an_input_gave():
    def tenants(*names):
        spec = {"inputs": [{"name": name} for name in names], "resources": [claim("<< inputs.name >>")]}
        return flux(obj("fluxcd.controlplane.io/v1", "ResourceSet", "tenants", spec=spec))

    assert action(tenants("data", "logs"), tenants("logs")) == "delete"


@pytest.mark.parametrize("repository", [flux, helm, argo])
def test_a_renamed_claim_fails_at_its_new_name(repository):
    files = repository(claim("store"))
    [found] = losses(repository(claim()), files)
    assert (found.severity, found.name) == ("error", "data")
    assert "PersistentVolumeClaim shop/store takes its place" in found.message
    assert line_of(found, files) == "name: store"


def test_a_removed_claim_fails_while_something_mounts_it():
    [found] = losses(flux(claim(), mounting("data")), flux(mounting("data")))
    assert found.severity == "error"
    assert "still needed by Deployment shop/web" in found.message


def test_a_claim_that_its_kustomization_drops_fails_there():
    base = flux() | {
        "apps/claim.yaml": docs(claim()),
        "apps/kustomization.yaml": "resources:\n- claim.yaml\n- all.yaml\n",
    }
    [found] = losses(base, base | {"apps/kustomization.yaml": "resources:\n- all.yaml\n"})
    assert (found.severity, found.file, found.line) == ("error", "apps/kustomization.yaml", 2)


def test_a_value_that_switches_a_claim_off_fails_at_that_value():
    template = {"chart/templates/claim.yaml": f"{{{{ if .Values.persist }}}}\n{docs(claim())}{{{{ end }}}}\n"}
    base, files = (helm(values={"persist": value}) | template for value in (True, False))
    [found] = losses(base, files)
    assert (found.severity, line_of(found, files)) == ("error", "persist: false")
    assert "helm.sh/resource-policy: keep" in found.help


@pytest.mark.parametrize(
    ("change", "fails"),
    [
        ({"releaseName": "other"}, True),
        ({"releaseName": "store"}, False),
        ({"storageNamespace": "flux-system"}, True),
        ({"targetNamespace": "shop"}, True),  # it becomes a part of the release's name
        ({"chart": "fork"}, True),
        ({"chart": "fork", "upgrade": {"chartNameChangeStrategy": "InPlaceUpdate"}}, False),
        ({"releases": [release("shop", releaseName="store")]}, True),
    ],
)
def test_a_release_is_uninstalled_when_its_target_changes(change, fails):
    assert verdicts(helm(claim()), helm(claim(), **change)) == [("error", "data")] * fails
    assert verdicts(helm(claim(annotations=KEEP)), helm(claim(annotations=KEEP), **change)) == []


def test_a_release_whose_chart_was_never_fetched_warns_of_what_it_may_hold():
    charts = obj("source.toolkit.fluxcd.io/v1", "HelmRepository", "charts", spec={"url": "https://charts.example.com"})
    chart = {"spec": {"chart": "db", "version": "1.0.0", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}
    base = flux(charts, release(chart=chart))
    assert verdicts(base, flux(charts)) == [("warning", "store")]
    assert verdicts(base, flux(charts, release(chart=chart, releaseName="db"))) == [("warning", "store")]
    assert verdicts(flux(charts, release(chart=chart, suspend=True)), flux(charts)) == []


def test_what_an_app_that_does_not_build_hides_is_not_deleted():
    assert verdicts(flux(claim()), flux(claim()) | {"apps/all.yaml": "a: [\n"}) == []


def test_a_move_between_files_is_nothing():
    assert action(flux(claim()), flux() | {"apps/claim.yaml": docs(claim())}) is None


@pytest.mark.parametrize(
    ("giver", "taker", "expected"),
    [
        ({"prune": False}, {}, []),
        ({"dependsOn": [{"name": "storage"}]}, {}, []),
        ({}, {}, [("warning", "data")]),
        ({}, {"dependsOn": [{"name": "apps"}]}, [("error", "data")]),
    ],
)
def test_a_move_between_kustomizations_depends_on_which_goes_first(giver, taker, expected):
    apps, other = [kustomization(**giver), kustomization("storage", **taker)], obj("v1", "ConfigMap", "other")
    base = flux(claim(), apps=apps) | {"storage/all.yaml": docs(other)}
    files = flux(apps=apps) | {"storage/all.yaml": docs(other, claim())}
    assert verdicts(base, files) == expected
    assert action(base, files) == ("recreate" if expected else "move")


def test_helm_deletes_what_moves_out_of_a_release_whoever_takes_it():
    assert verdicts(helm(claim()), helm() | {"apps/claim.yaml": docs(claim())}) == [("error", "data")]


def test_renaming_an_app_deletes_what_it_holds():
    assert verdicts(flux(claim()), flux(claim(), name="shop", path="apps")) == [("error", "data")]
    moved = flux(claim(), apps=[SETTINGS]) | {"clusters/prod/shop.yaml": docs(kustomization("shop", "apps"))}
    assert [line_of(found, moved) for found in losses(flux(claim()), moved)] == ["name: shop"]
    for finalizers, expected in (([FINALIZER], "recreate"), (None, "move")):
        assert action(argo(claim(), finalizers=finalizers), argo(claim(), name="shop")) == expected


def test_removing_a_whole_cluster_deletes_nothing_in_it():
    staging = {path.replace("prod", "staging"): text.replace("prod", "staging") for path, text in flux(claim()).items()}
    assert verdicts(staging | flux(claim()), flux(claim())) == []


def test_force_recreates_a_claim_only_for_a_change_that_is_refused():
    base, files = (flux(claim(storageClassName=name), force=True) for name in ("slow", "fast"))
    [found] = losses(base, files)
    assert (found.severity, line_of(found, files)) == ("error", "storageClassName: fast")
    assert verdicts(base, flux(claim(annotations={"a": "b"}, storageClassName="slow"), force=True)) == []


def test_a_namespace_takes_all_in_it_whatever_opts_out():
    kept = claim(annotations={"kustomize.toolkit.fluxcd.io/prune": "disabled"})
    [found] = losses(flux(NAMESPACE, kept), flux(kept))
    assert (found.severity, found.kind) == ("error", "Namespace")
    assert "PersistentVolumeClaim data and ConfigMap settings" in found.message
    assert verdicts(flux(obj("v1", "Namespace", "empty", None)), flux()) == []


def test_removing_a_namespace_with_all_in_it_fails_only_for_data_that_was_to_be_kept():
    kept = claim(annotations={"kustomize.toolkit.fluxcd.io/prune": "disabled"})
    files = flux() | {"apps/all.yaml": docs(obj("v1", "ConfigMap", "settings", "other"))}
    assert verdicts(flux(NAMESPACE, stateful_set()), files) == [("warning", "shop")]
    assert verdicts(flux(NAMESPACE, kept), files) == [("error", "shop")]


def test_an_app_in_a_new_file_that_shares_a_base_is_no_rename():
    def repository(name, file):
        own = kustomization(name, "storage", postBuild={"substitute": {"APP": name}})
        return flux() | {f"apps/{file}.yaml": docs(own), "storage/claim.yaml": docs(claim("${APP}"))}

    assert verdicts(repository("wiki", "wiki"), repository("blog", "blog")) == [("warning", "wiki")]
    assert verdicts(repository("wiki", "wiki"), repository("blog", "wiki")) == [("error", "wiki")]


def test_a_set_whose_clusters_are_unknown_prunes_as_its_template_says():
    def repository(name, policy):
        generated = application_set()
        generated["spec"] |= {"generators": [{"clusters": {}}]}
        generated["spec"]["template"] = {"metadata": {"name": "{{name}}"}, "spec": application(policy=policy)["spec"]}
        return {"set.yaml": docs(generated), "web/claim.yaml": docs(claim(name))}

    assert verdicts(repository("data", PRUNES), repository("store", PRUNES)) == [("error", "data")]
    assert verdicts(repository("data", {}), repository("store", {})) == []


def test_a_removed_crd_is_reported_once():
    queue = resource() | {"metadata": {"name": "orders", "namespace": "shop"}}
    result = check_files(flux(queue), base=flux(crd(), queue))
    assert [found.rule for found in result.findings if found.rule != "coverage.no-schema"] == ["upgrade.kind-removed"]
    base, files = (
        helm() | {"apps/queue.yaml": docs(queue), f"chart/{folder}/crd.yaml": docs(crd())}
        for folder in ("templates", "crds")
    )
    assert verdicts(base, files) == [("error", "queues.shop.example.com")]


@pytest.mark.parametrize(
    ("repository", "annotations"),
    [(helm, KEEP), (flux, {"kustomize.toolkit.fluxcd.io/prune": "disabled"}), (argo, options("Prune=false"))],
)
def test_a_crd_that_opts_out_stays_and_still_checks_its_objects(repository, annotations):
    kept = crd()
    kept["metadata"]["annotations"] = annotations
    base = repository(kept, resource({"replicas": 1}))
    assert check_files(repository(resource({"replicas": 2})), base=base).passed
    result = check_files(repository(resource({"replicas": "two"})), base=base)
    assert [found.rule for found in result.findings if found.fails] == ["admission.schema"]


def test_a_retained_volume_is_no_loss():
    retains = obj("storage.k8s.io/v1", "StorageClass", "safe", None, provisioner="a.io/b", reclaimPolicy="Retain")
    base = flux(retains, claim(storageClassName="safe"))
    assert verdicts(base, flux(retains)) == []
    assert verdicts(base, flux(retains, claim("store", storageClassName="safe"))) == [("warning", "data")]


@pytest.mark.parametrize(("policy", "lost"), [("Retain", False), ("Delete", True)])
def test_a_volume_follows_its_reclaim_policy(policy, lost):
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "persistentVolumeReclaimPolicy": policy}
    volume = obj("v1", "PersistentVolume", "disk", None, spec=spec | {"csi": {"driver": "a.io", "volumeHandle": "1"}})
    assert verdicts(flux(volume), flux()) == [("warning", "disk")] * lost
    assert verdicts(flux(volume, claim(volumeName="disk")), flux()) == [("warning", "data")] * lost


def test_a_stateful_set_loses_claims_only_by_its_retention_policy():
    assert verdicts(flux(stateful_set()), flux()) == []
    assert verdicts(flux(stateful_set()), flux(stateful_set(replicas=1))) == []
    base, files = (flux(stateful_set(name, whenDeleted="Delete")) for name in ("db", "orders"))
    assert verdicts(base, files) == [("error", "db")]
    [found] = losses(*(flux(stateful_set(replicas=count, whenScaled="Delete")) for count in (3, 1)))
    assert (found.severity, found.field) == ("error", "spec.replicas")
    assert "data-db-1 and data-db-2" in found.message


@pytest.mark.parametrize("change", [{"name": "orders"}, {"template": "store"}])
def test_a_stateful_set_that_starts_on_empty_volumes_warns(change):
    [found] = losses(flux(stateful_set(), force=True), flux(stateful_set(**change), force=True))
    assert found.severity == "warning"
    assert "starts on empty volumes: it will not use the claims data-db-*" in found.message


@pytest.mark.parametrize(("spec", "lost"), [({}, True), ({"volumeClaimDeletePolicy": "DeleteOnScaledownOnly"}, False)])
def test_a_built_in_pack_says_which_custom_resources_hold_data(spec, lost):
    search = obj("elasticsearch.k8s.elastic.co/v1", "Elasticsearch", "search", spec=spec)
    assert verdicts(flux(search), flux()) == [("warning", "search")] * lost


def test_a_repository_marks_its_own_kinds():
    pack = "name: shop\nholdsData: [{group: shop.example.com, kind: Queue, what: its messages}]\n"
    settings = {".crdgate.yaml": "policies: [pack.yaml]\n", "pack.yaml": pack}
    [found] = losses(*(flux(crd(), resource(name=name)) | settings for name in ("orders", "sales")))
    assert found.severity == "error"
    assert found.message.startswith("Queue orders is deleted, with its messages.")


@pytest.mark.parametrize(
    ("exemption", "holds"),
    [
        (f"rule: {RULE}, kind: PersistentVolumeClaim, name: data", True),
        (f"rule: {RULE}, kind: PersistentVolumeClaim", False),
        ("rule: sync.*, kind: PersistentVolumeClaim, name: data", False),
    ],
)
def test_only_an_exemption_that_names_the_object_holds_in_its_own_commit(exemption, holds):
    files = flux(claim("store")) | {".crdgate.yaml": f"exemptions: [{{{exemption}, reason: a cache}}]\n"}
    result = check_files(files, base=flux(claim()), trust_base=True)
    assert result.passed == holds
    assert any("only once it has merged" in note for note in result.notes) != holds


def test_a_loss_that_the_baseline_had_too_is_not_new():
    [found] = losses(flux(claim("store")), flux(claim("store")), stored=flux(claim()))
    assert not found.new


def test_without_a_known_controller_a_loss_only_warns():
    [found] = losses({"all.yaml": docs(claim())}, {"all.yaml": docs(claim("store"))})
    assert (found.severity, found.downgrade) == ("warning", "uncertain")


def test_an_application_that_is_not_reconciled_deletes_nothing():
    paused = application()
    paused["metadata"]["annotations"] = {"argocd.argoproj.io/skip-reconcile": "true"}
    assert action(argo(claim(), apps=[paused]), argo(apps=[paused])) == "orphan"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (claim(storageClassName="slow"), claim(storageClassName="fast")),
        (stateful_set(whenScaled="Delete"), stateful_set(replicas=1, whenScaled="Delete")),
    ],
)
def test_a_destructive_update_under_a_suspended_app_warns(old, new):
    [found] = losses(*(flux(one, force=True, suspend=True) for one in (old, new)))
    assert found.severity == "warning"
    assert "once its app is resumed" in found.help


def test_a_stateful_set_that_is_never_updated_is_not_scaled_down():
    old, new = (stateful_set(replicas=count, whenScaled="Delete") for count in (3, 1))
    for one in (old, new):
        one["metadata"]["annotations"] = {"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"}
    assert verdicts(flux(old), flux(new)) == []


def test_a_crd_that_leaves_with_its_objects_warns():
    queue = resource() | {"metadata": {"name": "orders", "namespace": "shop"}}
    assert verdicts(flux(crd(), queue), flux()) == [("warning", "queues.shop.example.com")]
    assert verdicts(flux(crd()), flux()) == []


def test_a_crd_stays_where_its_kustomization_does_not_prune():
    queue = resource() | {"metadata": {"name": "orders", "namespace": "shop"}}
    assert check_files(flux(queue, prune=False), base=flux(crd(), queue, prune=False)).passed


def test_losses_are_seen_beside_live_objects():
    bound = claim(storageClassName="slow", volumeName="pvc-1")
    bound["metadata"]["uid"] = "1"
    live = [Input(tree({"live.yaml": bound}))]
    slow, fast = (flux(claim(storageClassName=name), mounting("data"), force=True) for name in ("slow", "fast"))
    for base in (None, slow):
        assert verdicts(base, slow, live=live) == []
        assert [severity for severity, _ in verdicts(base, fast, live=live)] == ["error"]
    assert verdicts(slow, flux(mounting("data")), live=live) == [("error", "data")]


def test_force_warns_where_nothing_says_what_deploys_the_claim():
    forced = {"kustomize.toolkit.fluxcd.io/force": "enabled"}
    base, files = ({"a.yaml": claim(annotations=forced, storageClassName=name)} for name in ("slow", "fast"))
    assert verdicts(base, files) == [("warning", "data")]


def test_a_field_that_flux_drops_hides_no_forced_change():
    base, files = (flux(claim(storageClassName=name, colour="red"), force=True) for name in ("slow", "fast"))
    assert verdicts(base, files) == [("error", "data")]


def test_nothing_is_immutable_in_a_release_that_is_installed_anew():
    old, new = stateful_set(), stateful_set()
    new["spec"]["serviceName"] = "other"
    assert check_files(helm(new, releaseName="other"), base=helm(old)).passed
    assert not check_files(helm(new), base=helm(old)).passed
