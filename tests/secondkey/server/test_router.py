"""The router around small views, called as uvicorn calls it."""

import asyncio
import json
import threading
import time
from concurrent.futures import Future

import pytest
from django.conf import settings
from django.http import HttpResponse, StreamingHttpResponse

from foundation.core import postponing, wakeups
from foundation.core.transactions import write
from secondkey.server import renewals, turns
from secondkey.server.exchange import path_below
from secondkey.server.router import MIB, Router


class Call:
    def __init__(self, router, path="/api/v1/approvals", *, chunks=(b"",), headers=()):
        path, _, query = path.partition("?")
        self.sent, self.incoming = [], asyncio.Queue()
        for number, chunk in enumerate(chunks, 1):
            self.incoming.put_nowait({"type": "http.request", "body": chunk, "more_body": number < len(chunks)})
        scope = {"type": "http", "method": "GET", "path": path, "query_string": query.encode(), "http_version": "1.1"}
        self.task = asyncio.create_task(router({**scope, "headers": list(headers)}, self.incoming.get, self._send))

    async def _send(self, message):
        self.sent.append(message)

    def hang_up(self):
        self.incoming.put_nowait({"type": "http.disconnect"})

    async def done(self):
        await asyncio.wait_for(self.task, 20)
        if self.sent:
            self.status, self.headers = self.sent[0]["status"], {k.lower(): v for k, v in self.sent[0]["headers"]}
            self.body = b"".join(message.get("body", b"") for message in self.sent[1:])
        return self


def ask(router, *args, **kwargs):
    async def scenario():
        return await Call(router, *args, **kwargs).done()

    return asyncio.run(scenario())


async def until(check):
    async with asyncio.timeout(20):
        while not check():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


def echo_size(request):
    return HttpResponse(str(len(request.read())))


class Pending:
    """A view that parks for as long as its `state` is pending."""

    def __init__(self, seconds=600, true_for=0):
        self.state, self.seconds, self.true_for, self.calls = "pending", seconds, true_for, 0

    def __call__(self, request):
        self.calls += 1
        response = HttpResponse(self.state)
        if self.state != "pending":
            return response
        return wakeups.park(response, "apr_1", self.seconds, true_for=self.true_for)


@pytest.mark.parametrize(
    ("path", "limit"),
    [("/api/v1/approvals", 2), ("/api/v1/runs/run_1/events/", 64), ("/v1/traces", 64), ("/policies/edit", 16)],
)
def test_each_route_takes_its_limit_and_not_a_byte_more(path, limit):
    router, whole = Router(echo_size), [bytes(MIB)] * limit
    assert ask(router, path, chunks=whole).body == str(limit * MIB).encode()
    refused = ask(router, path, chunks=[*whole, b"x"])
    assert refused.status == 413
    assert f"{limit} MiB".encode() in refused.body


def test_a_declared_length_is_refused_before_the_body_is_read():
    refused = ask(Router(echo_size), chunks=(), headers=[(b"content-length", b"%d" % (3 * MIB))])
    assert (refused.status, json.loads(refused.body)["code"]) == (413, "too_large")


def test_traces_are_refused_as_otlp_specifies():
    from google.rpc.status_pb2 import Status

    headers = [(b"content-length", b"%d" % (65 * MIB)), (b"content-type", b"application/x-protobuf")]
    refused = ask(Router(echo_size), "/v1/traces", chunks=(), headers=headers)
    assert Status.FromString(refused.body).message == "The body is larger than 64 MiB."


def test_large_bodies_share_a_budget_that_comes_back(monkeypatch):
    router = Router(echo_size)
    monkeypatch.setattr("secondkey.server.router._ALL_BODIES", MIB)
    refused = ask(router, chunks=[bytes(MIB), b"x"])
    assert (refused.status, refused.headers[b"retry-after"]) == (503, b"2")
    assert ask(router, chunks=[bytes(MIB)]).status == 200


def test_a_header_spelled_with_underscores_cannot_pose_as_a_proxys(settings):
    settings.ALLAUTH_TRUSTED_PROXY_COUNT = 1
    router = Router(lambda request: HttpResponse("{HTTP_X_FORWARDED_FOR} {REMOTE_ADDR}".format(**request.META)))
    headers = [(b"x-forwarded-for", b"192.0.2.1, 192.0.2.2"), (b"x_forwarded_for", b"192.0.2.9")]
    assert ask(router, headers=headers).body == b"192.0.2.1, 192.0.2.2 192.0.2.2"


@pytest.mark.parametrize(
    ("prefix", "path", "below"),
    [
        ("", "/readyz", "/readyz"),
        ("/tools/approvals", "/tools/approvals/readyz", "/readyz"),
        ("/tools/approvals", "/readyz", "/readyz"),
        ("/tools/approvals", "/tools/approvals", "/"),
        ("/ready", "/readyz", "/readyz"),
        ("/accounts", "/accounts/login/", "/accounts/login/"),
        ("/accounts", "/accounts/accounts/login/", "/accounts/login/"),
    ],
)
def test_the_prefix_is_taken_off_once_whether_or_not_the_proxy_did(prefix, path, below):
    assert path_below(prefix, path) == below


def test_a_parked_poll_holds_no_thread_and_answers_when_announced():
    async def scenario():
        view = Pending()
        router, threads = Router(view), threading.active_count()
        calls = [Call(router) for _ in range(100)]
        await until(lambda: router.waiters.count == 100)
        assert threading.active_count() <= threads + settings.WEB_THREADS
        view.state = "approved"
        wakeups.announced(["apr_1"])
        return [await call.done() for call in calls]

    calls = asyncio.run(scenario())
    assert {call.body for call in calls} == {b"approved"}


def test_an_announcement_between_reading_and_parking_is_not_missed():
    view = Pending()

    def decided_just_after_the_read(request):
        response = view(request)
        view.state = "approved"
        wakeups.announced(["apr_1"])
        return response

    assert ask(Router(decided_just_after_the_read)).body == b"approved"


def test_parking_again_never_outlasts_the_first_wait():
    view = Pending(seconds=0.2)

    def asks_for_longer_each_time(request):
        response, view.seconds = view(request), 600
        wakeups.announced(["apr_1"] if view.calls == 1 else [])
        return response

    answered = ask(Router(asks_for_longer_each_time))
    assert answered.body == b"pending"


@pytest.mark.parametrize(("seconds", "true_for", "calls"), [(1, 1, 1), (3, 2.9, 2)])
def test_a_wait_that_runs_out_asks_the_view_again_only_if_its_reply_may_have_aged(seconds, true_for, calls):
    view = Pending(seconds=seconds, true_for=true_for)  # a wait that is over before it parks never asks again
    assert (ask(Router(view)).body, view.calls) == (b"pending", calls)


@pytest.mark.parametrize(
    ("patience", "order"), [(600, ["busy", "plain", "done", "wait=5"]), (0, ["busy", "plain", "wait=5", "done"])]
)
def test_a_waiting_agent_lets_other_work_go_first_but_not_for_ever(monkeypatch, patience, order):
    monkeypatch.setattr(turns, "_PATIENCE_SECONDS", patience)
    seen, may_finish = [], threading.Event()

    def view(request):
        seen.append(request.META["QUERY_STRING"])
        if request.META["QUERY_STRING"] == "busy" and may_finish.wait(20):
            seen.append("done")
        return HttpResponse()

    async def scenario():
        router = Router(view)
        calls = [Call(router, "/api/v1/x?busy")]
        await until(lambda: seen)
        calls += [Call(router, f"/api/v1/approvals/apr_1?{query}") for query in ("wait=5", "plain")]
        await until(lambda: len(seen) == order.index("done"))
        may_finish.set()
        return [(await call.done()).status for call in calls]

    assert asyncio.run(scenario()) == [200] * 3
    assert (sorted(seen), seen.index("done")) == (sorted(order), order.index("done"))


def test_a_caller_who_hangs_up_leaves_no_waiter_behind():
    async def scenario():
        view = Pending()
        router = Router(view)
        call = Call(router)
        await until(lambda: router.waiters.count)
        call.hang_up()
        await call.done()
        return router.waiters.keys(), view.calls, call.sent

    assert asyncio.run(scenario()) == ([], 1, [])


def test_a_shutdown_answers_every_waiter_without_django():
    async def scenario():
        view = Pending()
        router = Router(view)
        call = Call(router)
        await until(lambda: router.waiters.count)
        router.waiters.close()
        await call.done()
        return call.status, call.body, view.calls

    assert asyncio.run(scenario()) == (200, b"pending", 1)


def test_past_the_limit_of_waiters_a_poll_is_told_when_to_come_back(settings):
    settings.MAX_WAITING = 0
    refused = ask(Router(Pending()))
    assert (refused.status, refused.headers[b"retry-after"]) == (503, b"5")


def test_a_long_reply_is_streamed_and_stops_when_the_caller_leaves():
    made = []

    def endless():
        while True:
            made.append(1)
            yield bytes(MIB)

    async def scenario():
        call = Call(Router(lambda request: StreamingHttpResponse(endless())))
        await until(lambda: len(call.sent) > 3)
        call.hang_up()
        return await call.done()

    assert asyncio.run(scenario()).sent[-1]["more_body"] is True
    assert len(made) >= 3


def test_a_streamed_reply_arrives_whole():
    lines = [b"%d\n" % number for number in range(200_000)]
    streamed = ask(Router(lambda request: StreamingHttpResponse(iter(lines))))
    assert streamed.body == b"".join(lines)
    assert len(streamed.sent) > 3


def test_healthz_answers_without_a_thread():
    assert json.loads(ask(Router(None), "/healthz").body) == {"status": "ok"}


@pytest.mark.django_db(transaction=True)
def test_only_a_commit_announces(monkeypatch):
    from django.db import connection

    if connection.vendor == "postgresql":
        connection.cursor().execute(f"LISTEN {wakeups.CHANNEL}")
    heard = []
    monkeypatch.setattr(wakeups, "announced", heard.extend)
    with pytest.raises(ZeroDivisionError), write():  # noqa: PT012
        wakeups.announce("rolled back")
        raise ZeroDivisionError
    with write():
        wakeups.announce("committed")
    if connection.vendor == "postgresql":
        heard = [notice.payload for notice in connection.connection.notifies(timeout=20, stop_after=1)]
        connection.cursor().execute("UNLISTEN *")
    assert heard == ["committed"]


def test_a_view_that_waits_for_another_system_holds_no_thread_and_keeps_what_it_had(settings):
    settings.WEB_THREADS = 2
    reply, runs = Future(), []

    def view(request):
        if request.path == "/other":
            return HttpResponse("answered")
        runs.append(postponing.kept("mark", object))
        postponing.wait_for([reply], time.monotonic() + 60)
        return HttpResponse(reply.result())

    async def scenario():
        router = Router(view)
        waiting = [Call(router) for _ in range(10)]
        await until(lambda: len(runs) == 10)
        assert (await Call(router, "/other").done()).body == b"answered"
        reply.set_result("fetched")
        assert [(await call.done()).body for call in waiting] == [b"fetched"] * 10

    asyncio.run(scenario())
    assert (len(runs), len(set(runs))) == (20, 10)


WAIT, AGENT = "/api/v1/approvals/apr_1?wait=0.2", [(b"authorization", b"Bearer one")]


@pytest.fixture
def short_renewals(monkeypatch):
    monkeypatch.setattr(renewals, "_SHORTEST_WAIT_SECONDS", 0.1)


def renewing(view, between=lambda router: None, path=WAIT, headers=AGENT):
    """The reply to a second wait that follows a first."""

    async def scenario():
        router = Router(view)
        await Call(router, WAIT, headers=AGENT).done()
        between(router)
        await asyncio.sleep(0)
        began = time.monotonic()
        return (await Call(router, path, headers=headers).done()).body, time.monotonic() - began

    return asyncio.run(scenario())


def test_a_renewal_waits_as_long_as_it_asks_without_running_the_view(short_renewals):
    view = Pending(seconds=3, true_for=600)  # a first wait that is over before it parks leaves nothing to renew
    body, seconds = renewing(view, path=WAIT.replace("0.2", "0.5"))
    assert (body, view.calls, seconds > 0.45) == (b"pending", 1, True)


def test_a_renewal_hears_of_a_change_that_came_between_two_waits(short_renewals):
    def decide(router):
        view.state = "approved"
        router.waiters.announce(["apr_1"])

    view = Pending(seconds=0.2, true_for=600)
    assert renewing(view, decide)[0] == b"approved"


@pytest.mark.parametrize(
    ("true_for", "second"),
    [
        (0.3, {}),
        (600, {"headers": [(b"authorization", b"Bearer two")]}),
        (600, {"headers": []}),
        (600, {"path": WAIT.replace("apr_1", "apr_2")}),
        (600, {"path": f"{WAIT}&until=effect"}),
        (600, {"path": f"{WAIT}&wait=1"}),
        (600, {"path": WAIT.replace("0.2", "0.05")}),
        (600, {"between": lambda router: router.waiters.announce([wakeups.TOKEN_REVOKED])}),
    ],
)
def test_any_other_wait_runs_the_view(short_renewals, true_for, second):
    view = Pending(seconds=0.2, true_for=true_for)
    renewing(view, **second)
    assert view.calls == 2


@pytest.mark.parametrize("limit", ["_LONGEST_GAP_SECONDS", "_OLDEST_REPLY_SECONDS"])
def test_a_reply_is_not_kept_for_ever(short_renewals, monkeypatch, limit):
    monkeypatch.setattr(renewals, limit, 0)
    monkeypatch.setattr(renewals.random, "uniform", lambda least, most: most)
    view = Pending(seconds=0.2, true_for=600)
    renewing(view)
    assert view.calls == 2
