import json
from datetime import date

import pytest

from crdgate.core.errors import CouldNotRun
from crdgate.report import render
from crdgate.source.inputs import Input
from crdgate.source.trees import FolderTree
from tests.support import run_crdgate
from tests.support.engine import INTEGER, TEXT, check_files, crd, resource, struct, tree

RULE = "policy.shop.small"
PACK = """
name: shop
description: House rules.
rules:
  - id: small
    summary: A queue is small.
    match: {group: shop.example.com, kind: Queue}
    cel: {expression: object.spec.replicas < 5, field: spec.replicas}
    message: It is too large.
    help: Shrink it.
"""
GOOD = {"crd.json": crd(), "a.json": resource({"replicas": 1})}
BAD = GOOD | {"a.json": resource({"replicas": 9})}
OWN = {"policies/shop.yaml": PACK, ".crdgate.yaml": "policies: [policies]\n"}
ORGANISATION = [Input(tree({"shop.yaml": PACK}))]
TODAY = date(2027, 3, 1)


def exempting(keys=""):
    return OWN | {".crdgate.yaml": f"policies: [policies]\nexemptions: [{{rule: {RULE}, reason: a sale, {keys}}}]"}


def verdicts(files, **options):
    return [(finding.rule, finding.severity) for finding in check_files(files, today=TODAY, **options).findings]


def test_an_exempted_finding_stays_with_its_reason():
    result = check_files(BAD | exempting("name: orders, field: spec, expires: 2027-03-01"), today=TODAY)
    assert [(finding.rule, finding.severity, finding.exempt) for finding in result.findings] == [
        (RULE, "warning", "a sale")
    ]
    assert "exempt: a sale" in render("text", result)


@pytest.mark.parametrize(
    "keys", ["name: other", "kind: Topic", "namespace: shop", "target: prod", "field: spec.replica"]
)
def test_an_exemption_for_something_else_is_unused(keys):
    assert verdicts(BAD | exempting(keys)) == [("settings.exemption-unused", "warning"), (RULE, "error")]


def test_an_expired_exemption_is_reported_and_no_baseline_hides_its_finding():
    files = BAD | exempting("expires: 2027-02-28")
    assert verdicts(files) == [("settings.exemption-expired", "warning"), (RULE, "error")]
    assert not check_files(files, base=tree(files), today=TODAY).passed


@pytest.mark.parametrize(
    "change", [exempting(), {".crdgate.yaml": ""}, {"policies/shop.yaml": PACK.replace("< 5", "< 50")}]
)
def test_a_pull_request_cannot_exempt_itself(change):
    result = check_files(BAD | OWN | change, base=tree(GOOD | OWN), trust_base=True)
    assert (result.passed, any("once it has merged" in note for note in result.notes)) == (False, True)


def test_a_broken_pack_cannot_merge():
    with pytest.raises(CouldNotRun, match=r"policies/shop\.yaml:\d+"):
        check_files(
            GOOD | OWN | {"policies/shop.yaml": PACK.replace("cel:", "cell:")}, base=tree(GOOD | OWN), trust_base=True
        )


@pytest.mark.parametrize(
    "files",
    [
        exempting(),
        {".crdgate.yaml": 'rules: {"policy.*": "off"}'},
        {".crdgate.yaml": "ignore: [a.json]"},
        OWN | {"policies/shop.yaml": PACK.replace("< 5", "< 50")},
    ],
)
def test_a_repository_cannot_switch_off_the_organisations_policy(files):
    assert (RULE, "error") in verdicts(BAD | files, policies=ORGANISATION)


def test_the_organisations_severities_outrank_the_repositorys():
    topic = {"apiVersion": "mq.example.com/v1", "kind": "Topic", "metadata": {"name": "a"}}
    files = GOOD | {"t.json": topic, ".crdgate.yaml": 'rules: {coverage.no-schema: "off"}'}
    assert verdicts(files, rules={"coverage.*": "error"}) == [("coverage.no-schema", "error")]


def test_a_misspelt_rule_id_is_reported():
    assert verdicts(GOOD | {".crdgate.yaml": "rules: {admission.shema: warning}"}) == [
        ("settings.unknown-rule", "warning")
    ]


def test_policy_hides_no_admission_finding():
    files = OWN | {"crd.json": crd(struct(replicas={**INTEGER, "maximum": 7})), "a.json": BAD["a.json"]}
    assert verdicts(files) == [("admission.schema", "error"), (RULE, "error")]


def test_a_pack_may_state_a_move_that_cannot_be_inferred():
    pack = PACK + "moves: [{group: shop.example.com, kind: Queue, from: spec.colour, to: spec.zone}]\n"
    files = OWN | {"policies/shop.yaml": pack, "a.json": resource({"replicas": 1, "colour": "a"})}
    before, after = (files | {"crd.json": crd(struct(replicas=INTEGER, **{name: TEXT}))} for name in ("colour", "zone"))
    assert [finding.moved_to for finding in check_files(after, base=tree(before)).findings] == ["spec.zone"]


def test_impact_shows_what_a_rule_would_fail_before_its_date(tmp_path):
    (tmp_path / "new.yaml").write_text(PACK + "    enforceFrom: 2999-01-01\n")
    (tmp_path / "apps").mkdir()
    for name, value in (BAD | {"b.json": resource({"replicas": 1, "typo": 1}, name="b")}).items():
        (tmp_path / "apps" / name).write_text(json.dumps(value))
    run = run_crdgate("policy", "impact", "new.yaml", "apps", "--format", "json", cwd=tmp_path)
    assert (run.returncode, [finding["rule"] for finding in json.loads(run.stdout)["findings"]]) == (1, [RULE])


def pull_request(base, change, **options):
    return check_files(base | change, base=tree(base), trust_base=True, today=TODAY, **options)


def test_renaming_a_target_escapes_no_rule_that_names_it():
    settings = "policies: [policies]\ntargets: {prod: {paths: [.]}}"
    base = GOOD | {".crdgate.yaml": settings, "policies/shop.yaml": PACK.replace("Queue}", "Queue, target: prod}")}
    renamed = {".crdgate.yaml": settings.replace("prod", "live")}
    assert pull_request(base, renamed).passed
    assert [finding.rule for finding in pull_request(base, BAD | renamed).findings] == [RULE]


def test_a_path_cannot_hide_in_an_exempted_target():
    exemption = "exemptions: [{rule: '*', target: dev, reason: a sandbox}]\n"
    base = {"crd.json": crd(), "apps/a.json": resource(), "dev/a.json": resource(name="trial")}
    base[".crdgate.yaml"] = exemption + "targets: {prod: {paths: [apps]}, dev: {paths: [dev]}}"
    moved = {".crdgate.yaml": exemption + "targets: {dev: {paths: [dev, apps]}}"}
    assert pull_request(base, moved).passed
    assert not pull_request(base, moved | {"apps/a.json": resource({"typo": 1})}).passed


@pytest.mark.parametrize("keys", ["", "expires: 2020-01-01"])
def test_the_pull_request_that_removes_an_unused_exemption_can_pass(keys):
    strict = 'rules: {"settings.*": error}\n'
    base = GOOD | {".crdgate.yaml": f"{strict}exemptions: [{{rule: admission.cel, reason: a sale, {keys}}}]"}
    assert not pull_request(base, {}).passed
    assert pull_request(base, {".crdgate.yaml": strict}).passed


def test_deleting_an_expired_exemption_does_not_hand_its_finding_down():
    assert not check_files(BAD | OWN, base=tree(BAD | exempting("expires: 2027-02-28")), today=TODAY).passed


def test_the_pull_request_that_fixes_a_pack_keeps_the_other_settings_and_the_baseline():
    base = GOOD | {".crdgate.yaml": "policies: [policies]\nignore: [junk]", "policies/shop.yaml": "name: 1"}
    base |= {name: resource({"replicas": 1, "typo": 1}, name=name[0]) for name in ("junk/a.json", "b.json")}
    result = pull_request(base, {"policies/shop.yaml": PACK})
    assert [(finding.file, finding.new) for finding in result.findings] == [("b.json", False)]


def test_ignore_does_not_touch_the_organisations_severities():
    files = GOOD | {".crdgate.yaml": "ignore: [a.json]", "a.json": resource({"typo": 1})}
    assert verdicts(files, rules={"admission.*": "error"}) == [("admission.unknown-field", "error")]


def test_an_old_violation_in_an_ignored_file_is_inherited():
    result = pull_request(BAD | {".crdgate.yaml": "ignore: [a.json]"}, {}, policies=ORGANISATION)
    assert [(finding.rule, finding.new) for finding in result.findings] == [(RULE, False)]


def test_an_exempted_object_does_not_hide_the_others_of_its_kind():
    topics = {f"{name}.json": {"apiVersion": "mq.io/v1", "kind": "Topic", "metadata": {"name": name}} for name in "tu"}
    settings = "rules: {coverage.no-schema: error}\nexemptions: [{rule: coverage.no-schema, name: t, reason: soon}]"
    result = check_files(GOOD | topics | {".crdgate.yaml": settings})
    assert [finding.name for finding in result.findings if finding.fails] == ["u"]


def test_policies_in_a_mounted_config_map_are_read_once(tmp_path):
    (tmp_path / "..2027").mkdir()
    (tmp_path / "..2027/shop.yaml").write_text(PACK)
    (tmp_path / "..data").symlink_to("..2027")
    (tmp_path / "shop.yaml").symlink_to("..data/shop.yaml")
    assert verdicts(BAD, policies=[Input(FolderTree(tmp_path))]) == [(RULE, "error")]
