from dataclasses import dataclass, field

import pytest

from crdgate.core.errors import CouldNotRun
from crdgate.engine.members import Members
from crdgate.engine.scenario import ClusterBinding
from crdgate.report import text
from tests.support import require
from tests.support.engine import check_files, tree
from tests.support.flux_apps import chart, release
from tests.support.service import CRD, QUEUE

MOVED = CRD.replace("{region: {type: string}}", "{placement: {type: object, properties: {region: {type: string}}}}")
MIGRATED = QUEUE.replace("  region", "  placement:\n    region")
NOTES = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: notes}\n"
OLD, NEW = ({"crd.yaml": crd, "notes.yaml": NOTES} for crd in (CRD, MOVED))
LIVE = ClusterBinding("live")


@dataclass
class Other:
    passed: dict
    newest: dict | None = None
    name: str = "shop/apps"
    bindings: tuple = (LIVE,)
    remotes: tuple = ()
    opened: list = field(default_factory=list)

    def deployed(self):
        return "passed"

    def tip(self):
        return "newest" if self.newest else "passed"

    def tree(self, commit):
        self.opened.append(commit)
        return tree(getattr(self, commit))


def check(head, *others, base=None, stored=None, binding=LIVE):
    return check_files(head, base=base, stored=stored, members=Members([binding], others))


def rules(result):
    return [(each.rule, each.repository) for each in result.findings]


def test_an_object_is_checked_against_what_another_member_has_deployed_and_the_source_is_named():
    result = check({"q.yaml": MIGRATED}, Other(OLD, NEW, "platform/infra"))
    assert rules(result) == [("admission.unknown-field", None)]
    assert [use.source for use in result.schemas] == ["platform/infra@passed: crd.yaml"]


def test_a_members_crds_are_read_once_and_not_at_all_by_a_target_that_has_its_own():
    platform = Other(OLD)
    assert check({"crd.yaml": MOVED, "q.yaml": MIGRATED}, platform, base=NEW).passed
    assert platform.opened == []
    cold, cached = (check({"q.yaml": MIGRATED}, platform) for _ in range(2))
    assert (cold, platform.opened) == (cached, ["passed"])


def test_a_bump_names_the_other_members_object_without_its_text_or_its_own_faults():
    team = Other({"q.yaml": QUEUE + "  colour: red\n", "bad.yaml": NOTES + "dta: {}\n"})
    result = check(NEW, team, base=OLD)
    (finding,) = result.findings
    assert (finding.rule, finding.name, finding.frame, finding.fails) == ("upgrade.field-pruned", "orders", None, True)
    assert "--> shop/apps: q.yaml:5:3" in text.render(result)


def test_the_members_own_pin_does_not_hide_the_bump():
    pins = "targets: {live: {paths: [apps], crds: [{path: vendor}]}}"
    team = Other({".crdgate.yaml": pins, "vendor/crd.yaml": CRD, "apps/q.yaml": QUEUE})
    assert rules(check(NEW, team, base=OLD)) == [("upgrade.field-pruned", "shop/apps")]


def test_a_changed_pin_is_replayed_unless_another_member_deploys_the_crd():
    pins = {".crdgate.yaml": "targets: {live: {paths: [apps], crds: [{path: vendor}]}}", "apps/n.yaml": NOTES}
    old, new = (pins | {"vendor/crd.yaml": crd} for crd in (CRD, MOVED))
    assert not check(new, Other({"q.yaml": QUEUE}), base=old).passed
    assert check(new, Other({"q.yaml": QUEUE}), Other(OLD, name="platform/infra"), base=old).passed


def test_removing_a_crd_fails_unless_another_member_has_taken_it_over():
    team, gone = Other({"q.yaml": QUEUE}), {"notes.yaml": NOTES}
    assert rules(check(gone, team, base=OLD)) == [("upgrade.kind-removed", "shop/apps")]
    assert rules(check(gone, team, Other(OLD, name="platform/crds"), base=OLD)) == []


def test_a_break_that_the_destination_has_already_is_inherited():
    result = check(NEW | {"more.yaml": NOTES.replace("notes", "more")}, Other({"q.yaml": QUEUE}), base=NEW, stored=OLD)
    assert [(each.rule, each.new) for each in result.findings] == [("upgrade.field-pruned", False)]


def test_a_migration_that_the_cluster_does_not_have_yet_warns_of_the_order():
    result = check(NEW, Other({"q.yaml": QUEUE}, {"q.yaml": MIGRATED}), base=OLD)
    assert rules(result) == [("upgrade.ordering", "shop/apps")]


def test_an_object_whose_file_broke_is_replayed_as_it_last_passed():
    result = check(NEW, Other({"q.yaml": QUEUE}, {"q.yaml": QUEUE + "  x: [\n"}), base=OLD)
    assert rules(result) == [("coverage.unresolved", "shop/apps"), ("upgrade.field-pruned", "shop/apps")]
    assert result.findings[1].commit == "passed"


def test_a_member_with_broken_settings_stops_a_bump_and_nothing_else():
    team = Other({".crdgate.yaml": "targets: 3", "q.yaml": QUEUE})
    assert check(OLD, team, base=OLD).passed
    with pytest.raises(CouldNotRun, match="another repository of the cluster cannot be read") as raised:
        check(NEW, team, base=OLD)
    assert "shop/apps, which shares a cluster, cannot be read: .crdgate.yaml" in raised.value.detail


def test_a_change_to_another_clusters_target_is_not_replayed_and_one_that_cannot_be_told_apart_warns():
    settings = {".crdgate.yaml": "targets: {a: {paths: [a]}, b: {paths: [b]}}", "a/crd.yaml": CRD}
    old, new, team = settings | {"b/crd.yaml": CRD}, settings | {"b/crd.yaml": MOVED}, Other({"q.yaml": QUEUE})
    assert check(new, team, base=old, binding=ClusterBinding("live", frozenset("a"), whole=False)).passed
    assert not check(new, team, base=old, binding=ClusterBinding("live", frozenset("b"), whole=False)).passed
    assert ("coverage.ambiguous", None) in rules(check(new, team, base=old))


def test_a_target_that_the_member_lacks_is_not_passed_over_in_silence():
    result = check(
        NEW, Other({"q.yaml": QUEUE}, bindings=(ClusterBinding("live", frozenset({"lvie"}), whole=False),)), base=OLD
    )
    assert "lists the target lvie, which shop/apps does not have" in text.render(result)


def test_an_argo_cd_destination_picks_the_members_objects():
    application = """apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: NAME, namespace: argocd}
spec:
  destination: {name: NAME, namespace: shop}
  source: {repoURL: "https://git.example.com/shop/apps", path: NAME}
"""
    files = {f"argo/{name}.yaml": application.replace("NAME", name) for name in ("eu", "test")}
    files |= {"eu/q.yaml": QUEUE, "test/q.yaml": QUEUE}
    binding = ClusterBinding("live", destinations=frozenset({"eu"}))
    team = Other(files, bindings=(binding,), remotes=("https://git.example.com/shop/apps",))
    assert [each.file for each in check(NEW, team, base=OLD).findings] == ["eu/q.yaml"]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("Skip", ("sync.no-effect", None)), ("CreateReplace", ("upgrade.field-pruned", "shop/apps"))],
)
def test_a_charts_crds_reach_the_others_only_if_flux_upgrades_them(policy, expected):
    require("helm")
    owner = {"release.yaml": release(upgrade={"crds": policy})}
    old, new = (owner | chart({"crds/crd.yaml": crd}) for crd in (CRD, MOVED))
    found = rules(check(new, Other({"q.yaml": QUEUE}), base=old))
    assert [each for each in found if each[0].startswith(("sync.", "upgrade.field"))] == [expected]


def test_a_member_that_applies_the_crd_wins_over_a_chart_that_only_installs_it():
    require("helm")
    files = {"release.yaml": release(), "q.yaml": MIGRATED} | chart({"crds/crd.yaml": CRD})
    assert check(files, Other(NEW)).passed
    assert not check(files).passed
