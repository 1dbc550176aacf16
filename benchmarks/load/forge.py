"""A stand-in for Gitea, which can be made to fail. Git is real; statuses and comments are kept for the audit."""

import contextlib
import itertools
import json
import re
import select
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Literal, Self

from tests.support.git import http_backend

from .pushes import Push

Trouble = Literal[500, 429, "silence"]
Answer = tuple[int, dict[str, str], bytes]
API = re.compile(r"/api/v1/repos/(?P<repository>[^/]+/[^/]+)/(?P<path>.+)")
ACCOUNT = {"id": 1, "login": "crdgate"}


@dataclass
class Record:
    """By repository and commit, each state and description in order. By repository and pull request, the comments."""

    statuses: dict[tuple[str, str], list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))
    comments: dict[tuple[str, int], dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    doubled: set[tuple[str, int]] = field(default_factory=set)  # had two comments at some time


class Forge(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder: Path, silent_seconds: float) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.record = Record()
        self.trouble: Trouble | None = None
        self.troubled = Counter[tuple[Trouble, str]]()  # requests, by trouble and by "git" or "api"
        self.unacknowledged = Counter[str]()  # how many more of "status" or "comment" to take and not answer
        self.held: list[str] = []  # the paths of git's requests that wait
        self._holds: dict[str, threading.Event] = {}
        self._silent_seconds = silent_seconds
        self._lock, self._ids = threading.Lock(), itertools.count(1)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        """Callers get killed here."""

    def move_ref(self, push: Push) -> None:
        repository = self.folder / f"{push.repository}.git"
        (repository / push.ref).parent.mkdir(parents=True, exist_ok=True)
        (repository / "moved").write_text(f"{push.sha}\n")
        (repository / "moved").replace(repository / push.ref)

    @contextlib.contextmanager
    def holding(self, repositories: str) -> Iterator[None]:
        """Git's requests for repositories whose names start so wait until the block ends, and so do their runs."""
        released = self._holds[f"/{repositories}"] = threading.Event()
        try:
            yield
        finally:
            del self._holds[f"/{repositories}"]
            released.set()

    def is_holding(self, repositories: str) -> bool:
        return f"/{repositories}" in self._holds

    def answer(self, request: BaseHTTPRequestHandler) -> Answer | None:
        sent = request.rfile.read(length := int(request.headers.get("Content-Length", 0)))
        if len(sent) < length:
            return None
        part = "api" if request.path.startswith("/api/") else "git"
        if trouble := self.trouble:
            with self._lock:
                self.troubled[trouble, part] += 1
            if trouble != "silence":
                return trouble, {"Retry-After": "1"} if trouble == 429 else {}, b""
        elif part == "git":
            self._wait_if_held(request.path)
            return http_backend(self.folder, request, sent)
        else:
            with self._lock:
                made, code, data = self._call(request.command, request.path, json.loads(sent or "{}"))
                if not self.unacknowledged[made]:
                    return code, {"Content-Type": "application/json"}, json.dumps(data).encode()
                self.unacknowledged[made] -= 1
        select.select([request.connection], [], [], self._silent_seconds)  # ends early if the caller hangs up
        return None

    def _wait_if_held(self, path: str) -> None:
        for start, released in list(self._holds.items()):
            if path.startswith(start):
                self.held.append(path)
                released.wait()
                self.held.remove(path)

    def _call(self, method: str, address: str, body: dict[str, str]) -> tuple[str, int, object]:
        """What was made, if anything, and the answer."""
        if not (found := API.fullmatch(address)):
            return ("", 200, ACCOUNT) if address == "/api/v1/user" else ("", 404, {})
        repository, record = found["repository"], self.record
        match method, found["path"].split("/"):
            case "POST", ["statuses", sha]:
                record.statuses[repository, sha].append((body["state"], body["description"]))
                return "status", 201, {}
            case "GET", ["issues", number, "comments"]:
                listed = record.comments[repository, int(number)].items()
                return "", 200, [{"id": key, "body": text, "user": ACCOUNT} for key, text in listed]
            case "POST", ["issues", number, "comments"]:
                if comments := record.comments[repository, int(number)]:
                    record.doubled.add((repository, int(number)))
                comments[next(self._ids)] = body["body"]
                return "comment", 201, {}
            case "PATCH" | "DELETE", ["issues", "comments", key]:
                for comments in record.comments.values():
                    if comments.pop(int(key), None) is not None:
                        if method == "PATCH":
                            comments[int(key)] = body["body"]
                        return "", 200, {}
        return "", 404, {}


class _Handler(BaseHTTPRequestHandler):
    server: Forge

    def do_GET(self) -> None:
        if answer := self.server.answer(self):
            code, headers, body = answer
            self.send_response(code)
            for name, value in (headers | {"Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass
