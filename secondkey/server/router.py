"""The ASGI application: Django on a bounded pool of threads, with long polls parked outside that pool.

Django's own ASGI handler would keep a thread for each open request, and so for each waiting agent.
"""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.urls import is_valid_path

from foundation.core import wakeups
from foundation.core.api import ApiView
from foundation.core.errors import Refusal, TooLarge, Unavailable
from foundation.core.postponing import Postponed
from foundation.core.problems import refusal_with
from secondkey.error_pages import plain_refusal
from secondkey.server.exchange import Exchange, GetResponse, Message, Receive, Reply, Send
from secondkey.server.renewals import Read, Renewals
from secondkey.server.turns import Turns
from secondkey.server.waiting import Outcome, Waiters

logger = logging.getLogger("secondkey.requests")

MIB = 2**20
# A page's form can carry a whole action or policy, percent-encoded.
_PAGE_BODY = 16 * MIB
_ALL_BODIES = 256 * MIB
# Bodies this small are taken even when there is no room, so that uploads cannot crowd out decisions.
_SMALL_BODY = 64 * 1024
_SECONDS_TO_SEND = 120
# A parked reply up to this size is kept, so that the end of its wait, or a shutdown, need not ask Django again.
_KEPT_BYTES = 8192
_ALIVE = Reply(200, [("Content-Type", "application/json"), ("Content-Length", "15")], b'{"status":"ok"}')


class Router:
    def __init__(self, get_response: GetResponse | None = None) -> None:
        self.waiters = Waiters()
        self._get_response = get_response or WSGIHandler().get_response
        self._pool = ThreadPoolExecutor(settings.WEB_THREADS, thread_name_prefix="web")
        self._turns = Turns(settings.WEB_THREADS, settings.MAX_QUEUED)
        self._renewals = Renewals()
        self._bytes_held = 0
        wakeups.announced.register(self.waiters.announce)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        self.waiters.attach()
        exchange = Exchange(scope, receive, send)
        # Answered without a thread, so that an orchestrator does not kill a process for being busy.
        if exchange.path in ("/healthz", "/healthz/"):
            await exchange.send(_ALIVE)
            return
        view = _api_view_at(exchange.path)
        exchange.memory = {} if view and view.repeatable else None
        try:
            await self._read_body(exchange, view.max_body if view else _PAGE_BODY)
            patient = bool(view and view.patient and "wait" in parse_qs(exchange.query))
            if reply := await self._run_until_not_parked(exchange, patient):
                await exchange.send(reply)
        except Refusal as refusal:
            fields = {"status": refusal.status, "request_id": exchange.request_id}
            logger.info("%s refused: %s", exchange.method, refusal.code, extra={"fields": fields})
            response = view.refuse(refusal, exchange.header(b"content-type")) if view else plain_refusal(refusal)
            response["Content-Length"] = len(response.content)
            await exchange.send(Reply.of(response, response.content))
        except ConnectionError:
            pass
        finally:
            self._bytes_held -= len(exchange.body)

    async def _read_body(self, exchange: Exchange, limit: int) -> None:
        """The whole body is read here, so that a slow sender holds no thread."""
        declared, more = int(exchange.header(b"content-length") or 0), True
        try:
            async with asyncio.timeout(_SECONDS_TO_SEND):
                while more and max(declared, len(exchange.body)) <= limit:
                    message = await exchange.receive()
                    if message["type"] == "http.disconnect":
                        raise ConnectionError
                    chunk, more = message.get("body", b""), message.get("more_body", False)
                    exchange.body += chunk
                    self._bytes_held += len(chunk)
                    if len(exchange.body) > _SMALL_BODY and self._bytes_held > _ALL_BODIES:
                        raise Unavailable("The server is taking too many large bodies. Send the same request again.")
        except TimeoutError:
            raise refusal_with(408, "timeout", f"The body did not arrive in {_SECONDS_TO_SEND} seconds.") from None
        if max(declared, len(exchange.body)) > limit:
            raise TooLarge(f"The body is larger than {limit // MIB} MiB.")

    async def _run_until_not_parked(self, exchange: Exchange, patient: bool) -> Reply | None:
        renewed = self._renewals.take(exchange, read_after=self.waiters.token_revoked_at) if patient else None
        deadline = None
        while True:
            read_at, reply = renewed or await self._run(exchange, patient, admitted=deadline is not None)
            renewed = None
            if reply is None or reply.parking is None:
                return reply
            parking = reply.parking
            deadline = deadline or read_at + parking.seconds
            if time.monotonic() >= deadline:
                return reply
            if self.waiters.count >= settings.MAX_WAITING:
                raise Unavailable("Too many callers are waiting. Ask again shortly.", retry_after=5)
            if len(reply.body) > _KEPT_BYTES:
                reply = None
            until = min(deadline, read_at + parking.seconds)
            outcome = await self.waiters.wait(parking.key, read_at=read_at, until=until, gone=exchange.receive)
            # The loop's timer can fire a little early, so the clock cannot tell whether the wait is over.
            time_is_up = outcome is Outcome.TIMED_OUT and until == deadline
            if reply and outcome is Outcome.CLOSING:
                return reply
            if reply and time_is_up and parking.stays_true:
                self._renewals.keep(exchange, Read(read_at, reply))
                return reply
            if outcome is Outcome.CLOSING or time_is_up:
                deadline = read_at
            patient = patient and outcome is Outcome.TIMED_OUT

    async def _run(self, exchange: Exchange, patient: bool, *, admitted: bool) -> tuple[float, Reply | None]:
        """When the view began its last try, and what it answered."""
        loop = asyncio.get_running_loop()
        while True:
            async with self._turns.take(exchange.caller(), patient=patient, admitted=admitted):
                read_at = time.monotonic()
                reply = await loop.run_in_executor(self._pool, exchange.run, self._get_response, loop)
            if not isinstance(reply, Postponed):
                return read_at, reply
            admitted = True
            await asyncio.wait([asyncio.wrap_future(one) for one in reply.work], timeout=reply.until - time.monotonic())


def _api_view_at(path: str) -> type[ApiView] | None:
    match = is_valid_path(path.rstrip("/"))
    view: type = getattr(match.func, "view_class", object) if match else object
    return view if issubclass(view, ApiView) else None
