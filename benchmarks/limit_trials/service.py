"""The limits of a real `crdgate serve`, and of rendering. Those too big or too slow to try are lowered."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import httpx
from contender import family
from sqlalchemy import select

from crdgate.backend.db.models import Run
from crdgate.backend.forges.base import sign
from crdgate.backend.forges.git import SIGNATURE_HEADER, RefUpdate, write_delivery
from crdgate.backend.settings import LimitSettings
from crdgate_service.webhooks import MOST_BRANCHES
from limit_trials.capped import DEADLINE_SECONDS, Outcome, Trial, cap, check

sys.path.append(str(Path(__file__).resolve().parents[2]))
from demo.service import FORGE, Service, serving

WEBHOOK_BYTES, REPOSITORY_BYTES = LimitSettings().webhook_bytes, 8 * 1024**2
RENDER_SECONDS, RUN_SECONDS = 3, 15
CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"


@contextlib.contextmanager
def capped_service(folder: Path, **limits: int) -> Iterator[Service]:
    with serving(folder, {"limits": limits}) as service:
        for pid in family(service.process.pid):
            cap(pid)
        yield service


def usage(service: Service) -> tuple[float, int]:
    """The CPU seconds of its living processes, and the peak memory of the largest, since they started."""
    ticks = peak = 0
    for pid in family(service.process.pid):
        with contextlib.suppress(OSError, IndexError):  # it has ended
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
            peak = max(peak, int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024)
    return ticks / os.sysconf("SC_CLK_TCK"), peak


def measured(service: Service, act: Callable[[], str], *words: str) -> Outcome:
    started, (before, _) = time.monotonic(), usage(service)
    said = " ".join(act().split())
    after, peak = usage(service)
    return Outcome(all(each in said for each in words), said[:120], time.monotonic() - started, after - before, peak)


def post(service: Service, body: bytes, chunked: bool = False) -> str:
    headers = {SIGNATURE_HEADER: sign((service.folder / "hook-secret").read_text(), body)}
    content = (body[at : at + 4096] for at in range(0, len(body), 4096)) if chunked else body
    try:
        url = f"{service.url}/webhooks/{FORGE}"
        answer = httpx.post(url, content=content, headers=headers, trust_env=False, timeout=DEADLINE_SECONDS)
    except httpx.TransportError as error:
        return repr(error)
    return f"{answer.status_code} {answer.text}"


def webhook(filler: bytes, chunked: bool, folder: Path) -> Iterator[Outcome]:
    with capped_service(folder) as service:
        for size, words in ((WEBHOOK_BYTES, ["202"]), (WEBHOOK_BYTES + 1, ["413", "limits.webhook_bytes"])):
            start = b'{"repository": "a", "updates": [], "commits": [' + filler * (size // len(filler) - 100)
            yield measured(service, partial(post, service, start.ljust(size - 3) + b"1]}", chunked), *words)


def branches(folder: Path) -> Iterator[Outcome]:
    with capped_service(folder) as service:
        for count, words in ((MOST_BRANCHES, ["202"]), (MOST_BRANCHES + 1, ["413", f"{MOST_BRANCHES:,} branches"])):
            updates = [RefUpdate("0" * 40, "a" * 40, f"refs/heads/b{number}") for number in range(count)]
            yield measured(service, partial(post, service, write_delivery("", "a", updates, "main")[1]), *words)


def push(service: Service, name: str, files: dict[str, bytes]) -> str:
    """Commits to a new repository, announces that, and gives the run's verdict."""
    folder = service.folder / "git" / name
    folder.mkdir()
    for file, content in files.items():
        (folder / file).write_bytes(content)
    git = partial(_git, folder)
    git("init", "--initial-branch=main")
    git("add", ".")
    git("-c", "user.name=crdgate", "-c", "user.email=crdgate@example.com", "commit", "--message=Add files")
    update = RefUpdate("0" * 40, git("rev-parse", "HEAD"), "refs/heads/main")
    post(service, write_delivery("", name, [update], "main")[1])
    service.wait_for_runs()
    with service.store.read() as session:
        run = session.scalars(select(Run).filter_by(sha=update.after)).one()
        return f"{run.state}: {run.description}"


def _git(folder: Path, *arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def repository(folder: Path) -> Iterator[Outcome]:
    with capped_service(folder, repository_bytes=REPOSITORY_BYTES) as service:
        for share, words in ((0.97, ["success"]), (1.01, ["error", "limits.repository_bytes"])):
            files = {"a.yaml": CONFIG_MAP.encode(), "noise": os.urandom(int(share * REPOSITORY_BYTES))}
            yield measured(service, partial(push, service, f"r{share}", files), *words)


def slow_kustomize(folder: Path) -> str:
    """A PATH whose kustomize waits for as many seconds as the file `pause` says, and then is the real one."""
    if not (real := shutil.which("kustomize")):
        sys.exit("this trial needs kustomize")
    program, pause = folder / "bin/kustomize", shlex.quote(str(folder / "pause"))
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\n[ "$1" = build ] && sleep "$(cat {pause})"\nexec {shlex.quote(real)} "$@"\n')
    program.chmod(0o755)
    return f"{program.parent}{os.pathsep}{os.environ['PATH']}"


def overlay(name: str) -> dict[str, bytes]:
    return {"a.yaml": CONFIG_MAP.encode(), "kustomization.yaml": f"resources: [a.yaml]\nnamePrefix: {name}".encode()}


def render(folder: Path) -> Iterator[Outcome]:
    variables = {"PATH": slow_kustomize(folder), "CRDGATE_LIMITS__RENDER_SECONDS": str(RENDER_SECONDS)}
    (folder / "app").mkdir()
    for pause, code, words in ((-1, 0, "1 object"), (0.1, 1, f"within {RENDER_SECONDS} seconds")):
        (folder / "pause").write_text(str(RENDER_SECONDS + pause))
        for file, content in overlay(f"p{code}").items():
            (folder / "app" / file).write_bytes(content)
        yield check(folder, ["app"], code, words, **variables)


def run(folder: Path) -> Iterator[Outcome]:
    with (
        mock.patch.dict(os.environ, PATH=slow_kustomize(folder)),
        capped_service(folder, run_seconds=RUN_SECONDS) as service,
    ):
        for name, pause, words in (("under", -5, ["success"]), ("over", 0.1, ["error", "limits.run_seconds"])):
            (folder / "pause").write_text(str(RUN_SECONDS + pause))
            yield measured(service, partial(push, service, name, overlay(name)), *words)


def trials() -> Iterator[tuple[str, Trial]]:
    commit = b'{"id": "%b", "message": "Add a file", "added": ["a.yaml"]},' % (b"a" * 40)
    yield "webhook 25 MiB: commits", partial(webhook, commit, False)
    yield "webhook 25 MiB: empty lists, chunked", partial(webhook, b"[],", True)
    yield "webhook of 1,000 branches at one commit", branches
    yield "repository 2 GiB, lowered to 8 MiB", repository
    yield f"render 120 s, lowered to {RENDER_SECONDS}: a delayed kustomize", render
    yield f"run 600 s, lowered to {RUN_SECONDS}: a delayed kustomize", run
