"""A real Redis on loopback."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import redis

from tests.support.programs import free_port, require, running


@contextlib.contextmanager
def start_redis(folder: Path, port: int | None = None, options: Sequence[object] = ()) -> Iterator[str]:
    """Yields the server's URL. It keeps nothing on disk, so starting it again on one `port` loses every message."""
    port = port or free_port()
    url = f"redis://127.0.0.1:{port}/0"
    command = [require("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "", "--databases", 1024]
    with running([*command, *options], cwd=folder, log=folder / "redis.log") as process:
        process.wait_until("Redis", lambda: _answers(url))
        yield url


def _answers(url: str) -> bool:
    with contextlib.suppress(redis.ConnectionError), redis.Redis.from_url(url) as client:
        return bool(client.ping())
    return False
