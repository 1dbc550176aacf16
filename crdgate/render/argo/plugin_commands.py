"""Reads a plugin's commands, to tell whether they are a plain kustomize or helm call. Nothing here runs them."""

import getopt
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from crdgate.core.fields import items

CLUSTER_APIS = "cluster/v1"  # stands for the value of $KUBE_API_VERSIONS
_SHELLS = ("sh", "bash", "ash", "dash")
_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\."""
_TOKEN = re.compile(
    r"(?P<ignored>[ \t\r]+|\\\r?\n|#[^\n]*|[12&]?> */dev/null|[12]?>&[12]|\|\| *true\b)"
    r"|(?P<operator>&&|[;\n]|\|(?!\|)\s*)"
    rf"|(?P<word>(?:(?!\\\r?\n)(?:{_QUOTED}|[^\s'\"\\;&|<>()`*?\[~]))++)|.",
    re.DOTALL,
)
_VARIABLE = r"\\.|\$(?:(?P<name>\w+)|\{(?P<braced>\w+)(?::-(?P<default>[^}$'\"\\]*))?\})|(?P<other>[$`])"
_IN_QUOTES = re.compile(_VARIABLE, re.DOTALL)
_IN_WORD = re.compile(rf"(?P<quoted>{_QUOTED})|{_VARIABLE}", re.DOTALL)

# Commands that change nothing which is rendered. crdgate fetches a chart's dependencies itself.
_HARMLESS = re.compile(
    r"(true|:|set( [-+]\w+( \w+)?)+|export( (HELM|XDG)_\w+_HOME=\S*)+"
    r"|helm (dep|dependency|dependencies) (build|update|up)( .*)?|helm (repo (add|update|up)|registry login)( .*)?)"
)
_KUSTOMIZE_FLAGS = (
    "enable-helm enable-alpha-plugins enable-exec load-restrictor= load_restrictor= reorder= helm-command= "
    "helm-kube-version= helm-api-versions="
).split()
_HELM_FLAGS = (
    "namespace= name-template= values= set= set-string= kube-version= api-versions= include-crds skip-crds "
    "skip-schema-validation skip-tests dependency-update create-namespace debug"
).split()
_SHORT_FLAGS = {"-n": "--namespace", "-f": "--values", "-a": "--api-versions"}
_ASSIGNMENT = re.compile(r"(?:\{[^{}]*\}|\\.|[^,])+", re.DOTALL)


class _NotPlain(Exception):
    pass


@dataclass(frozen=True)
class Call:
    tool: str  # kustomize or helm
    path: str = "."  # from the Application's folder
    options: dict[str, Any] = field(default_factory=dict)  # as in a source's `helm`, or as kustomize's `build` takes
    is_piped: bool = False  # another program changes its output
    apis: tuple[str, ...] | None = None  # what it gives helm in place of the cluster's


def read_call(spec: dict[str, Any], variables: Mapping[str, str]) -> Call | None:
    """The one call that a plugin's `init` and `generate` come to, if they do."""
    try:
        init, generate = (
            [pipe for pipe in _pipelines(spec.get(step), variables) if not all(map(_is_harmless, pipe))]
            for step in ("init", "generate")
        )
        if len(generate) != 1 or any(len(pipe) > 1 or pipe[0][0] != "echo" for pipe in init):
            return None
        first, *filters = generate[0]
        return replace(_call(first), is_piped=bool(filters))
    except (_NotPlain, getopt.GetoptError):
        return None


def read_find(command: Any, variables: Mapping[str, str]) -> list[str] | None:
    """The patterns that `discover.find.command` looks for, if it only runs `find . -name`."""
    patterns = []
    try:
        for pipe in _pipelines(command, variables):
            match [word for word in pipe[0] if word not in ("-type", "f", "-print", "-quit")] if len(pipe) == 1 else []:
                case ["find", "." | "./", "-name", name]:
                    patterns.append(f"**/{name}")
                case ["find", "." | "./", "-maxdepth", "1", "-name", name]:
                    patterns.append(name)
                case _:
                    return None
    except _NotPlain:
        return None
    return patterns


def _is_harmless(words: list[str]) -> bool:
    return bool(_HARMLESS.fullmatch(" ".join(words)))


def _pipelines(command: Any, variables: Mapping[str, str]) -> list[list[list[str]]]:
    """Each pipeline's commands, as words. Only a shell fills in variables."""
    words = items(command, "command") and [*items(command, "command"), *items(command, "args")]
    if not all(type(word) is str for word in words):
        raise _NotPlain
    pipelines = [[words]] if words else []
    if words and posixpath.basename(words[0]) in _SHELLS:
        flags = " ".join(words[1:-1])
        if not re.fullmatch(r"(-\w+ (\w+ )?)*-[a-z]*c[a-z]*", flags):
            raise _NotPlain
        pipelines = _split(words[-1], variables)
    return [[[posixpath.basename(program), *rest] for program, *rest in pipe] for pipe in pipelines]


def _split(script: str, variables: Mapping[str, str]) -> list[list[list[str]]]:
    pipelines: list[list[list[str]]] = [[[]]]
    for token in _TOKEN.finditer(script):
        if token["word"]:
            pipelines[-1][-1] += shlex.split(_expanded(token["word"], variables))
        elif token["operator"] and token[0].startswith("|"):
            pipelines[-1].append([])
        elif token["operator"]:
            pipelines.append([[]])
        elif not token["ignored"]:
            raise _NotPlain
    if any(len(pipe) > 1 and not all(pipe) for pipe in pipelines):
        raise _NotPlain
    return [pipe for pipe in pipelines if all(pipe)]


def _expanded(word: str, variables: Mapping[str, str]) -> str:
    """The word with its variables filled in, and quoted for `shlex`."""

    def value(match: re.Match[str]) -> str:
        name = match["name"] or match["braced"] or ""
        if not (name in variables or name.startswith(("ARGOCD_ENV_", "PARAM_"))):
            raise _NotPlain  # the sidecar's own environment, or a command's output
        return variables.get(name) or match["default"] or ""

    def in_quotes(match: re.Match[str]) -> str:
        return match[0] if match[0].startswith("\\") else re.sub(r'["\\]', r"\\\g<0>", value(match))

    def in_word(match: re.Match[str]) -> str:
        if match["quoted"]:
            return _IN_QUOTES.sub(in_quotes, match[0]) if match[0].startswith('"') else match[0]
        return re.sub(r"\S+", lambda part: shlex.quote(part[0]), value(match))

    return _IN_WORD.sub(in_word, word)


def _call(words: list[str]) -> Call:
    match words:
        case ["kustomize", "build", *arguments] | ["kubectl", "kustomize", *arguments]:
            call = _kustomize(arguments)
        case ["helm", "template", *arguments]:
            call = _helm(arguments)
        case _:
            raise _NotPlain
    if any(path.startswith("/") or path == "-" for path in (call.path, *call.options.get("valueFiles", ()))):
        raise _NotPlain  # a file of the sidecar
    return call


def _kustomize(arguments: list[str]) -> Call:
    pairs, paths = getopt.gnu_getopt(arguments, "", _KUSTOMIZE_FLAGS)
    flags = {flag.replace("_", "-"): value for flag, value in pairs}
    if len(paths) > 1:
        raise _NotPlain
    unrestricted = flags.get("--load-restrictor") in ("LoadRestrictionsNone", "none")
    options = {"enable_helm": "--enable-helm" in flags, "load_restrictions": not unrestricted}
    return Call("kustomize", paths[0] if paths else ".", options, apis=_apis(pairs))


def _helm(arguments: list[str]) -> Call:
    pairs, names = getopt.gnu_getopt(arguments, "n:f:a:", _HELM_FLAGS)
    pairs = [(_SHORT_FLAGS.get(flag, flag), value) for flag, value in pairs]
    flags = dict(pairs)
    if len(names) not in (1, 2):
        raise _NotPlain

    def listed(wanted: str) -> Iterator[str]:
        """With `$` doubled, since Argo CD's own options would have their variables filled in."""
        values = (value.replace("$", "$$") for flag, value in pairs if flag == wanted)
        return (item for value in values for item in _ASSIGNMENT.findall(value))

    options = {
        "releaseName": names[0] if len(names) == 2 else flags.get("--name-template", "release-name"),
        "namespace": flags.get("--namespace"),
        "valueFiles": list(listed("--values")),
        "parameters": [
            {"name": item.partition("=")[0], "value": item.partition("=")[2], "forceString": flag == "--set-string"}
            for flag in ("--set", "--set-string")
            for item in listed(flag)
        ],
        "skipCrds": "--include-crds" not in flags,
        "skipSchemaValidation": "--skip-schema-validation" in flags,
        "kubeVersion": flags.get("--kube-version"),
    }
    return Call("helm", names[-1], options, apis=_apis(pairs))


def _apis(flags: list[tuple[str, str]]) -> tuple[str, ...] | None:
    """A plugin's helm has no cluster to ask, so it knows only what the command passes on."""
    apis = tuple(api for flag, value in flags if flag.endswith("api-versions") for api in value.split(","))
    return None if CLUSTER_APIS in apis else apis
