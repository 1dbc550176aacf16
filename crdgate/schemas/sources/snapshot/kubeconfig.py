"""Finds a cluster and its credentials: from kubeconfig files as kubectl merges them, or the pod's service account."""

import base64
import json
import os
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from crdgate.core.errors import CouldNotRun

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_SECTIONS = ("cluster", "user", "context")
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

PLUGIN_SECONDS = 300  # a person may have to log in


@dataclass(frozen=True)
class ClusterAccess:
    """A kubeconfig's `cluster` and `user`, with absolute paths."""

    cluster: dict[str, Any]
    user: dict[str, Any] = field(repr=False)


def find_access(
    kubeconfig: Path | None, context: str | None, environ: Mapping[str, str], account: Path = SERVICE_ACCOUNT
) -> ClusterAccess:
    """Finds the cluster and user. A named kubeconfig that is missing is an error, lest another cluster be read."""
    if kubeconfig:
        return _from_files([kubeconfig], context)
    if listed := environ.get("KUBECONFIG"):
        if files := [Path(path) for path in listed.split(os.pathsep) if os.path.exists(path)]:
            return _from_files(files, context)
        raise CouldNotRun(f"KUBECONFIG names no file that exists: {listed}")
    home = environ.get("HOME") or environ.get("USERPROFILE")
    if home and (default := Path(home, ".kube", "config")).exists():
        return _from_files([default], context)
    if not context and (host := environ.get("KUBERNETES_SERVICE_HOST")):
        address = f"{f'[{host}]' if ':' in host else host}:{environ.get('KUBERNETES_SERVICE_PORT', '443')}"
        cluster = {"server": f"https://{address}", "certificate-authority": str(account / "ca.crt")}
        return ClusterAccess(cluster, {"tokenFile": str(account / "token")})
    raise CouldNotRun("no kubeconfig was found. Name one with --kubeconfig or KUBECONFIG.")


def _from_files(files: list[Path], context: str | None) -> ClusterAccess:
    """Merges kubeconfig files. The first file to set a name, or the current context, wins."""
    named: dict[str, dict[str, dict[str, Any]]] = {section: {} for section in _SECTIONS}
    for file in files:
        config = _read(file)
        context = context or config.get("current-context")
        for section in _SECTIONS:
            for name, entry in _entries(config, section, file):
                named[section].setdefault(name, _with_absolute_paths(entry, file.absolute().parent))

    def pick(section: str, name: object) -> dict[str, Any]:
        if not name or str(name) not in named[section]:
            fault = f"has no {section} named {name}" if name else f"does not say which {section} to use"
            known = ", ".join(sorted(named[section])) or "none"
            raise CouldNotRun(f"{' or '.join(map(str, files))} {fault}. It has: {known}.")
        return named[section][str(name)]

    chosen = pick("context", context)
    return ClusterAccess(
        pick("cluster", chosen.get("cluster")), pick("user", chosen["user"]) if chosen.get("user") else {}
    )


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
        return [(str(entry["name"]), {**(entry.get(section) or {})}) for entry in config.get(f"{section}s") or ()]
    except (TypeError, KeyError):
        raise CouldNotRun(f"in {file}, each of `{section}s` needs a `name` and a `{section}` mapping") from None


def _with_absolute_paths(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Resolves paths against the kubeconfig's folder. A plugin's bare name is left to be found on the PATH."""
    entry = entry | {key: str(folder / str(entry[key])) for key in _FILE_KEYS if entry.get(key)}
    plugin = entry.get("exec")
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):
        entry["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return entry


def credentials(access: ClusterAccess) -> tuple[ssl.SSLContext, list[tuple[str, str]]]:
    user = access.user
    token, certificate, key = _token(user), _content(user, "client-certificate"), _content(user, "client-key")
    if user.get("exec") and not (token or certificate):
        given = _run_plugin(user["exec"], access.cluster)
        token = given.get("token", "")
        certificate, key = (given.get(name, "").encode() for name in ("clientCertificateData", "clientKeyData"))
    headers = [("Authorization", bearer(token))] if token else []
    if user.get("as"):
        headers.append(("Impersonate-User", str(user["as"])))
        headers += [("Impersonate-Group", str(group)) for group in user.get("as-groups") or ()]
    return _tls(access.cluster, certificate, key), headers


def bearer(token: str) -> str:
    """Returns an Authorization header. It checks the token, since httpx would quote a malformed one in its error."""
    if not (token.isascii() and token.isprintable()):
        raise CouldNotRun("the token holds a line break, or another character that a header cannot carry.")
    return f"Bearer {token.strip()}"


def _token(user: dict[str, Any]) -> str:
    if user.get("tokenFile"):
        return _content(user, "tokenFile").decode(errors="replace").strip()
    if provider := user.get("auth-provider"):
        config = provider.get("config") if isinstance(provider, dict) else None
        if not (isinstance(config, dict) and config.get("id-token")):
            raise CouldNotRun("the kubeconfig's auth-provider is not supported. Use its exec plugin, or a token.")
        return str(config["id-token"])
    return str(user.get("token") or "").strip()


def _content(entry: dict[str, Any], key: str) -> bytes:
    try:
        if inline := entry.get(f"{key}-data"):
            return base64.b64decode(str(inline))
        return Path(entry[key]).read_bytes() if entry.get(key) else b""
    except OSError as error:
        raise CouldNotRun(f"cannot read the {key} {entry[key]}: {error.strerror}") from None
    except ValueError:
        raise CouldNotRun(f"the kubeconfig's {key}-data is not base64.") from None


def _tls(cluster: dict[str, Any], certificate: bytes, key: bytes) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cadata=_content(cluster, "certificate-authority").decode() or None)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go takes the older authorities that many clusters have
        if cluster.get("insecure-skip-tls-verify") is True:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if certificate:
            with tempfile.TemporaryDirectory() as folder:  # only its owner can enter; ssl reads keys from files alone
                (pair := Path(folder, "client.pem")).write_bytes(certificate + b"\n" + key)
                context.load_cert_chain(pair, password="")
    except (ssl.SSLError, ValueError, TypeError) as error:
        raise CouldNotRun(f"a certificate or key in the kubeconfig cannot be used: {error}") from None
    return context


def _run_plugin(plugin: Any, cluster: dict[str, Any]) -> dict[str, str]:
    try:
        words = [str(word) for word in (plugin["command"], *(plugin.get("args") or ()))]
        env = os.environ | {str(variable["name"]): str(variable["value"]) for variable in plugin.get("env") or ()}
    except (TypeError, KeyError):
        raise CouldNotRun("the kubeconfig's `exec` needs a `command`, and a name and value in each `env`.") from None
    env.pop("CRDGATE_TOKEN", None)
    spec: dict[str, Any] = {"interactive": plugin.get("interactiveMode") != "Never" and sys.stdin.isatty()}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    env["KUBERNETES_EXEC_INFO"], name = json.dumps(request, default=str), f"the credential plugin {words[0]}"
    stdin = None if spec["interactive"] else subprocess.DEVNULL
    try:
        done = subprocess.run(words, env=env, stdin=stdin, stdout=subprocess.PIPE, timeout=PLUGIN_SECONDS, check=True)
        status = json.loads(done.stdout)["status"]
        return {key: value for key, value in status.items() if isinstance(value, str)}
    except OSError as error:
        raise CouldNotRun(f"cannot run {name}: {error.strerror}. {plugin.get('installHint') or ''}".strip()) from None
    except subprocess.CalledProcessError as error:
        raise CouldNotRun(f"{name} failed with status {error.returncode}.") from None
    except subprocess.TimeoutExpired:
        raise CouldNotRun(f"{name} gave no answer in {PLUGIN_SECONDS} seconds.") from None
    except (ValueError, TypeError, KeyError, AttributeError):
        raise CouldNotRun(f"{name} did not print an ExecCredential.") from None


def _cluster_info(cluster: dict[str, Any]) -> dict[str, Any]:
    keys = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
    info = {key: cluster[key] for key in keys if key in cluster}
    if authority := _content(cluster, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in cluster.get("extensions") or ():
        if isinstance(extension, dict) and extension.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = extension.get("extension")
    return info
