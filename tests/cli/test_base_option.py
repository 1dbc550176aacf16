import json

import pytest

from tests.support import WorkRepo, run_crdgate
from tests.support.engine import INTEGER, crd, resource, struct

BAD = json.dumps(resource({"typo": 1}))


@pytest.fixture
def repo(tmp_path):
    repo = WorkRepo(tmp_path / "repo")
    repo.commit({"vendor/crd.json": json.dumps(crd()), "apps/a.json": BAD})
    return repo


def new_flags(folder, *words):
    run = run_crdgate("check", *words, "--base", "HEAD", "--format", "json", cwd=folder)
    return run.returncode, {finding["file"]: finding["new"] for finding in json.loads(run.stdout)["findings"]}


def test_uncommitted_work_is_compared_with_the_commit_from_any_folder(repo):
    assert new_flags(repo.path / "apps", "--crds", "../vendor") == (0, {"a.json": False})
    (repo.path / "apps/b.json").write_text(BAD.replace("orders", "other"))
    assert new_flags(repo.path) == (1, {"apps/a.json": False, "apps/b.json": True})


def test_a_folder_that_the_commit_lacks_is_all_new(repo):
    (repo.path / "team").mkdir()
    (repo.path / "team/.crdgate.yaml").write_text("")
    (repo.path / "team/b.json").write_text(BAD)
    assert new_flags(repo.path, "team", "--crds", "vendor") == (1, {"team/b.json": True})


def test_given_crds_are_taken_from_the_commit_too(repo):
    repo.commit({"apps/a.json": json.dumps(resource({"replicas": 1}))})
    (repo.path / "vendor/crd.json").write_text(json.dumps(crd(struct(replicas={**INTEGER, "minimum": 2}))))
    assert new_flags(repo.path, "apps", "--crds", "vendor") == (1, {"apps/a.json": True})


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--base", "nope"], "names no commit"),
        (["--base=--all"], "names no commit"),
        (["-", "--base", "HEAD"], "git repository"),
        (["--base", "HEAD", "--old", "apps"], "one of them"),
    ],
)
def test_a_base_that_cannot_be_used_is_refused(repo, words, cause):
    run = run_crdgate("check", *words, cwd=repo.path, input="")
    assert run.returncode == 2
    assert cause in run.stderr


def test_a_renamed_file_keeps_its_history_when_it_is_named_alone(repo):
    repo.git("mv", "apps/a.json", "apps/b.json")
    assert new_flags(repo.path, "apps/b.json", "--crds", "vendor") == (0, {"apps/b.json": False})


def test_a_renamed_crd_file_hides_nothing(repo):
    repo.commit({"apps/a.json": json.dumps(resource({"replicas": 1}))})
    repo.git("mv", "vendor/crd.json", "vendor/v2.json")
    (repo.path / "vendor/v2.json").write_text(json.dumps(crd(struct(replicas={**INTEGER, "minimum": 2}))))
    assert new_flags(repo.path, "apps", "--crds", "vendor/v2.json") == (1, {"apps/a.json": True})
