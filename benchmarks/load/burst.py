"""Pushes, and delivers the webhooks. Each sender sends its next one the moment that the last is answered."""

import contextlib
import hmac
import http.client
import json
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from typing import Self

from .forge import Forge
from .pushes import Push

SECRET = "a-webhook-secret"
NO_ANSWER = 0
RESEND_SECONDS = 0.2


class Burst:
    """One sender has all of a repository's pushes, so they arrive in order. What is not accepted is sent again."""

    def __init__(self, forge: Forge, port: int, pushes: list[Push], senders: int) -> None:
        self.pushes = pushes
        self.accepted: list[Push] = []
        self.seconds: list[float] = []  # of every try, from connecting to the answer's last byte
        self.answers = Counter[int]()
        self.released = 0
        self._forge, self._port = forge, port
        self._changed, self._ended = threading.Condition(), False
        names = dict.fromkeys(push.repository for push in pushes)
        self._sender_of = {name: index % senders for index, name in enumerate(names)}
        self._threads = [threading.Thread(target=self._send_all, args=(each,), daemon=True) for each in range(senders)]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended = True
        self.release(len(self.pushes))
        for thread in self._threads:
            thread.join()

    def release(self, count: int) -> None:
        """Lets that many more pushes go, and returns at once."""
        with self._changed:
            self.released = min(self.released + count, len(self.pushes))
            self._changed.notify_all()

    def deliver(self, push: Push) -> None:
        self._forge.move_ref(push)
        headers, body = _webhook(push)
        while not self._ended:
            if self._post(headers, body) == 202:
                self.accepted.append(push)
                return
            time.sleep(RESEND_SECONDS)

    def _send_all(self, sender: int) -> None:
        for index, push in enumerate(self.pushes):
            if self._sender_of[push.repository] == sender and not self._ended:
                with self._changed:
                    while index >= self.released:
                        self._changed.wait()
                self.deliver(push)

    def _post(self, headers: dict[str, str], body: bytes) -> int:
        started, code = time.perf_counter(), NO_ANSWER
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=30)
        with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
            connection.request("POST", "/webhooks/main", body, headers)
            response = connection.getresponse()
            response.read()
            code = response.status
        with self._changed:
            self.seconds.append(time.perf_counter() - started)
            self.answers[code] += 1
        return code


def _webhook(push: Push) -> tuple[dict[str, str], bytes]:
    payload: dict[str, object] = {"repository": {"full_name": push.repository, "default_branch": "main"}}
    if push.number:
        pull = {"number": push.number, "state": "open", "head": {"sha": push.sha}, "base": {"ref": "main"}}
        payload["pull_request"] = pull | {"updated_at": datetime.now(UTC).isoformat(timespec="seconds")}
    else:
        payload |= {"ref": push.ref, "after": push.sha}
    body = json.dumps(payload).encode()
    headers = {"X-Gitea-Event": "pull_request" if push.number else "push", "X-Gitea-Delivery": push.sha}
    return headers | {"X-Gitea-Signature": hmac.new(SECRET.encode(), body, "sha256").hexdigest()}, body
