import json

import pytest

from crdgate.backend.settings import ClusterSettings
from tests.support import ROOT
from tests.support.gate import MOVED, NEW_CRD, ORDERS, REVIEWS, START, TYPO, World, errors, push, repository
from tests.support.programs import require

BUMP = {"operator/crd.yaml": NEW_CRD, "orders/db.yaml": MOVED}
CHART = {
    "db/Chart.yaml": "apiVersion: v2\nname: db\nversion: 1.0.0\n",
    "db/values.yaml": "replicas: 1\n",
    "db/templates/db.yaml": REVIEWS.replace("reviews", "charted") + "  replicas: {{ .Values.replicas }}\n",
}


@pytest.mark.parametrize("layout", ["loose", "defined", "targeted", "split"])
def test_a_crd_change_blocks_its_own_application_and_the_one_it_breaks_and_no_other(world, layout):
    more = {} if layout == "loose" else world.define("operator", "orders", "reviews")
    more |= {".crdgate.yaml": "targets: {production: {paths: [argo]}}"} if layout == "targeted" else {}
    more |= {".crdgate.yaml": "targets: {production: {paths: [operator]}}"} if layout == "split" else {}
    old, new = world.push(START | more), world.push({"operator/crd.yaml": NEW_CRD})
    for name in ("operator", "orders"):
        answer = world.sync(name, new, old)
        assert (answer["decision"], errors(answer)) == ("block", [("upgrade.field-pruned", "orders/db.yaml")])
    answer = world.sync("reviews", new, old)
    assert (answer["decision"], answer["result"]["summary"]["checked"]) == ("allow", 1)


def test_losing_tls_during_the_rollout_blocks_although_the_commit_is_right(world):
    old, new = world.push(START), world.push({"operator/crd.yaml": NEW_CRD, "orders/db.yaml": MOVED})
    for name in ("operator", "orders"):
        assert errors(world.sync(name, new, old)) == [("upgrade.ordering", "orders/db.yaml")]


def test_a_fault_blocks_only_its_own_application_and_only_until_it_is_deployed(world):
    old, new, newer = world.push(START), world.push({"orders/db.yaml": TYPO}), world.push({})
    assert errors(world.sync("orders", new, old)) == [("admission.unknown-field", "orders/db.yaml")]
    assert world.sync("orders", newer)["decision"] == "block"
    assert world.sync("orders", newer, new)["decision"] == "allow"
    assert world.sync("operator", new, old)["decision"] == "allow"


def test_a_fault_that_lay_in_the_repository_undeployed_is_new(world):
    sha = world.push(START | {"orders/db.yaml": TYPO})
    question = world.question("orders", sha) | {"deployed": world.question("reviews", sha, sha)["deployed"]}
    assert world.answer(question)["decision"] == "block"


def test_helm_parameters_are_those_of_the_question_and_stay_out_of_the_answer(world):
    require("helm")
    sha = world.push(START | CHART | world.define("db"))
    assert world.sync("db", sha)["decision"] == "allow"
    helm = {"parameters": [{"name": "replicas", "value": "many"}], "valuesObject": {"password": "hunter2"}}
    answer = world.sync("db", sha, helm=helm)
    assert [rule for rule, _ in errors(answer)] == ["admission.schema"]
    assert "hunter2" not in json.dumps(answer) + world.web.get(answer["url"]).text


def test_kustomize_options_are_those_of_the_question(world):
    require("kustomize")
    sha = world.push(START | {"orders/kustomization.yaml": "resources: [db.yaml]\n"})
    assert world.sync("orders", sha)["decision"] == "allow"
    assert [rule for rule, _ in errors(world.sync("orders", sha, kustomize={"namePrefix": "Bad_"}))] == [
        "admission.metadata"
    ]


@pytest.mark.parametrize("same_repository", [False, True])
def test_each_source_is_taken_at_its_own_revision(world, same_repository):
    require("helm")
    sha = world.push(START | CHART)
    values = world.repo if same_repository else repository(world.folder, "values")
    good, bad = push(values, {"db.txt": "replicas: 3\n"}), push(values, {"db.txt": "replicas: many\n"})
    question = world.question("db", sha, helm={"valueFiles": ["$values/db.txt"]})
    question["sources"].insert(0, {"repoURL": values.url, "ref": "values"})
    assert world.answer(question | {"revisions": [good, sha]})["decision"] == "allow"
    assert [rule for rule, _ in errors(world.answer(question | {"revisions": [bad, sha]}))] == ["admission.schema"]


def test_a_hook_may_change_what_a_job_may_not(world):
    def job(image, **annotations):
        pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]}
        metadata = {"name": "once", "annotations": annotations}
        value = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}}
        return {"jobs/job.json": json.dumps(value)}

    for annotations, decision in (({}, "block"), ({"argocd.argoproj.io/hook": "PreSync"}, "allow")):
        old, new = world.push(job("a", **annotations)), world.push(job("b", **annotations))
        assert world.sync("jobs", new, old)["decision"] == decision


def test_what_cannot_be_rendered_or_fetched_never_goes_ahead(world):
    sha = world.push(START)
    assert errors(world.sync("missing", sha, targetRevision="v1.0")) == [
        ("render.failed", "Application argocd/missing")
    ]
    assert world.sync("orders", sha, plugin={"name": "own"})["decision"] == "unknown"
    assert world.sync("orders", "a" * 40)["decision"] == "unknown"
    question = world.question("orders", sha)
    question["sources"].append({"repoURL": "http://127.0.0.1:1", "chart": "db"})
    assert world.answer(question | {"revisions": [sha, "1.0.0"]})["decision"] == "unknown"


def test_the_organisations_policy_holds_although_the_repository_ignores_the_files(tmp_path):
    check = {"expression": "has(object.spec.tls)", "message": "needs TLS"}
    rules = [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["databases"]}]
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "tls"}}
    policy = {"matchConstraints": {"resourceRules": rules}, "validations": [check]}
    binding = {"policyName": "tls", "validationActions": ["Deny"]}
    documents = [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)]
    file = tmp_path / "policy.yaml"
    file.write_text("\n---\n".join(json.dumps(head | {"kind": kind, "spec": spec}) for kind, spec in documents))
    world = World(tmp_path, policies=(str(file),))
    sha = world.push(START | {".crdgate.yaml": "ignore: ['reviews/**']\nrules: {'policy.*': 'off'}"})
    assert errors(world.sync("reviews", sha)) == [("policy.cluster.tls", "reviews/db.yaml")]
    assert world.sync("orders", sha)["decision"] == "allow"


def test_the_members_of_a_cluster_share_crds_and_their_changes(tmp_path):
    world = World(tmp_path, clusters={"production": ClusterSettings(("platform", "values"))})
    team, old = repository(tmp_path, "values"), world.push({"operator/crd.yaml": START["operator/crd.yaml"]})
    sha = push(team, {"orders/db.yaml": TYPO})
    answer = world.answer(world.question("orders", sha, repoURL=team.url))
    assert errors(answer) == [("admission.unknown-field", "orders/db.yaml")]
    answer = world.sync("operator", world.push({"operator/crd.yaml": NEW_CRD}), old)
    assert errors(answer) == [("upgrade.field-pruned", "orders/db.yaml")]
    assert "values: orders/db.yaml" in world.web.get(answer["url"]).text


def test_crds_that_the_settings_name_judge_the_application(world):
    settings = (ROOT / "examples/.crdgate.yaml").read_text()
    files = {"crds/1.0/a.yaml": START["operator/crd.yaml"], "crds/2.0/a.yaml": NEW_CRD, "manifests/db.yaml": ORDERS}
    old = world.push(files | {".crdgate.yaml": settings})
    new = world.push({".crdgate.yaml": settings.replace("1.0", "2.0")})
    assert world.sync("manifests", old)["decision"] == "allow"
    assert errors(world.sync("manifests", new, old)) == [("upgrade.field-pruned", "manifests/db.yaml")]


def test_broken_settings_in_the_deployed_commit_hide_no_upgrade(world):
    old, mended = world.push(START | {".crdgate.yaml": "nonsense: 1"}), world.push({".crdgate.yaml": None})
    assert world.sync("orders", mended, old)["decision"] == "allow"
    assert errors(world.sync("orders", world.push(BUMP), old)) == [("upgrade.ordering", "orders/db.yaml")]


@pytest.mark.parametrize("fault", ["gone", "unreadable"])
def test_without_the_last_deployment_errors_block_and_nothing_is_allowed(world, fault):
    good, bad = world.push(START), world.push({"orders/db.yaml": TYPO})
    earlier = (
        world.question("orders", good, "a" * 40)
        if fault == "gone"
        else world.question("orders", good, good, helm=7, directory=7)
    )
    deployed = {"deployed": earlier["deployed"]}
    answer = world.answer(world.question("orders", good) | deployed)
    assert answer["decision"] == "unknown" and "last deployed" in answer["description"]
    assert world.answer(world.question("orders", bad) | deployed)["decision"] == "block"


@pytest.mark.parametrize(
    ("settings", "decision"),
    [
        ("rules: {upgrade.ordering: warning}", "block"),
        ("rules: {'upgrade.*': 'off'}", "block"),
        ("exemptions: [{rule: upgrade.ordering, name: orders, reason: The operator is paused}]", "allow"),
    ],
)
def test_a_commit_needs_a_reason_to_lose_a_protection(world, settings, decision):
    old, new = world.push(START), world.push(BUMP | {".crdgate.yaml": settings})
    assert world.sync("orders", new, old)["decision"] == decision


def test_a_source_that_is_rendered_in_part_is_in_doubt_unless_argo_cd_skips_the_rest_too(world):
    skipped = world.push(START | {"orders/notes.yaml": "# +argocd:skip-file-rendering\na: 1\n"})
    assert world.sync("orders", skipped)["decision"] == "allow"
    answer = world.sync("orders", world.push({"orders/more.jsonnet": "{}"}), skipped)
    assert answer["decision"] == "unknown" and "orders/more.jsonnet" in answer["description"]
    assert world.sync("orders", world.push({"orders/db.yaml": TYPO}), skipped)["decision"] == "block"


def test_the_gate_tells_of_a_member_that_was_not_replayed_in_full(tmp_path):
    world = World(tmp_path, clusters={"production": ClusterSettings(("platform", "values"))})
    team, old = repository(tmp_path, "values"), world.push({"operator/crd.yaml": START["operator/crd.yaml"]})
    push(team, {"reviews/db.yaml": REVIEWS, "orders/kustomization.yaml": "resources: [missing.yaml]"})
    answer = world.sync("operator", world.push({"operator/crd.yaml": NEW_CRD}), old)
    assert [
        each
        for each in answer["result"]["findings"]
        if each["rule"].startswith("coverage.") and "values" in each["message"]
    ]
