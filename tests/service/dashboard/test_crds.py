import pytest
import yaml

from crdgate.backend.db.fleet import TargetCrd
from crdgate.backend.settings import ClusterSettings
from crdgate.engine.state import Elsewhere
from crdgate.schemas.catalog import Definition
from crdgate.source.objects import Manifest
from crdgate_workers.facts import inventory
from tests.backend.test_clusters import Member
from tests.service.dashboard.client import Visitor
from tests.support.service import CRD, GOOD, QUEUE, rows
from tests.support.shortcuts import on_both_databases

NAME = "Queue.shop.example.com"
SETTINGS = "targets: {production: {paths: [production]}, staging: {paths: [staging]}}\n"
SETTINGS += "rules: {admission.version-deprecated: 'off'}\n"
OLD = CRD.replace("served: true", "served: true\n      deprecated: true\n      deprecationWarning: Use <b>v2</b>.")
NEW = CRD.replace("metadata: {", "metadata: {labels: {app.kubernetes.io/version: 2.0.0}, ")
FLEET = {
    ".crdgate.yaml": SETTINGS,
    "production/crd.yaml": OLD,
    "production/orders.yaml": QUEUE,
    "production/job.yaml": "apiVersion: batch/v1beta1\nkind: CronJob\nmetadata: {name: nightly}\n",
    "staging/crd.yaml": NEW,
    "staging/thing.yaml": "apiVersion: a.example.com/v1\nkind: Thing\nmetadata: {name: one}\n",
}


def definition(source, pinned=True, **metadata):
    value = yaml.safe_load(CRD) | {"metadata": metadata}
    return Definition(Manifest(value, Elsewhere("crd.yaml")), source, pinned)


@on_both_databases
def test_it_tells_what_runs_which_version_and_who_is_late(story):
    story.push(FLEET)
    visitor = Visitor(story.backend)
    view = visitor.get("/crds")
    assert view["totals"] == {"kinds": 2, "drifting": 1, "deprecated": 1, "unknown": 1, "deprecated_uses": 2}
    assert [column["name"] for column in view["columns"]] == ["production", "staging"]
    queue, thing = view["kinds"]
    assert [cell["entries"][0]["version"]["release"] for cell in queue["cells"]] == [None, "2.0.0"]
    assert thing["cells"][1]["entries"][0]["version"]["certainty"] == "unknown"
    for query, kinds in {"show=unknown": ["Thing"], "q=SHOP": ["Queue"], "column=target:production": ["Queue"]}.items():
        assert [kind["kind"] for kind in visitor.get(f"/crds?{query}")["kinds"]] == kinds
    targets = visitor.get(f"/crds/{NAME}")["targets"]
    assert [(target["source"], target["objects"]) for target in targets] == [
        ("production/crd.yaml", {"v1": 1}),
        ("staging/crd.yaml", {}),
    ]
    assert visitor.get(f"/crds/{NAME}?q=STAG")["paging"]["total"] == 1
    removed, deprecated = visitor.get("/crds/deprecated")["uses"]
    assert (removed["kind"], removed["served"], removed["crd"]) == ("CronJob", False, None)
    assert deprecated["examples"] == [{"name": "orders", "file": "production/orders.yaml", "line": 1, "url": None}]
    assert visitor.get("/crds/deprecated?q=%25")["uses"] == []
    assert "Use &lt;b&gt;v2" in visitor.page(f"/crds/deprecated?q={NAME}")
    assert "Drift: 2 schemas" in visitor.page("/crds")
    assert "2 different schemas" in visitor.page(f"/crds/{NAME}")

    stranger = Visitor(story.backend, "other/*")
    view = stranger.get("/crds")
    assert (set(view["totals"].values()), view["all_columns"]) == ({0}, [])
    assert stranger.get("/crds/deprecated")["uses"] == []
    stranger.get(f"/crds/{NAME}", 404)


def test_descriptions_are_no_drift_and_a_cluster_is_a_column(story):
    story.backend.settings.clusters["eu"] = ClusterSettings(members=("app#staging",))
    story.push(FLEET | {"production/crd.yaml": CRD.replace("{type: string}", "{description: Where, type: string}")})
    view = Visitor(story.backend).get("/crds")
    assert view["totals"]["drifting"] == 0
    assert [column["key"] for column in view["columns"]] == ["cluster:eu", "target:production"]


def test_rows_are_written_only_when_they_changed_and_queries_do_not_grow(story, monkeypatch):
    story.push(GOOD)
    visitor, paths = Visitor(story.backend), ("/crds", f"/crds/{NAME}", "/crds/deprecated")
    visitor.page("/crds")
    before = list(map(visitor.queries, paths))
    with story.backend.store.write() as session:
        session.query(TargetCrd).update({"release": "untouched"})
    with monkeypatch.context() as patch:
        patch.setattr(inventory, "_summarise", None)  # a second digest would fail the run
        assert story.status(story.push({"README": "words"})) == "success"
    assert [row.release for row in rows(story.backend, TargetCrd)] == ["untouched"]
    story.push(FLEET | dict.fromkeys(GOOD))
    assert sorted(row.release for row in rows(story.backend, TargetCrd)) == ["", "", "2.0.0"]
    assert list(map(visitor.queries, paths)) == before


@pytest.mark.parametrize(
    ("source", "labels", "release"),
    [
        ("https://example.com/a/b@v0.5.0#config/crd", {}, "v0.5.0"),
        ("git@example.com:a/b.git@release/1", {}, "release/1"),
        ("oci://example.com/charts/b@1.2.3", {"app.kubernetes.io/version": "9"}, "1.2.3"),
        ("oci://example.com/charts/b@1.2.3", {"gateway.networking.k8s.io/bundle-version": "v1.3.0"}, "v1.3.0"),
        ("https://example.com/releases/download/v1.4.0/crds.yaml", {}, "v1.4.0"),
        ("crd.yaml", {"helm.sh/chart": "cert-manager-v1.19.1"}, "v1.19.1"),
        ("crds/a@b.yaml", {"controller-gen.kubebuilder.io/version": "v0.16.1"}, ""),
    ],
)
def test_a_release_comes_from_the_pin_or_a_well_known_label(source, labels, release):
    assert inventory._release_of(definition(source, labels=labels), source) == release


def test_another_repositorys_crd_gives_away_neither_its_source_nor_its_labels():
    _, row = inventory._describe(definition("hidden/infra: crd.yaml", labels={"app.kubernetes.io/version": "hidden"}))
    assert row["borrowed"]
    assert "hidden" not in repr(row)


def test_an_unpinned_source_is_a_guess_and_loses_its_password():
    unpinned = definition("https://me:hunter2@example.com/latest/crds.yaml?token=hunter2", pinned=False)
    unpinned.manifest.origin = type("Origin", (), {"file": "crds.yaml"})
    _, row = inventory._describe(unpinned)
    assert (row["certainty"], row["source"]) == ("guess", "https://example.com/latest/crds.yaml")


def test_a_guess_is_no_drift(story):
    story.push(
        FLEET
        | {
            ".crdgate.yaml": SETTINGS.replace("staging: {", "third: {paths: [third]}, staging: {"),
            "third/q.yaml": QUEUE,
        }
    )
    with story.backend.store.write() as session:
        assert session.query(TargetCrd).filter_by(certainty="guess").count() == 2  # the third may run either
        session.query(TargetCrd).filter_by(release="2.0.0").update({"certainty": "guess"})
    assert Visitor(story.backend).get("/crds")["totals"]["drifting"] == 0


def test_a_team_is_not_told_where_its_cluster_has_a_crd_from(story, tmp_path):
    story.backend.settings.clusters["live"] = ClusterSettings(members=("platform", "team"))
    Member(story, tmp_path, "platform").push({"hidden/crd.yaml": NEW})
    Member(story, tmp_path, "team").push({"orders.yaml": QUEUE})
    team = Visitor(story.backend, "team")
    [target] = team.get(f"/crds/{NAME}")["targets"]
    assert (target["borrowed"], target["source"], target["version"]["certainty"]) == (True, None, "known")
    page = team.page(f"/crds/{NAME}")
    assert "Another repository of its cluster" in page
    assert [secret for secret in ("platform", "hidden/", "2.0.0") if secret in page] == []
