"""An HTTP server that stands in for chat and paging services."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

SECRET = "planted-webhook-secret"


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


class Webhook(ThreadingHTTPServer):
    """`.faults` are HTTP statuses, used up one a request. `.received` holds the requests that were accepted."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Recorder)
        self.url = f"http://127.0.0.1:{self.server_port}/{SECRET}"
        self.apprise_url = self.url.replace("http", "json", 1)
        self.faults, self.received = [], []
        self.answer = b'{"ok": true}'
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def payloads(self):
        return [json.loads(request.body) for request in self.received]

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        # A refusal echoes the URL, as real services do.
        status, answer = 200, self.server.answer
        if self.server.faults:
            status, answer = self.server.faults.pop(0), self.path.encode()
        else:
            self.server.received.append(SimpleNamespace(path=self.path, headers=self.headers, body=body.decode()))
        self.send_response(status)
        self.send_header("Location", self.path)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass
