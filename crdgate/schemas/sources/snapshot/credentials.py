"""Turns a kubeconfig's `cluster` and `user` into TLS settings and headers."""

import base64
import json
import os
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from crdgate.core.errors import CouldNotRun
from crdgate.schemas.sources.snapshot.kubeconfig import Access

PLUGIN_SECONDS = 300  # a person may have to log in


def credentials(access: Access) -> tuple[ssl.SSLContext, list[tuple[str, str]]]:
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
    """The HTTP library would quote a malformed header in its error."""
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
        env = os.environ | {str(each["name"]): str(each["value"]) for each in plugin.get("env") or ()}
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
    for each in cluster.get("extensions") or ():
        if isinstance(each, dict) and each.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = each.get("extension")
    return info
