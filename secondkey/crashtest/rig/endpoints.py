"""Small HTTP servers on loopback that stand where a user's runtime and destination would."""

import base64
import json
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from standardwebhooks import Webhook

from secondkey.crashtest.rig.processes import eventually, free_port

Answer = int | tuple[int, bytes] | tuple[int, bytes, dict[str, str]] | bytes
"""A status, with a body and headers if wanted; or bare bytes, sent in place of an HTTP reply."""


@dataclass(frozen=True)
class Received:
    method: str
    path: str
    headers: dict[str, str]
    """By lower-case name."""
    body: bytes
    at: float = field(default_factory=time.monotonic)

    @property
    def json(self) -> Any:
        return json.loads(self.body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 512
    endpoint: "Endpoint"


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length") or 0)
        headers = {name.lower(): value for name, value in self.headers.items()}
        with suppress(ConnectionError):
            body = self.rfile.read(length)
            if len(body) == length:
                self._send(self.server.endpoint.handle(Received(self.command, self.path, headers, body)))

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST  # noqa: N815 - the base class's names

    def _send(self, answer: Answer) -> None:
        if isinstance(answer, bytes):
            self.wfile.write(answer)
            return
        status, body, *more = (answer, b"") if isinstance(answer, int) else answer
        self.send_response(status)
        # Each connection serves one request. Unless told so, .NET may send another on it before it sees the close.
        headers = {"Content-Length": str(len(body)), "Connection": "close", **(more[0] if more else {})}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args: Any) -> None:
        pass


class Endpoint:
    """Keeps each request in `received`, and replies with `answer(request)`. Can stop and start on the same port."""

    def __init__(self, answer: Callable[[Received], Answer] = lambda request: 200) -> None:
        self.answer = answer
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.received: list[Received] = []
        self._server: _Server | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def start(self) -> None:
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.endpoint = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def handle(self, request: Received) -> Answer:
        self.received.append(request)
        return self.answer(request)

    def wait_for(self, count: int = 1, timeout: float = 60) -> list[Received]:
        eventually(lambda: len(self.received) >= count, timeout, what=f"{count} requests at {self.url}")
        return list(self.received)


class Receiver(Endpoint):
    """A webhook runtime."""

    def __init__(self) -> None:
        super().__init__()
        self.secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()

    def verified(self, request: Received) -> Any:
        """The event, or an exception if its signature is wrong."""
        return Webhook(self.secret).verify(request.body, request.headers)

    def events(self, type_: str = "approval.resolved") -> list[Any]:
        return [event for event in map(self.verified, list(self.received)) if event["type"] == type_]


class Destination(Endpoint):
    """Counts each `POST /NAME` as one write to NAME, and never deduplicates. `GET /NAME` answers `{"writes": n}`."""

    def __init__(self) -> None:
        super().__init__(self._count)
        self.writes: Counter[str] = Counter()
        self._lock = threading.Lock()

    def _count(self, request: Received) -> Answer:
        name = request.path.removeprefix("/")
        with self._lock:
            if request.method != "GET":
                self.writes[name] += 1
            return 200, json.dumps({"writes": self.writes[name]}).encode(), {"Content-Type": "application/json"}
