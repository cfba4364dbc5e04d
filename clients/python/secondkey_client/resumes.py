"""Getting Secondkey's resumes to your function: by signed webhook, or by long poll."""

import asyncio
import binascii
import contextlib
import inspect
import json
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, MutableMapping
from http import HTTPStatus
from typing import Any, Protocol

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

from ._api import AsyncApi
from ._channel import run_blocking
from ._client import Secondkey
from ._durations import Duration, seconds
from ._errors import SecondkeyError, Unreachable
from ._log import log
from ._values import Json, Resume

__all__ = ["ASGIReceiver", "InvalidResume", "WSGIReceiver", "Worker", "verify"]

Handler = Callable[[Resume], Any]
Message = MutableMapping[str, Any]

RESOLVED = ("approval.resolved",)
MAX_BODY = 16 * 2**20
REMEMBERED = 10_000


class InvalidResume(SecondkeyError):
    """The signature is wrong or too old, or the body is not a resume."""


class Seen(Protocol):
    """The ids of deliveries that have been handled. A `set` will do."""

    def __contains__(self, delivery_id: str, /) -> bool: ...

    def add(self, delivery_id: str, /) -> object: ...


class _Recent:
    def __init__(self) -> None:
        self._ids: OrderedDict[str, None] = OrderedDict()

    def __contains__(self, delivery_id: str) -> bool:
        return delivery_id in self._ids

    def add(self, delivery_id: str) -> None:
        self._ids[delivery_id] = None
        if len(self._ids) > REMEMBERED:
            self._ids.popitem(last=False)


def verify(body: bytes, headers: Mapping[str, str], secret: str) -> Resume:
    """Check a webhook's signature and read it, for a view of your own."""
    named = {name.lower(): value for name, value in headers.items()}
    try:
        return Resume.from_json(named.get("webhook-id", ""), _webhook(secret).verify(body, named))
    except WebhookVerificationError as error:
        raise InvalidResume(f"{error}.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InvalidResume("The body is not a resume.") from error


def _webhook(secret: str) -> Webhook:
    try:
        return Webhook(secret.strip())
    except (EmptyWebhookSecretError, binascii.Error) as error:
        raise SecondkeyError("Pass the runtime's whsec_ secret, or set SECONDKEY_WEBHOOK_SECRET.") from error


class _Dispatcher:
    """Calls the handler once for each delivery, and for one run at a time: two would fence each other."""

    def __init__(self, handler: Handler, types: Collection[str], seen: Seen | None) -> None:
        self._handler = handler
        self._types = types
        self._seen = _Recent() if seen is None else seen
        self._guard = threading.Lock()
        self._turns: weakref.WeakValueDictionary[str, threading.Semaphore] = weakref.WeakValueDictionary()
        self._async_turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    def handle(self, resume: Resume) -> str | None:
        """None when the delivery is dealt with, else what went wrong."""
        with self._guard:
            turn = self._turns.setdefault(_run_of(resume), threading.Semaphore())
        with turn:
            return run_blocking(self._once(resume, self._call_blocking))

    async def ahandle(self, resume: Resume) -> str | None:
        turn = self._async_turns.setdefault(_run_of(resume), asyncio.Lock())
        async with turn:
            return await self._once(resume, self._call)

    async def _once(self, resume: Resume, call: Callable[[Resume], Awaitable[None]]) -> str | None:
        if resume.type not in self._types or resume.id in self._seen:
            return None
        try:
            await call(resume)
        except Exception as error:  # noqa: BLE001 - the sender is told, and tries again
            log.exception("The handler failed on %s, which will be delivered again.", resume.id)
            return f"The handler raised {type(error).__name__}."
        self._seen.add(resume.id)
        return None

    async def _call_blocking(self, resume: Resume) -> None:
        if inspect.iscoroutine(result := self._handler(resume)):
            asyncio.run(result)

    async def _call(self, resume: Resume) -> None:
        if inspect.isawaitable(result := await asyncio.to_thread(self._handler, resume)):
            await result


def _run_of(resume: Resume) -> str:
    return resume.approval.run_id if resume.approval else resume.id


class _Receiver:
    def __init__(
        self,
        handler: Handler,
        secret: str | None = None,
        *,
        types: Collection[str] = RESOLVED,
        seen: Seen | None = None,
    ) -> None:
        self._secret = secret or os.environ.get("SECONDKEY_WEBHOOK_SECRET", "")
        _webhook(self._secret)
        self._dispatcher = _Dispatcher(handler, types, seen)

    def _read(self, method: str, body: bytes, headers: Mapping[str, str]) -> Resume | tuple[HTTPStatus, str]:
        if method != "POST":
            return HTTPStatus.METHOD_NOT_ALLOWED, "Resumes come by POST."
        if len(body) > MAX_BODY:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The body is too large for a resume."
        try:
            return verify(body, headers, self._secret)
        except InvalidResume as error:
            return HTTPStatus.UNAUTHORIZED, str(error)


def _reply(failure: str | None) -> tuple[HTTPStatus, str]:
    return (HTTPStatus.INTERNAL_SERVER_ERROR, failure) if failure else (HTTPStatus.OK, "Handled.")


class WSGIReceiver(_Receiver):
    """A WSGI application that answers 200 once `handler`, a `def` or an `async def`, has returned."""

    def __call__(self, environ: Json, start_response: Callable[..., Any]) -> Iterable[bytes]:
        length = str(environ.get("CONTENT_LENGTH", ""))
        body = environ["wsgi.input"].read(min(int(length), MAX_BODY + 1)) if length.isdecimal() else b""
        headers = {name[5:].replace("_", "-"): value for name, value in environ.items() if name.startswith("HTTP_")}
        read = self._read(environ["REQUEST_METHOD"], body, headers)
        status, detail = _reply(self._dispatcher.handle(read)) if isinstance(read, Resume) else read
        start_response(f"{status.value} {status.phrase}", [("Content-Type", "application/json")])
        return [json.dumps({"detail": detail}).encode()]


class ASGIReceiver(_Receiver):
    """An ASGI application that answers 200 once `handler`, a `def` or an `async def`, has returned."""

    async def __call__(
        self, scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
    ) -> None:
        if scope["type"] != "http":
            return
        body = bytearray()
        while len(body) <= MAX_BODY:
            message = await receive()
            body += message.get("body", b"")
            if not message.get("more_body"):
                break
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        read = self._read(scope["method"], bytes(body), headers)
        if isinstance(read, Resume):
            # The sender may stop waiting, and that must not cut a tool off half way.
            read = _reply(await asyncio.shield(self._dispatcher.ahandle(read)))
        start = {"status": read[0].value, "headers": [(b"content-type", b"application/json")]}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": json.dumps({"detail": read[1]}).encode()})


class Worker:
    """Collects the resumes of a `poll` runtime. One that is not handled within `lease` is handed out again."""

    def __init__(
        self,
        keys: Secondkey,
        handler: Handler,
        *,
        runtime: str | None = None,
        lease: Duration = "5m",
        types: Collection[str] = RESOLVED,
        seen: Seen | None = None,
    ) -> None:
        self._connection = keys._connection
        self._query = {"runtime": runtime, "lease": seconds(lease), "limit": 1}
        self._dispatcher = _Dispatcher(handler, types, seen)

    def poll(self, wait: Duration = 30) -> bool:
        """Wait for one delivery and handle it. False means that none came."""

        async def handle(resume: Resume) -> str | None:
            return self._dispatcher.handle(resume)

        return run_blocking(self._poll(self._connection.blocking, handle, wait))

    async def apoll(self, wait: Duration = 30) -> bool:
        return await self._poll(self._connection.awaiting, self._dispatcher.ahandle, wait)

    def run(self, stop: threading.Event | None = None) -> None:
        """Handle deliveries, through outages, until `stop` is set."""
        while not (stop and stop.is_set()):
            try:
                self.poll(5 if stop else 30)
            except Unreachable as error:
                log.warning("%s The worker keeps trying.", error)
                (stop or threading.Event()).wait(1)

    async def arun(self) -> None:
        """Handle deliveries, through outages, until the task is cancelled."""
        while True:
            with contextlib.suppress(Unreachable):
                await self.apoll()
                continue
            log.warning("Secondkey cannot be reached. The worker keeps trying.")
            await asyncio.sleep(1)

    async def _poll(self, api: AsyncApi, handle: Callable[[Resume], Awaitable[str | None]], wait: Duration) -> bool:
        resumes = await api.resumes(wait=seconds(wait), **self._query)
        for resume in resumes:
            await api.acknowledge(resume.id, await handle(resume))
        return bool(resumes)
