"""What the stand-ins for GitLab and Bitbucket share: a JSON API on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Refusal(Exception):
    def __init__(self, code, headers, content):
        self.answer = code, headers or {}, content


class FakeApi:
    """A subclass has `answer(method, target, headers, body)`, which gives the code, the headers and the content."""

    def __init__(self):
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.server.fake = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        try:
            code, headers, content = self.server.fake.answer(self.command, self.path, self.headers, body)
        except Refusal as refusal:
            code, headers, content = refusal.answer
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if code == 204 else json.dumps(content).encode())

    do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass
