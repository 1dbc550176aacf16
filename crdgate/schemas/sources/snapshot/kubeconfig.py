"""Which cluster to read, and as whom: from kubeconfig files as kubectl merges them, or from the pod's own account."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from crdgate.core.errors import CouldNotRun

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_SECTIONS = ("cluster", "user", "context")
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Access:
    """A kubeconfig's `cluster` and `user`, with absolute paths."""

    cluster: dict[str, Any]
    user: dict[str, Any] = field(repr=False)


def find_access(
    kubeconfig: Path | None, context: str | None, environ: Mapping[str, str], account: Path = SERVICE_ACCOUNT
) -> Access:
    """A kubeconfig that was asked for and is missing is an error: another cluster must never stand in."""
    if kubeconfig:
        return _from_files([kubeconfig], context)
    if listed := environ.get("KUBECONFIG"):
        if files := [Path(each) for each in listed.split(os.pathsep) if os.path.exists(each)]:
            return _from_files(files, context)
        raise CouldNotRun(f"KUBECONFIG names no file that exists: {listed}")
    home = environ.get("HOME") or environ.get("USERPROFILE")
    if home and (usual := Path(home, ".kube", "config")).exists():
        return _from_files([usual], context)
    if not context and (host := environ.get("KUBERNETES_SERVICE_HOST")):
        address = f"{f'[{host}]' if ':' in host else host}:{environ.get('KUBERNETES_SERVICE_PORT', '443')}"
        cluster = {"server": f"https://{address}", "certificate-authority": str(account / "ca.crt")}
        return Access(cluster, {"tokenFile": str(account / "token")})
    raise CouldNotRun("no kubeconfig was found. Name one with --kubeconfig or KUBECONFIG.")


def _from_files(files: list[Path], context: str | None) -> Access:
    """The first file to set a name, or the current context, wins."""
    named: dict[str, dict[str, dict[str, Any]]] = {section: {} for section in _SECTIONS}
    for file in files:
        config = _read(file)
        context = context or config.get("current-context")
        for section in _SECTIONS:
            for name, entry in _entries(config, section, file):
                named[section].setdefault(name, _anchored(entry, file.absolute().parent))

    def pick(section: str, name: object) -> dict[str, Any]:
        if not name or str(name) not in named[section]:
            fault = f"has no {section} named {name}" if name else f"does not say which {section} to use"
            known = ", ".join(sorted(named[section])) or "none"
            raise CouldNotRun(f"{' or '.join(map(str, files))} {fault}. It has: {known}.")
        return named[section][str(name)]

    chosen = pick("context", context)
    return Access(pick("cluster", chosen.get("cluster")), pick("user", chosen["user"]) if chosen.get("user") else {})


def _read(file: Path) -> dict[str, Any]:
    try:
        config = yaml.safe_load(file.read_bytes())
    except OSError as error:
        raise CouldNotRun(f"cannot read the kubeconfig {file}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError):  # the parser's text quotes the line, which may hold a token
        raise CouldNotRun(f"the kubeconfig {file} is not valid YAML") from None
    if not isinstance(config, dict | None):
        raise CouldNotRun(f"{file} is not a kubeconfig")
    return config or {}


def _entries(config: dict[str, Any], section: str, file: Path) -> list[tuple[str, dict[str, Any]]]:
    try:
        return [(str(each["name"]), {**(each.get(section) or {})}) for each in config.get(f"{section}s") or ()]
    except (TypeError, KeyError):
        raise CouldNotRun(f"in {file}, each of `{section}s` needs a `name` and a `{section}` mapping") from None


def _anchored(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Paths start at the file that names them. A plugin's bare name is looked for on the PATH."""
    entry = entry | {key: str(folder / str(entry[key])) for key in _FILE_KEYS if entry.get(key)}
    plugin = entry.get("exec")
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):
        entry["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return entry
