import json
import subprocess

import pytest

from crdgate import api
from tests.support import run_crdgate
from tests.support.engine import crd, resource


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "repo/apps").mkdir(parents=True)
    (tmp_path / "repo/.crdgate.yaml").write_text("")
    (tmp_path / "crd.json").write_text(json.dumps(crd()))
    (tmp_path / "repo/apps/bad.json").write_text(json.dumps(resource({"replicsa": 1})))
    (tmp_path / "repo/good.txt").write_text(json.dumps(resource({"replicas": 1}, name="good")))
    return tmp_path / "repo"


def test_files_are_named_from_the_working_directory(repo):
    run = run_crdgate("check", "--crds", "../../crd.json", "--format", "json", cwd=repo / "apps")
    report = json.loads(run.stdout)
    assert (run.returncode, report["findings"][0]["file"]) == (1, "bad.json")
    assert report["schemas"][0]["source"] == "../../crd.json"


def test_a_named_file_is_read_whatever_it_is_called(repo):
    assert run_crdgate("check", "good.txt", "--crds", "../crd.json", cwd=repo).returncode == 0


def test_a_dash_reads_standard_input(repo):
    run = run_crdgate("check", "-", "--crds", "../crd.json", cwd=repo, input=(repo / "apps/bad.json").read_text())
    assert run.returncode == 1
    assert "<stdin>:1:" in run.stdout


def test_a_dangling_symlink_is_a_finding_and_the_rest_is_checked(repo):
    (repo / "gone.yaml").symlink_to("nowhere.yaml")
    result = api.check(repo, crds=[repo.parent / "crd.json"])
    assert sorted(finding.rule for finding in result.findings) == ["admission.unknown-field", "yaml.unreadable"]


def test_the_api_knows_the_repository_by_its_remotes_as_the_command_does(repo):
    url = "https://git.invalid/team/fleet.git"
    for words in (["init", "-q"], ["remote", "add", "origin", url]):
        subprocess.run(["git", *words], cwd=repo, check=True)
    spec = {"source": {"repoURL": url, "path": "gone"}, "destination": {"name": "in-cluster"}}
    application = resource(spec, kind="Application", apiVersion="argoproj.io/v1alpha1")
    (repo / "application.json").write_text(json.dumps(application))
    printed = json.loads(run_crdgate("check", "--format", "json", cwd=repo).stdout)
    rules = sorted(finding.rule for finding in api.check(repo).findings)
    assert rules == sorted(finding["rule"] for finding in printed["findings"])
    assert "render.failed" in rules


def test_a_symlinked_folder_is_followed(repo):
    (repo / "team").mkdir()
    (repo / "team/apps").symlink_to("../apps")
    (repo / "apps/back").symlink_to("../team")
    assert not api.check(repo / "team", crds=[repo.parent / "crd.json"]).passed


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["missing"], "missing does not exist"), (["--crds", "apps"], "CustomResourceDefinition"), ([""], "empty")],
)
def test_what_cannot_run_exits_with_2_and_names_the_cause(repo, words, cause):
    run = run_crdgate("check", *words, cwd=repo)
    assert (run.returncode, run.stdout) == (2, "")
    assert cause in run.stderr
