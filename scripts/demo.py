"""`make demo`: starts the service, takes an operator upgrade through a real repository, and shows the verdicts."""

import contextlib
import fcntl
import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import httpx
import yaml

ROOT = Path(__file__).resolve().parent.parent
STATE = ROOT / ".demo"
REMOTE, WORK = STATE / "git/platform.git", STATE / "platform"
SETTINGS, LOG = STATE / "settings.yaml", STATE / "service.log"
CRDGATE = [sys.executable, "-m", "crdgate"]
OLD_CRDS, NEW_CRDS = "crds/1.0", "crds/2.0"

# The user's own git settings, crdgate settings and proxies have no place in a demo on loopback.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("GIT_", "CRDGATE_")) and not name.lower().endswith("_proxy")
} | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def main() -> None:
    with empty_state():
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        set_up(url)
        with serving(url, port) as service:
            print(f"crdgate is serving at {url}, and checks every push to {REMOTE.relative_to(ROOT)}.")
            push("Add the database operator and two databases", expect="success")
            bump_operator()
            page = push("Upgrade the database operator to 2.0", expect="failure", naming="without TLS")
            mend_manifests()
            push("Move the TLS settings of orders", expect="success", naming="pause the operator")
            print("\nA cluster would have taken the one-line upgrade without a word, and restarted orders without TLS.")
            print(f"The failed run's page: {page}")
            if sys.stdin.isatty() and sys.stdout.isatty():
                keep_serving(service)
            else:
                print("The service stops now. At a terminal, `make demo` keeps it and that page up.")


@contextlib.contextmanager
def empty_state() -> Iterator[None]:
    """Clears what an earlier demo left, unless that one is still running."""
    with open(__file__) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit("demo: another `make demo` is running in this checkout; stop it first")
        shutil.rmtree(STATE, ignore_errors=True)
        STATE.mkdir(mode=0o700)
        yield


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def set_up(url: str) -> None:
    """Writes the service's settings, a bare repository with the hook of docs/forges.md, and a work tree."""
    secret, secret_file = secrets.token_hex(24), STATE / "hook-secret"
    secret_file.write_text(secret)
    forge = {"type": "git", "url": str(REMOTE.parent), "webhook_secret": secret, "repositories": ["platform"]}
    SETTINGS.write_text(
        yaml.safe_dump({"public_url": url, "data_dir": str(STATE / "data"), "forges": {"local": forge}})
    )

    shutil.copytree(ROOT / "examples", WORK)
    git("init", "--initial-branch", "main")
    git("config", "user.name", "crdgate demo")
    git("config", "user.email", "demo@example.invalid")
    git("init", "--bare", "--initial-branch", "main", str(REMOTE))
    git("remote", "add", "origin", str(REMOTE))

    command = [*CRDGATE, "hook", "--url", f"{url}/webhooks/local", "--secret-file", str(secret_file)]
    hook = REMOTE / "hooks/post-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n")
    hook.chmod(0o755)


@contextlib.contextmanager
def serving(url: str, port: int) -> Iterator[subprocess.Popen[bytes]]:
    command = [*CRDGATE, "serve", "--config", str(SETTINGS), "--port", str(port)]
    with LOG.open("wb") as log:
        service = subprocess.Popen(
            command, env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 60
        while not is_up(url):
            if service.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"demo: the service did not start:\n{LOG.read_text()}")
            time.sleep(0.1)
        yield service
    finally:
        service.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            service.wait(20)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(service.pid, signal.SIGKILL)


def is_up(url: str) -> bool:
    try:
        return httpx.get(f"{url}/healthz", trust_env=False).is_success
    except httpx.TransportError:
        return False


def bump_operator() -> None:
    settings = WORK / ".crdgate.yaml"
    settings.write_text(settings.read_text().replace(OLD_CRDS, NEW_CRDS))
    show_changes()


def mend_manifests() -> None:
    words = ["upgrade", "--from", OLD_CRDS, "--to", NEW_CRDS, "--fix"]
    print(f"\n$ crdgate {shlex.join(words)}", flush=True)
    if subprocess.run([*CRDGATE, *words], cwd=WORK, env=ENVIRONMENT).returncode:
        sys.exit("demo: `crdgate upgrade --fix` did not mend the manifests")
    show_changes()


def show_changes() -> None:
    print("\n$ git diff", flush=True)
    subprocess.run(["git", "--no-pager", "diff", "--unified=1"], cwd=WORK, env=ENVIRONMENT, check=True)


def push(message: str, expect: str, naming: str = "") -> str:
    """Commits and pushes the work tree, holds the verdict against `expect`, and returns the run's page."""
    print(f'\n$ git commit -m "{message}" && git push', flush=True)
    git("add", "--all")
    git("commit", "--message", message)
    output = git("push", "--quiet", "--set-upstream", "origin", "main")
    print("\n".join(line.rstrip() for line in output.splitlines()), flush=True)

    if not (link := re.search(r"http://\S+/runs/\S+", output)):
        sys.exit(f"demo: the push got no verdict; see {LOG}")
    reply = httpx.get(link[0], headers={"Accept": "application/json"}, trust_env=False)
    state = reply.json()["state"] if reply.is_success else f"HTTP {reply.status_code}"
    if state != expect:
        sys.exit(f"demo: expected the verdict {expect}, but got {state}; see {LOG}")
    page = httpx.get(link[0], headers={"Accept": "text/html"}, trust_env=False)
    if not page.is_success or naming not in page.text:
        sys.exit(f"demo: the run's page (HTTP {page.status_code}) does not show the verdict's reason; see {LOG}")
    return link[0]


def keep_serving(service: subprocess.Popen[bytes]) -> None:
    print(f"Still serving: change a file in {WORK.relative_to(ROOT)}, commit and push. Ctrl-C stops.", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        service.wait()
        sys.exit(f"demo: the service stopped; see {LOG}")


def git(*words: str) -> str:
    done = subprocess.run(["git", *words], cwd=WORK, env=ENVIRONMENT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"demo: git {words[0]} failed:\n{done.stderr}")
    return done.stderr


if __name__ == "__main__":
    # The service is in a session of its own, so it would outlive a demo that these signals ended abruptly.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts a background job with it ignored
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
