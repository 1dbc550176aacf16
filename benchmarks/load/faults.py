"""What goes wrong during a burst. Each fault lets its share of the pushes go, and gives back proof that it bit."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import redis

from .burst import NO_ANSWER
from .deployment import SERVE
from .forge import Trouble
from .testbed import Testbed

# Asked once all is quiet: counts of what the fault did. None may be zero.
Proof = Callable[[], dict[str, int]]
Fault = Callable[[Testbed, int], Proof]
RUNNING = "runs WHERE state = 'running'"
MOST_DAMAGED_MIRRORS = 10


def lose_acknowledgements(testbed: Testbed, share: int) -> Proof:
    owed = testbed.forge.unacknowledged
    owed.update(status=1, comment=1)
    testbed.burst.release(share)
    testbed.wait("a status and a comment", lambda: not owed.total())
    return lambda: {f"{kind} taken but not answered": 1 - left for kind, left in owed.items() if kind}


def corrupt_mirrors(testbed: Testbed, share: int) -> Proof:
    testbed.wait_until_quiet()  # so that there is something to damage
    mirrors = sorted(testbed.service.data.glob("*/mirrors/*.git"))[:MOST_DAMAGED_MIRRORS]
    files = [file for mirror in mirrors for file in mirror.glob("objects/*/*")]
    mended = _damage(files, lambda content: content[: len(content) // 2])
    testbed.burst.release(share)
    return lambda: {"damaged objects replaced": mended()}


def corrupt_cache(testbed: Testbed, share: int) -> Proof:
    """If a damaged render were believed, passing commits would fail."""
    entries = testbed.service.data.glob("*/cache/crdgate/*/*")
    mended = _damage(entries, lambda content: content.replace(b"region", b"regoin")[:-1] + b" ")
    testbed.burst.release(share)
    return lambda: {"damaged entries replaced": mended()}


def kill_workers(testbed: Testbed, share: int) -> Proof:
    """Only the first process of each, so the others must notice. Without a broker, the worker under `serve`."""
    service = testbed.service
    with testbed.forge.holding("fleet/"):
        testbed.burst.release(share)
        cut_off = _runs_held(testbed)
        if service.is_embedded:
            checkers = service.checkers(SERVE)
            next(filter(None, (each.parent() for each in checkers))).kill()
            testbed.wait("its checkers to end", lambda: not set(checkers) & set(service.processes()))
        else:
            for host in service.checking:
                service.kill(host, whole=False)
                service.start(host)
    return lambda: {"runs cut off": cut_off, "tried again": service.logged("the worker died during")}


def kill_serve(testbed: Testbed, share: int) -> Proof:
    burst = testbed.burst
    before, accepted = burst.answers[NO_ANSWER], len(burst.accepted)
    with testbed.forge.holding("fleet/"):
        burst.release(1)
        under_way = _runs_held(testbed)
        burst.release(share - 2)
        testbed.wait("webhooks to flow", lambda: len(burst.accepted) > accepted + 1, every=0.005)
        testbed.service.kill(SERVE, whole=True)
    burst.release(1)
    testbed.wait("a webhook to go unanswered", lambda: burst.answers[NO_ANSWER] > before)
    testbed.service.start(SERVE)
    testbed.wait_for_answers()
    unanswered = burst.answers[NO_ANSWER] - before
    return lambda: {"runs under way": under_way, "webhooks unanswered": unanswered}


def restart_postgres(testbed: Testbed, share: int) -> Proof:
    service, burst = testbed.service, testbed.burst
    before = burst.answers[503]
    with testbed.forge.holding("fleet/"):
        burst.release(share - 1)
        cut_off = _runs_held(testbed)
        service.postgres.crash()
    burst.release(1)
    _last(testbed, "a webhook to be refused", lambda: burst.answers[503] > before)
    service.postgres.start()
    refused = burst.answers[503] - before
    return lambda: {"runs under way": cut_off, "webhooks answered 503": refused}


def flush_redis(testbed: Testbed, share: int) -> Proof:
    """The processes that read the queue are paused meanwhile, so that there are messages to lose."""
    with contextlib.ExitStack() as stack, redis.Redis.from_url(testbed.service.redis_url) as client:
        for host in testbed.service.checking:
            testbed.service.hosts[host].send_signal(signal.SIGSTOP)
            stack.callback(testbed.service.hosts[host].send_signal, signal.SIGCONT)
        testbed.burst.release(share)
        testbed.wait("messages to wait", lambda: client.llen("crdgate"), every=0.005)
        lost, _ = client.pipeline().llen("crdgate").flushall().execute()
    return lambda: {"messages lost": lost}


def restart_redis(testbed: Testbed, share: int) -> Proof:
    """Nothing wakes a worker for these pushes, and none comes after them."""
    service = testbed.service
    service.wait_until_ready()
    before = service.logged("could not wake")
    service.redis.close()
    testbed.burst.release(len(testbed.burst.pushes))
    testbed.wait_for_answers()
    time.sleep(testbed.size.outage_seconds)
    service.start_redis()

    def proof() -> dict[str, int]:
        with redis.Redis.from_url(service.redis_url) as client:
            testbed.wait(
                "every worker to listen again", lambda: client.info()["blocked_clients"] >= len(service.checking)
            )
        return {"messages not sent": service.logged("could not wake") - before}

    return proof


def trouble_forge(trouble: Trouble, testbed: Testbed, share: int) -> Proof:
    forge = testbed.forge
    forge.trouble = trouble
    testbed.burst.release(share)
    _last(testbed, f"calls to get {trouble}", lambda: forge.troubled[trouble, "git"] and forge.troubled[trouble, "api"])
    forge.trouble = None
    return lambda: {"git requests": forge.troubled[trouble, "git"], "API calls": forge.troubled[trouble, "api"]}


def fill_disk(testbed: Testbed, share: int) -> Proof:
    def complaints() -> int:
        return testbed.service.logged("No space left") + testbed.service.logged("disk is full")

    assert testbed.disk
    with testbed.disk.full():
        testbed.burst.release(share)
        _last(testbed, "a write to fail", complaints)
    what = "writes failed" if testbed.disk.is_real else "fetches failed by a stand-in for git (no tmpfs may be mounted)"
    return lambda: {what: complaints()}


def _runs_held(testbed: Testbed) -> int:
    return testbed.wait("a run to be under way", lambda: len(testbed.forge.held) and testbed.service.count(RUNNING))


def _last(testbed: Testbed, what: str, has_bitten: Callable[[], object]) -> None:
    testbed.wait(what, has_bitten)
    time.sleep(testbed.size.outage_seconds)


def _damage(files: Iterable[Path], spoil: Callable[[bytes], bytes]) -> Callable[[], int]:
    """Gives a function that counts the files which have since been replaced or removed."""
    damaged = {}
    for file in list(files):
        with contextlib.suppress(OSError):  # a folder, or one that has just been renamed
            if not file.name.startswith("tmp"):
                content = spoil(file.read_bytes())
                file.chmod(0o600)
                file.write_bytes(content)
                damaged[file] = content
    return lambda: sum(_read(file) != content for file, content in damaged.items())


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""


# The kill follows the damage, so that no process remembers what the files held.
WITH_A_BROKER: dict[str, Fault] = {
    "The forge takes a call and does not answer": lose_acknowledgements,
    "Mirrors are corrupted": corrupt_mirrors,
    "The cache is corrupted": corrupt_cache,
    "Every worker is killed": kill_workers,
    "The web process is killed": kill_serve,
    "The forge answers 500": partial(trouble_forge, 500),
    "The data folder is full": fill_disk,
    "The forge answers 429": partial(trouble_forge, 429),
    "PostgreSQL crashes": restart_postgres,
    "The forge is silent": partial(trouble_forge, "silence"),
    "Redis is flushed": flush_redis,
}
EMBEDDED: dict[str, Fault] = {
    "The worker is killed": kill_workers,
    "The data folder is full": fill_disk,
    "Every process is killed": kill_serve,
}
