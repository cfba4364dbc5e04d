"""The client behind a proxy that fails in chosen ways, in front of a real server."""

import threading
import time
from types import SimpleNamespace

import httpx
import pytest

from secondkey.crashtest.rig.endpoints import Endpoint
from secondkey_client import ApiError, Secondkey, StillPending, Unreachable

pytestmark = pytest.mark.once

CONNECTION_LOST = b""


class Proxy(Endpoint):
    def __init__(self, upstream):
        super().__init__(lambda request: self.fault(request) or self.forward(request))
        self.upstream = upstream
        self.fault = lambda request: None

    def forward(self, request):
        headers = {name: request.headers[name] for name in ("authorization", "content-type") if name in request.headers}
        with httpx.Client(verify=False, trust_env=False, timeout=90) as client:
            reply = client.request(request.method, self.upstream + request.path, headers=headers, content=request.body)
        return reply.status_code, reply.content


@pytest.fixture
def proxy(space):
    with Proxy(space.url) as running:
        yield running


@pytest.fixture
def client(proxy, space):
    return lambda retry_for=30: Secondkey(proxy.url, space.token(), retry_for=retry_for)


def test_with_the_server_down_the_tool_does_not_run_and_a_retry_is_the_same_call(desk, proxy, client, caplog):
    keys, ran = client(retry_for=0.3), []
    with keys.run(desk.key):
        proxy.stop()
        with pytest.raises(Unreachable, match=proxy.url):
            keys.call("note", {}, ran.append)
        assert ran == []
        assert f"Secondkey at {proxy.url} cannot be reached (ConnectError" in caplog.text
        proxy.start()
        keys.call("note", {}, ran.append)
    with desk.run():
        desk.keys.call("note", {}, ran.append)
    assert len(ran) == 1


@pytest.mark.parametrize("options", [{}, {"before": lambda: 1}], ids=["claim in the proposal", "claim apart"])
def test_losing_the_first_reply_to_every_request_changes_nothing(desk, proxy, client, options):
    answered, ran = set(), []

    def lose_first_replies(request):
        reply = proxy.forward(request)
        is_repeat = (request.path, request.body) in answered
        answered.add((request.path, request.body))
        return reply if is_repeat else CONNECTION_LOST

    proxy.answer = lose_first_replies
    keys = client()
    with keys.run(desk.key):
        keys.call("note", {}, ran.append, **options)
    assert (len(ran), [request.effect.state for request in desk.requests()]) == (1, ["verified"])


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_honoured(desk, proxy, client, monkeypatch, status):
    slept, own_thread = [], threading.current_thread()

    def sleep(seconds):
        # An earlier test's client may still be trying to send its events, on another thread.
        (slept.append if threading.current_thread() is own_thread else time.sleep)(seconds)

    monkeypatch.setattr("secondkey_client._channel.time", SimpleNamespace(sleep=sleep, monotonic=time.monotonic))
    proxy.fault = lambda request: None if len(proxy.received) > 2 else (status, b"{}", {"Retry-After": "7"})
    assert client().api.create_run(desk.key)["key"] == desk.key
    assert slept == [7, 7]


def test_a_report_that_cannot_be_sent_does_not_hide_the_result(desk, proxy, client, caplog):
    proxy.fault = lambda request: request.path.endswith("/effect") and 503
    keys = client(retry_for=0.2)
    with keys.run(desk.key):
        assert keys.call("note", {}, lambda arguments: "done") == "done"
    assert "will need reconciling" in caplog.text


def test_a_stalled_events_route_does_not_hold_the_agent_up(desk, proxy, client):
    release = threading.Event()
    proxy.fault = lambda request: request.path.endswith("/events") and not release.wait(60)
    keys = client()
    with keys.run(desk.key) as run:
        for number in range(50):
            run.progress(str(number))
        assert keys.call("note", {}, lambda arguments: "done") == "done"
        assert not keys.flush(0)
        release.set()
    assert keys.flush(60)
    assert len(desk.events("progress")) == 50


def test_a_write_is_proposed_only_once_the_conversation_has_arrived(desk, proxy, client):
    keys, ran = client(retry_for=0.1), []
    with keys.run(desk.key) as run:
        proxy.fault = lambda request: request.path.endswith("/events") and 503
        run.message("user", "Do not cancel it.")
        keys.flush()
        with pytest.raises(Unreachable, match="events were not sent"):
            keys.call("note", {}, ran.append)
        assert desk.requests() == []
        proxy.fault = lambda request: None
        run.message("user", "Just note it.")
        heard = keys.call("note", {}, lambda _: len(desk.events("message")))
    assert (heard, ran) == (2, [])


def test_a_known_read_does_not_wait_for_events(desk, proxy, client):
    keys, release = client(), threading.Event()
    proxy.fault = lambda request: request.path.endswith("/events") and not release.wait(60)
    with keys.run(desk.key):
        assert [keys.call("get_order", {}, lambda _: "read") for _ in range(2)] == ["read"] * 2
        assert not keys.flush(0)
        release.set()


def test_a_503_says_what_the_server_lacks(desk, proxy, client):
    proxy.fault = lambda request: request.path.endswith("/claim") and (503, b'{"detail": "A fact cannot be had."}')
    keys = client(retry_for=0.2)
    with keys.run(desk.key), pytest.raises(Unreachable, match="A fact cannot be had"):
        keys.call("note", {}, print, before=lambda: 1)


def test_polls_that_return_at_once_are_spaced_out(desk, proxy, client):
    def at_once(request):
        return proxy.forward(SimpleNamespace(**vars(request) | {"path": request.path.partition("?")[0]}))

    proxy.fault = lambda request: "wait=" in request.path and at_once(request)
    keys = client()
    with pytest.raises(StillPending), keys.run(desk.key, timeout=1.5):
        keys.call("refund", {}, print)
    assert sum("wait=" in request.path for request in proxy.received) <= 2


def test_a_wrong_token_and_a_wrong_address_are_named_without_retries(space, proxy):
    with pytest.raises(ApiError) as refusal:
        Secondkey(proxy.url, "wrong").api.approvals()
    assert (refusal.value.status, len(proxy.received)) == (401, 1)

    proxy.fault = lambda request: (200, b"<html>")
    with pytest.raises(ApiError, match="Is SECONDKEY_URL right"):
        Secondkey(proxy.url, space.token()).api.approvals()
