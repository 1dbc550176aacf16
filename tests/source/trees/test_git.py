import subprocess

import pytest

from crdgate.core.errors import TreeError
from crdgate.source.trees import FolderTree, GitTree
from tests.support import WorkRepo


@pytest.fixture
def repo(tmp_path):
    repo = WorkRepo(tmp_path)
    repo.commit({"a.yaml": "a", "b.yaml": "b"})
    return repo


def test_the_commit_is_read_and_not_the_work_tree(repo):
    repo.commit({"a.yaml": "changed"})
    with GitTree(repo.path, "HEAD~1") as tree:
        assert tree.read("a.yaml", 10) == b"a"
        assert tree.content_id("a.yaml") == repo.git("rev-parse", "HEAD~1:a.yaml")


def test_a_tree_id_such_as_a_merge_gives_is_read_like_a_commit(repo):
    assert GitTree(repo.path, repo.git("rev-parse", "HEAD^{tree}")).walk() == ["a.yaml", "b.yaml"]


def test_a_commit_with_no_files_is_an_empty_tree(repo):
    assert GitTree(repo.path, repo.commit({"a.yaml": None, "b.yaml": None})).walk() == []


@pytest.mark.parametrize("commit", ["nowhere", "--help", "1" * 40])
def test_an_unknown_commit_is_named(repo, commit):
    with pytest.raises(TreeError, match=f"cannot read commit {commit}: .+"):
        GitTree(repo.path, commit)


def test_a_submodule_without_its_files_is_reported(repo):
    (repo.path / "vendor/crds").mkdir(parents=True)
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor/crds")
    repo.commit({".gitmodules": ""})
    for tree in (GitTree(repo.path, "HEAD"), FolderTree(repo.path)):
        assert list(tree.submodules()) == ["vendor/crds"]
        assert tree.walk("vendor/crds") == []


@pytest.mark.parametrize("when", ["before listing", "after listing"])
def test_a_lost_object_does_not_stop_the_other_files(repo, when):
    blob = repo.git("rev-parse", "HEAD:a.yaml")
    listed = GitTree(repo.path, "HEAD")
    (repo.path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    with listed if when == "after listing" else GitTree(repo.path, "HEAD") as tree:
        with pytest.raises(TreeError, match="missing or damaged"):
            tree.read("a.yaml", 10)
        assert tree.read("b.yaml", 10) == b"b"


def test_a_listing_past_the_limit_is_refused(repo, monkeypatch):
    monkeypatch.setattr("crdgate.source.trees.git.MAX_LISTING_BYTES", 100)
    with pytest.raises(TreeError, match="too many files"):
        GitTree(repo.path, "HEAD")


def test_any_number_of_files_takes_two_processes_and_leaves_none(repo, monkeypatch):
    repo.commit({f"many/{number}.yaml": str(number) for number in range(200)})
    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1])
    with GitTree(repo.path, "HEAD") as tree:
        assert len({tree.read(path, 10) for path in tree.walk()}) == 202
    assert [process.returncode is not None for process in started] == [True, True]
