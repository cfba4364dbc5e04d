"""Middleware for a destination: every call needs a valid proof for exactly its arguments, unless it is public.

The verified `Proof` reaches the application as `secondkey.proof` in the WSGI environ or the ASGI scope.
"""

import asyncio
import io
import json
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, MutableMapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from secondkey_client.proofs import PROOF_HEADER, Proof, ProofError, ProofVerifier

from ._json import without_repeats

PROOF_KEY = "secondkey.proof"

_Message = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[_Message]]
_Send = Callable[[_Message], Awaitable[None]]
_STATUSES = {"invalid_body": 400, "missing_proof": 401, "too_large": 413, "keys_unavailable": 503}


@dataclass(frozen=True)
class Call:
    """An incoming HTTP request."""

    method: str
    path: str
    query: str
    body: bytes

    def json(self) -> dict[str, Any]:
        """The body as an object. A repeated key is refused, since the application might read the other value."""
        try:
            value = json.loads(self.body or b"{}", object_pairs_hook=without_repeats)
        except (ValueError, RecursionError) as error:
            raise ProofError("invalid_body", f"The body is not valid JSON: {error}") from None
        if not isinstance(value, dict):
            raise ProofError("invalid_body", "The body must be a JSON object.")
        return value


Describe = Callable[[Call], tuple[str, Mapping[str, Any]] | None]


class _Guard:
    def __init__(
        self,
        app: Any,
        verifier: ProofVerifier,
        tools: Mapping[str, str] | Describe,
        *,
        public: Collection[str] = (),
        max_body: int = 2 * 2**20,
    ) -> None:
        """`tools` maps routes such as "POST /refunds" to tool names, and the JSON body is then the arguments.

        For anything else, give a function from a `Call` to its tool and arguments, or to `None` to refuse it.
        """
        self._app = app
        self._verifier = verifier
        self._describe = tools if callable(tools) else _by_route(tools)
        self._public = frozenset(public)
        self._max_body = max_body

    def _check(self, call: Call, token: str) -> Proof:
        if len(call.body) > self._max_body:
            raise ProofError("too_large", f"The body is larger than {self._max_body:,} bytes.")
        if (action := self._describe(call)) is None:
            raise ProofError("unknown_route", "No proof can cover this method, path and query.")
        return self._verifier.verify(token, *action)


class RequireProofWSGI(_Guard):
    def __call__(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        method, path = (
            environ["REQUEST_METHOD"],
            environ.get("PATH_INFO", "").encode("latin-1").decode(errors="replace"),
        )
        if f"{method} {path}" in self._public:
            return self._app(environ, start_response)
        body = self._read(environ)
        token = environ.get("HTTP_" + PROOF_HEADER.upper().replace("-", "_"), "")
        try:
            proof = self._check(Call(method, path, environ.get("QUERY_STRING", ""), body), token)
        except ProofError as error:
            status, headers, problem = _refusal(error)
            start_response(f"{status} {status.phrase}", headers)
            return [problem]
        checked = {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body)), PROOF_KEY: proof}
        return self._app({**environ, **checked}, start_response)

    def _read(self, environ: dict[str, Any]) -> bytes:
        length, most = environ.get("CONTENT_LENGTH", ""), self._max_body + 1
        if length.isdecimal():
            return environ["wsgi.input"].read(min(int(length[:20]), most))
        return environ["wsgi.input"].read(most) if environ.get("wsgi.input_terminated") else b""


class RequireProofASGI(_Guard):
    async def __call__(self, scope: _Message, receive: _Receive, send: _Send) -> None:
        method, path = scope.get("method", "GET"), scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if scope["type"] == "lifespan" or f"{method} {path}" in self._public:
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close", "code": 1008})
        call = Call(method, path, scope.get("query_string", b"").decode("latin-1"), await self._read(receive))
        token = dict(scope["headers"]).get(PROOF_HEADER.lower().encode(), b"").decode("latin-1")
        try:
            # In a thread, because it may have to fetch keys.
            proof = await asyncio.to_thread(self._check, call, token)
        except ProofError as error:
            status, headers, problem = _refusal(error)
            encoded = [(name.lower().encode(), value.encode()) for name, value in headers]
            await send({"type": "http.response.start", "status": int(status), "headers": encoded})
            return await send({"type": "http.response.body", "body": problem})
        return await self._app({**scope, PROOF_KEY: proof}, _replaying(call.body, receive), send)

    async def _read(self, receive: _Receive) -> bytes:
        body = bytearray()
        while len(body) <= self._max_body:
            message = await receive()
            body += message.get("body", b"")
            if not message.get("more_body"):
                break
        return bytes(body)


def _by_route(tools: Mapping[str, str]) -> Describe:
    def describe(call: Call) -> tuple[str, Mapping[str, Any]] | None:
        tool = tools.get(f"{call.method} {call.path}")
        # A query string would reach the application without being covered by the proof.
        return (tool, call.json()) if tool and not call.query else None

    return describe


def _replaying(body: bytes, receive: _Receive) -> _Receive:
    unread: list[_Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> _Message:
        return unread.pop() if unread else await receive()

    return replay


def _refusal(error: ProofError) -> tuple[HTTPStatus, list[tuple[str, str]], bytes]:
    status = HTTPStatus(_STATUSES.get(error.code, 403))
    problem = json.dumps({"title": status.phrase, "status": int(status), "code": error.code, "detail": error.detail})
    headers = [("Content-Type", "application/problem+json"), ("Content-Length", str(len(problem)))]
    if status == HTTPStatus.UNAUTHORIZED:
        headers.append(("WWW-Authenticate", PROOF_HEADER))
    return status, headers, problem.encode()
