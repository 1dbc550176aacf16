"""The resources that Flux lists for a folder with no kustomization file."""

import contextlib
from collections.abc import Iterator

from pathspec import GitIgnoreSpec

from crdgate.core.errors import TreeError
from crdgate.core.findings import Finding, Skip
from crdgate.render.flux.sources import FluxSource
from crdgate.render.model import KUSTOMIZATION_NAMES, Context, Rendered
from crdgate.source.trees import Tree
from crdgate.source.trees.base import join

# Of the files that Flux leaves out of an artifact, those that can be YAML.
_DEFAULT_IGNORES = """
.github/
.circleci/
.travis.yml
.gitlab-ci.yml
appveyor.yml
.drone.yml
cloudbuild.yaml
codeship-services.yml
codeship-steps.yml
.goreleaser.yml
.sops.yaml
.flux.yaml
"""
_IGNORE_FILE_BYTES = 1024 * 1024

Rules = list[tuple[str, GitIgnoreSpec]]  # each with the folder to which it is relative; the last match wins


def scan(source: FluxSource, folder: str, context: Context, notes: Rendered) -> list[str]:
    """Lists files, and folders that have a kustomization. Skips and findings go into `notes`."""
    tree = source.input.tree
    rules = [("", _spec(_DEFAULT_IGNORES))]
    steps = folder.split("/") if folder else []
    for depth in range(len(steps)):
        rules += _own_rules(tree, "/".join(steps[:depth]))
    resources = []
    for path, ignored in _walk(tree, folder, rules, [("", _spec(source.ignore))], set(tree.walk(folder))):
        if tree.kind(path) == "folder":
            resources.append(path)
            continue
        objects, findings = context.reader.read(source.input, path)
        shown = source.input.shown(path)
        if ignored:
            notes.inputs.add(path)
            if objects:
                notes.skips.append(
                    Skip(code="not-applied", reason="ignored by its Flux source", count=len(objects), file=shown)
                )
        elif objects or findings:
            resources.append(path)
        elif context.reader.has_content(source.input, path):
            notes.findings.append(_not_kubernetes(shown, notes.entry, source.certain))
    return resources


def _walk(tree: Tree, folder: str, rules: Rules, last: Rules, tracked: set[str]) -> Iterator[tuple[str, bool]]:
    rules = rules + _own_rules(tree, folder)
    for path in tree.children(folder):
        kind = tree.kind(path)
        if kind == "file" and path in tracked and path.endswith((".yaml", ".yml")):
            yield path, _is_ignored(path, rules + last)
        elif kind == "folder" and tree.resolve(path) == path:
            own = next((name for name in KUSTOMIZATION_NAMES if join(path, name) in tracked), None)
            if own and not _is_ignored(join(path, own), rules + _own_rules(tree, path) + last):
                yield path, False
            else:
                yield from _walk(tree, path, rules, last, tracked)


def _own_rules(tree: Tree, folder: str) -> Rules:
    try:
        patterns = tree.read(join(folder, ".sourceignore"), _IGNORE_FILE_BYTES)
    except TreeError:
        return []
    return [(folder, _spec(patterns.decode(errors="replace")))]


def _spec(patterns: str) -> GitIgnoreSpec:
    valid = []
    for line in patterns.splitlines():
        with contextlib.suppress(ValueError):  # as in git, a malformed pattern matches nothing
            GitIgnoreSpec.from_lines([line])
            valid.append(line)
    return GitIgnoreSpec.from_lines(valid)


def _is_ignored(path: str, rules: Rules) -> bool:
    for folder, spec in reversed(rules):
        ignored = spec.check_file(path.removeprefix(f"{folder}/")).include
        if ignored is not None:
            return ignored
    return False


def _not_kubernetes(file: str, entry: str, certain: bool) -> Finding:
    return Finding(
        rule="render.failed" if certain else "coverage.unresolved",
        severity="error" if certain else "warning",
        file=file,
        message=f"Flux cannot build {entry}: it reads every YAML file in its folder, and this is no Kubernetes object.",
        help="List the file in .sourceignore, or add a kustomization.yaml that names the manifests.",
    )
