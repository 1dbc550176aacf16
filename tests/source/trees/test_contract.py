"""What every kind of tree must do alike."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crdgate.core.errors import Dangling, LeavesTree, TooLarge, TreeError
from crdgate.source.trees import FolderTree, GitTree, MemoryTree
from tests.support import WorkRepo

ODD_NAMES = ["odd/with space", "odd/tab\tand\nline", 'odd/"quoted"\\', "odd/-dash", "odd/größe", "odd/latin-\udce9"]
FILES = {
    "top.yaml": b"top",
    "apps/a.yaml": b"0123456789",
    "apps/deep/b.yaml": b"\0binary\n\n",
    "apps-old/empty.yaml": b"",
    **{name: os.fsencode(name) for name in ODD_NAMES},
}
LINKS = {
    "links/file": "../apps/a.yaml",
    "links/folder": "../apps/deep",
    "links/chain": "folder/b.yaml",
    "links/root": "..",
    "links/dangling": "missing.yaml",
    "links/loop": "loop",
    "links/out": "../../outside.yaml",
    "links/git": "../.git/config",
}


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = WorkRepo(tmp_path_factory.mktemp("contract") / "repo")
    outside = repo.path.parent / "outside.yaml"
    outside.write_text("not for reading")
    repo.git("tag", "files", repo.commit(FILES))
    (repo.path / "links").mkdir()
    for path, target in {**LINKS, "links/absolute": outside}.items():
        (repo.path / path).symlink_to(target)
    repo.commit()
    return repo


@pytest.fixture(scope="module", params=["folder", "git", "memory"])
def tree(request, repo, tmp_path_factory):
    if request.param == "folder":
        copy = WorkRepo(tmp_path_factory.mktemp("folder"))
        copy.commit(FILES)
        tree = FolderTree(copy.path)
    else:
        tree = GitTree(repo.path, "files") if request.param == "git" else MemoryTree(FILES)
    with tree:
        yield tree


@pytest.fixture(scope="module", params=["folder", "git"])
def linked(request, repo):
    with FolderTree(repo.path) if request.param == "folder" else GitTree(repo.path / ".git", "HEAD") as tree:
        yield tree


def test_a_walk_lists_every_file_in_order_and_each_reads_back(tree):
    assert tree.walk() == sorted(FILES)
    assert {path: tree.read(path, 100) for path in tree.walk()} == FILES
    assert tree.submodules() == {}


@pytest.mark.parametrize("folder", ["apps", "apps/", "./apps", "odd/../apps"])
def test_a_walk_of_a_folder_stays_below_it(tree, folder):
    assert tree.walk(folder) == ["apps/a.yaml", "apps/deep/b.yaml"]


def test_a_walk_of_a_file_gives_the_file(tree):
    assert tree.walk("./apps/a.yaml") == ["apps/a.yaml"]


def test_kind_tells_files_from_folders_and_from_nothing(tree):
    kinds = {"": "folder", "apps/deep": "folder", "top.yaml": "file", "app": None, "..": None, ".git": None}
    assert {path: tree.kind(path) for path in kinds} == kinds


def test_children_are_paths_one_level_down(tree):
    assert tree.children("") == ["apps", "apps-old", "odd", "top.yaml"]
    assert tree.children("apps") == ["apps/a.yaml", "apps/deep"]
    with pytest.raises(TreeError, match="not a folder"):
        tree.children("top.yaml")


@pytest.mark.parametrize("path", ["..", "../outside.yaml", "apps/../../repo/top.yaml", "/top.yaml", ".git/config"])
def test_a_path_out_of_the_tree_is_refused(tree, path):
    for use in (tree.resolve, tree.walk, tree.children, lambda path: tree.read(path, 100)):
        with pytest.raises(LeavesTree):
            use(path)


@pytest.mark.parametrize("path", ["missing", "missing/../top.yaml", "top.yaml/below", "nul\0"])
def test_a_missing_path_is_an_error_and_not_an_empty_walk(tree, path):
    with pytest.raises(Dangling, match="does not exist"):
        tree.walk(path)


def test_a_file_over_the_limit_is_refused_and_one_at_it_is_read(tree):
    with pytest.raises(TooLarge, match="10 bytes, over the limit of 9"):
        tree.read("apps/a.yaml", 9)
    assert tree.read("apps/a.yaml", 10) == b"0123456789"


def test_a_folder_cannot_be_read(tree):
    with pytest.raises(TreeError, match="is a folder"):
        tree.read("apps", 100)


def test_symlinks_are_listed_but_not_entered(linked):
    assert linked.walk("links") == sorted([*LINKS, "links/absolute"])
    assert linked.walk("links/dangling") == ["links/dangling"]
    assert linked.walk("links/folder") == ["apps/deep/b.yaml"]


def test_symlinks_are_followed_in_any_part_of_a_path(linked):
    assert linked.resolve("links/chain") == "apps/deep/b.yaml"
    assert linked.resolve("links/folder/../a.yaml") == "apps/a.yaml"
    assert linked.read("links/root/links/file", 10) == b"0123456789"
    assert linked.kind("links/folder") == "folder"


@pytest.mark.parametrize(
    ("path", "error", "message"),
    [
        ("links/dangling", Dangling, "it is a symlink to missing.yaml"),
        ("links/loop", Dangling, "loop of symlinks"),
        ("links/out", LeavesTree, "outside the repository"),
        ("links/absolute", LeavesTree, "outside the repository"),
        ("links/root/..", LeavesTree, "links/root is a symlink"),
        ("links/git", LeavesTree, "git's own files"),
    ],
)
def test_a_bad_symlink_is_explained(linked, path, error, message):
    assert linked.kind(path) is None
    with pytest.raises(error, match=message):
        linked.read(path, 100)


@given(st.lists(st.sampled_from(["..", ".", "links", "apps", "deep", "root", "folder", "file", "out"]), max_size=6))
def test_a_path_that_resolves_leads_where_the_system_says(repo, linked, names):
    path = "/".join(names)
    if linked.kind(path):
        assert (repo.path / path).resolve(strict=True) == repo.path.resolve() / linked.resolve(path)
    elif (repo.path / path).exists():
        with pytest.raises(LeavesTree):
            linked.resolve(path)
