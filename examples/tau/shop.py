"""The destination of replay_tau.py, in a process of its own: `python -m tau.shop RECORDS JOURNAL`.

Each task has its own copy of the records. Every write goes into the journal, repeats too, so that one would show.
"""

import json
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from .retail import Json, changed, target


class Shop:
    def __init__(self, records: Path, journal: Path) -> None:
        self._records = json.loads(records.read_bytes())
        self._journal = journal
        self._changed: dict[tuple[int, str, str], Json] = {}
        self._lock = threading.Lock()
        journal.touch()
        for line in journal.read_text().splitlines():
            self._apply(json.loads(line))

    def __call__(self, environ: Json, start_response: Callable[..., Any]) -> Iterable[bytes]:
        body = json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
        with self._lock:
            record = self._write(body) if environ["PATH_INFO"] == "/write" else self._read(body)
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps(record).encode()]

    def _read(self, call: Json) -> Json | None:
        table, record_id = target(call["arguments"])
        return self._changed.get((call["task"], table, record_id)) or self._records[table].get(record_id)

    def _write(self, call: Json) -> Json:
        record = self._apply(call)
        with self._journal.open("a") as journal:
            journal.write(json.dumps(call) + "\n")
        return record

    def _apply(self, call: Json) -> Json:
        record = changed(call["tool"], self._read(call) or {}, call["arguments"])
        self._changed[call["task"], *target(call["arguments"])] = record
        return record


class _Threaded(ThreadingMixIn, WSGIServer):
    request_queue_size = 128


class _Quiet(WSGIRequestHandler):
    def log_message(self, *args: Any) -> None:
        pass


def serve(application: Any, port: int) -> WSGIServer:
    server = make_server("127.0.0.1", port, application, _Threaded, _Quiet)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


if __name__ == "__main__":
    print(serve(Shop(Path(sys.argv[1]), Path(sys.argv[2])), 0).server_port, flush=True)
    sys.stdin.read()  # Ends when its parent does.
