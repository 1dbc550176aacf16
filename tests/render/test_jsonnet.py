"""Jsonnet in an Argo CD directory source."""

import os

import pytest

from crdgate.core.kube_version import KubeVersion
from crdgate.core.limits import Limits
from crdgate.render import process
from crdgate.render.argo import follow, jsonnet
from crdgate.render.model import Context, ObjectIndex
from crdgate.source.downloads import Downloads
from crdgate.source.inputs import Input, Reader
from crdgate.source.objects import FileOrigin, Manifest
from crdgate.source.trees import FolderTree
from tests.engine.test_gaps import KEEP, URL, application
from tests.support.engine import check_files, tree

QUEUE = """\
function(name, spec={}) {
  apiVersion: 'shop.example.com/v1', kind: 'Queue', metadata: { name: name }, spec: spec,
}
"""
LIBRARY = {"lib/queue.libsonnet": QUEUE}


def queue(name, spec="{}"):
    return f"(import '../lib/queue.libsonnet')({name}, {spec})"


def deploy(files, limits=None, **options):
    repository = Input(tree(LIBRARY | files) if type(files) is dict else files)
    context = Context(repository, Reader(limits or Limits()), KubeVersion(), Downloads(), (URL,))
    app = Manifest(application("app", directory={"jsonnet": options}), FileOrigin("app.json"))
    (rendered,) = follow(app, context, ObjectIndex(dict))
    return rendered


def names(rendered):
    assert (rendered.findings, rendered.skips) == ([], [])
    return [manifest.name for manifest in rendered.manifests]


def failure(rendered):
    (finding,) = rendered.findings
    assert (finding.rule, [skip.code for skip in rendered.skips]) == ("render.failed", ["render-failed"])
    return finding


@pytest.mark.parametrize(
    ("code", "wanted"),
    [
        (queue("'a'"), ["a"]),
        (f"[{queue('name')} for name in ['a', 'b']] + [null]", ["a", "b"]),
        (f"{{apiVersion: 'v1', kind: 'List', items: [{queue(repr('é'))}]}}", ["é"]),
        (f"std.trace('a note', {queue(repr('a'))})", ["a"]),
        ("[]", []),
        ("null", []),
    ],
)
def test_it_gives_an_object_or_a_list(code, wanted):
    assert names(deploy({"app/main.jsonnet": code})) == wanted


@pytest.mark.parametrize("code", ["{}", "'text'", "[1]", f"[[{queue(repr('a'))}]]", f"{{a: {queue(repr('a'))}}}"])
def test_anything_else_fails(code):
    finding = failure(deploy({"app/main.jsonnet": code}))
    assert finding.file == "app/main.jsonnet"
    assert "a Kubernetes object or a list of them" in finding.message


def test_variables_and_arguments_are_text_or_code_with_the_build_environment():
    code = "function(a, b) " + queue("'q'", "{a: a, b: b, c: std.extVar('c'), d: std.extVar('d')}")
    rendered = deploy(
        {"app/main.jsonnet": code, "app/d.libsonnet": "[4]"},
        tlas=[
            {"name": "a", "value": "1 + 1"},
            {"name": "b", "value": "0"},
            {"name": "b", "value": "1 + 1", "code": True},
        ],
        extVars=[
            {"name": "c", "value": "${ARGOCD_APP_NAME}-$$-$HOME"},
            {"name": "d", "value": "import 'd.libsonnet'", "code": True},
        ],
    )
    assert rendered.manifests[0].value["spec"] == {"a": "1 + 1", "b": 2, "c": "app-$-", "d": [4]}


def test_an_import_is_beside_its_file_or_else_in_the_last_lib_that_has_it():
    files = {
        f"{folder}/{name}.txt": folder
        for folder, has in {"app": "a", "one": "abc", "two": "ab"}.items()
        for name in has
    }
    files["app/empty"] = ""
    spec = "{a: importstr 'a.txt', b: importstr 'b.txt', c: importbin 'c.txt', d: importstr 'empty'}"
    code = "local unused = import 'missing.libsonnet'; " + queue("'q'", spec)
    rendered = deploy(files | {"app/main.jsonnet": code}, libs=["one", "/two", "missing"])
    assert rendered.manifests[0].value["spec"] == {"a": "app", "b": "two", "c": list(b"one"), "d": ""}
    assert rendered.inputs == {*LIBRARY, "app/main.jsonnet", "app/a.txt", "two/b.txt", "one/c.txt", "app/empty"}


@pytest.mark.parametrize(
    ("code", "file", "line", "cause"),
    [
        ("{\n  a: 1 b }", "app/main.jsonnet", 2, "Expected a comma"),
        ("import '../lib/bad.libsonnet'", "lib/bad.libsonnet", 3, "give a size"),
        ("\nimport 'gone.libsonnet'", "app/main.jsonnet", 2, "cannot import gone.libsonnet: there is no such file"),
        ("std.extVar('env')", "app/main.jsonnet", 1, "Undefined external variable: env"),
        ("function(env) []", "app/main.jsonnet", None, "Missing argument: env"),
        ("local f(n) = f(n + 1) + 1; f(0)", "app/main.jsonnet", 1, "max stack frames exceeded"),
        ("import 'main.jsonnet'", "app/main.jsonnet", 1, "max stack frames exceeded"),
    ],
)
def test_a_failure_points_at_its_line(code, file, line, cause):
    rendered = deploy({"app/main.jsonnet": code, "lib/bad.libsonnet": "\n\nerror 'give a size'"})
    finding = failure(rendered)
    assert (finding.file, finding.line) == (file, line)
    assert cause in finding.message
    assert file in rendered.inputs


@pytest.fixture
def on_disk(tmp_path):
    """A repository with a file beside it."""
    (tmp_path / "outside.txt").write_text("private")
    for folder in ("app", "lib", ".git"):
        (tmp_path / "repo" / folder).mkdir(parents=True)
    (tmp_path / "repo/lib/queue.libsonnet").write_text(QUEUE)
    (tmp_path / "repo/.git/config").write_text("")
    os.symlink("../../outside.txt", tmp_path / "repo/app/link.txt")
    os.symlink(tmp_path, tmp_path / "repo/app/folder")
    return tmp_path / "repo"


@pytest.mark.parametrize("keyword", ["import", "importstr", "importbin"])
@pytest.mark.parametrize(
    "name", ["../../outside.txt", "{}/outside.txt", "link.txt", "folder/outside.txt", "../.git/config"]
)
def test_nothing_outside_the_repository_is_read(on_disk, keyword, name):
    (on_disk / "app/main.jsonnet").write_text(f"error std.toString({keyword} '{name.format(on_disk.parent)}')")
    message = failure(deploy(FolderTree(on_disk))).message
    assert any(cause in message for cause in ("outside the repository", "an absolute path", "git's own files"))
    assert "private" not in message


def test_a_lib_outside_the_repository_is_refused():
    assert "outside the repository" in failure(deploy({"app/main.jsonnet": "[]"}, libs=["../vendor"])).message


def test_a_symlink_inside_the_repository_is_followed_and_one_to_nothing_is_skipped(on_disk):
    os.symlink("../lib", on_disk / "app/vendor")
    os.symlink("gone", on_disk / "app/old.jsonnet")
    (on_disk / "app/main.jsonnet").write_text("(import 'vendor/queue.libsonnet')('a')")
    rendered = deploy(FolderTree(on_disk))
    assert ([manifest.name for manifest in rendered.manifests], rendered.findings) == (["a"], [])
    assert "lib/queue.libsonnet" in rendered.inputs


@pytest.mark.parametrize(
    ("code", "limits", "cause"),
    [
        ("local f(n) = if n == 0 then 0 else f(n - 1) + f(n - 1); f(99)", Limits(render_seconds=1), "within 1 seconds"),
        ("std.repeat('long', 9999)", Limits(file_bytes=1000), "printed more than 4,000 bytes"),
        ("std.range(0, 2000000000)", Limits(), "MiB of memory"),
    ],
)
def test_the_render_limits_hold(code, limits, cause):
    assert cause in failure(deploy({"app/main.jsonnet": code}, limits)).message


@pytest.mark.parametrize(("render_seconds", "allowed"), [(120, 15), (800, 100), (16, 5), (4, 4)])
def test_a_file_gets_a_share_of_the_time_of_a_render(monkeypatch, render_seconds, allowed):
    def time_out(program, arguments, folder, limits, **options):
        raise process.RenderFailed(f"after {limits.render_seconds:g} seconds")

    monkeypatch.setattr(jsonnet, "run_renderer", time_out)
    rendered = deploy({"app/main.jsonnet": "'never cached'"}, Limits(render_seconds=render_seconds))
    assert f"after {allowed} seconds" in failure(rendered).message


def test_it_runs_again_only_when_what_it_read_changes(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    runs = []
    monkeypatch.setattr(
        jsonnet, "run_renderer", lambda *args, **more: runs.append(1) or process.run_renderer(*args, **more)
    )
    files = {"app/main.jsonnet": queue("importstr 'name'"), "lib/name": "a"}
    first, again = deploy(files, libs=["lib"]), deploy(files | {"lib/other": ""}, libs=["lib"])
    assert (names(first), names(again), again.inputs, len(runs)) == (["a"], ["a"], first.inputs, 1)
    assert names(deploy(files | {"lib/name": "b"}, libs=["lib"])) == ["b"]
    assert names(deploy(files | {"app/name": "nearer"}, libs=["lib"])) == ["nearer"]


def test_a_finding_is_traced_to_the_file_and_imported_manifests_are_not_checked_alone():
    files = KEEP | {
        "argo.json": application("app"),
        "app/main.jsonnet": "(import '../base.json') {\n spec+: {\n replicas: 0}}",
    }
    files["base.json"] = {"apiVersion": "shop.example.com/v1", "kind": "Queue", "metadata": {"name": "a"}}
    files["base.json"]["spec"] = {"replicas": "to be set"}
    found = [finding for finding in check_files(files, remotes=(URL,)).findings if finding.fails]
    assert [(finding.rule, finding.file, finding.line) for finding in found] == [
        ("admission.schema", "app/main.jsonnet", 3)
    ]
