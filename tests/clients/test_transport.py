"""What the httpx transport adds to the conformance cases."""

import asyncio
import contextlib
import json
import threading
import time

import httpx
import pytest

from secondkey.crashtest.rig.endpoints import Endpoint
from secondkey.crashtest.rig.processes import free_port
from secondkey_client import Cancelled, EffectUnknown, NotRun, Secondkey, StillPending
from secondkey_client.transport import AsyncGatedTransport, GatedTransport
from tests.support.servers import accepted

pytestmark = pytest.mark.once

POLICY = {
    "tools": {
        "getOrder": {"effect": "read", "http": {"method": "GET", "path": "/orders/{id}"}},
        "exportOrders": {"http": {"method": "GET", "path": "/orders/export"}},
        "refund": {"http": {"method": "POST", "path": "/orders/{id}/refunds"}},
        "note": {"http": {"method": "POST", "path": "/notes"}},
    },
    "rules": [{"name": "routine", "tools": ["getOrder", "note"], "then": "allow"}],
    "default": {"then": "review", "stages": [{"group": "support-leads"}], "edits": "direct"},
}


@pytest.fixture
def workspace(server):
    return server.workspace(policy=POLICY)


@pytest.fixture
def keys(workspace):
    with Secondkey(workspace.url, workspace.token()) as made:
        yield made


@pytest.fixture
def shop():
    with Endpoint(lambda request: (200, b'{"ok": true}', {"Set-Cookie": "session=marker-cookie"})) as endpoint:
        yield endpoint


@pytest.fixture
def client(keys, shop):
    transport = GatedTransport(keys, f"{shop.url}/v2")
    with httpx.Client(base_url=f"{shop.url}/v2", transport=transport) as made, keys.run("ticket", timeout=0):
        yield made


def stored(workspace):
    return accepted(workspace.agent().get("/approvals"))["results"]


def test_a_call_is_named_by_its_operation_and_its_credentials_stay_out(workspace, keys, client, shop):
    response = client.get(
        "/orders/W%201", params={"with": ["items", "notes"]}, headers={"Authorization": "Bearer marker-key"}
    )
    with pytest.raises(StillPending):
        client.get("/orders/export")
    keys.flush()

    export, read = stored(workspace)
    assert (response.json(), shop.received[0].headers["authorization"]) == ({"ok": True}, "Bearer marker-key")
    arguments = {"path": {"id": "W 1"}, "query": {"with": ["items", "notes"]}}
    assert read["action"] == {"tool": "getOrder", "arguments": arguments, "destination": f"{shop.url}/v2"}
    assert (export["action"]["tool"], len(shop.received)) == ("exportOrders", 1)
    assert "marker-" not in json.dumps([read, accepted(workspace.agent().get(f"/runs/{read['run_id']}/events"))])


@pytest.mark.parametrize(
    ("method", "path", "options"),
    [
        ("DELETE", "/orders/W1", {}),
        ("POST", "/notes/", {}),
        ("GET", "/orders/..%2Fadmin", {}),
        ("GET", "/../v1/orders/W1", {}),
        ("GET", "/orders/W1", {"headers": {"X-HTTP-Method-Override": "DELETE"}}),
        ("POST", "/notes", {"content": '{"a": 1, "a": 2}', "headers": {"Content-Type": "application/json"}}),
    ],
)
def test_what_is_no_known_operation_is_never_sent(client, shop, method, path, options):
    with pytest.raises(NotRun):
        client.request(method, path, **options)
    assert shop.received == []


def test_an_edit_reaches_the_path_the_query_and_a_form_body(workspace, client, shop):
    def refund():
        return client.post("/orders/W1/refunds?notify=yes", data={"amount": "620"})

    with pytest.raises(StillPending):
        refund()
    values = {"/path/id": "W 2", "/query/notify": "no", "/body/amount": "50"}
    workspace.decide(
        workspace.pending()[0],
        "edit",
        changes=[{"op": "replace", "path": at, "value": value} for at, value in values.items()],
    )

    refund()
    assert [(one.path, one.body) for one in shop.received] == [("/v2/orders/W%202/refunds?notify=no", b"amount=50")]


def test_an_upload_is_one_action_however_often_it_is_built_and_cannot_be_edited(workspace, client, shop):
    def upload():
        return client.post("/orders/W1/refunds", files={"photo": b"\x00\xff"})

    for _ in range(2):
        with pytest.raises(StillPending):
            upload()
    (request,) = workspace.pending()
    workspace.decide(request, "edit", changes=[{"op": "replace", "path": "/body/bytes", "value": 1}])

    with pytest.raises(Cancelled):
        upload()
    assert shop.received == []


@pytest.mark.parametrize("fault", ["timeout", "502"])
def test_no_clear_answer_after_sending_is_unknown_and_is_not_repeated(workspace, client, shop, fault):
    if fault == "timeout":
        timed_out = threading.Event()
        shop.answer = lambda request: timed_out.wait(60) and 200
        with pytest.raises(httpx.ReadTimeout):
            client.post("/notes", json={}, timeout=httpx.Timeout(30, read=0.5))
        timed_out.set()
    else:
        shop.answer = lambda request: 502
        assert client.post("/notes", json={}).status_code == 502

    with pytest.raises(EffectUnknown):
        client.post("/notes", json={})
    assert (stored(workspace)[0]["effect"]["state"], len(shop.wait_for(1))) == ("unknown", 1)


def test_a_request_that_never_left_can_be_tried_again(workspace, keys):
    url = f"http://127.0.0.1:{free_port()}"

    with httpx.Client(transport=GatedTransport(keys, url)) as client, keys.run("ticket"):
        for _ in range(2):
            with pytest.raises(httpx.ConnectError):
                client.post(f"{url}/notes", json={})
    assert [one["effect"]["state"] for one in stored(workspace)] == ["none"]


def test_the_async_transport_replays_a_recorded_response(keys, shop):
    shop.answer = lambda request: (201, b"\xff\x00", {"Content-Type": "image/png"})

    async def program():
        async with httpx.AsyncClient(transport=AsyncGatedTransport(keys, shop.url)) as client, keys.run("ticket"):
            response = await client.post(f"{shop.url}/notes", content="hello")
        return response.status_code, response.content, response.headers["Content-Type"]

    assert asyncio.run(program()) == asyncio.run(program()) == (201, b"\xff\x00", "image/png")
    assert len(shop.received) == 1


@pytest.mark.parametrize("header", ["Stripe-Account", "X-Ledger"])
def test_an_approval_does_not_cover_another_value_of_a_header(workspace, client, shop, header):
    def refund(value):
        incidental = {"X-Request-Id": str(time.time()), "X-Shop-Access-Token": f"marker-{time.time()}"}
        return client.post("/orders/W1/refunds", json={"amount": 5}, headers={header: value, **incidental})

    with pytest.raises(StillPending) as pause:
        refund("acct_alice")
    workspace.decide(pause.value.approval.raw)
    with pytest.raises(StillPending) as other:
        refund("acct_mallory")
    workspace.decide(other.value.approval.raw)
    assert refund("acct_mallory").is_success
    assert [request.headers[header.lower()] for request in shop.received] == ["acct_mallory"]
    (shown,) = other.value.approval.action.arguments["headers"].values()
    assert shown == "acct_mallory" if header == "Stripe-Account" else shown.startswith("[redacted:")


def test_an_unknown_header_that_always_differs_does_not_make_a_resumed_run_act_twice(keys, shop):
    with httpx.Client(base_url=shop.url, transport=GatedTransport(keys, shop.url)) as client:
        for number in range(2):
            with keys.run("ticket"), contextlib.suppress(NotRun):
                client.post("/notes", json={}, headers={"X-Sequence": str(number)})
    assert len(shop.received) == 1
