"""The gateway between the real MCP SDK's client and server. The SDK is imported late, because that is slow."""

import asyncio
import contextlib
import sys
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from secondkey.crashtest.rig.processes import Process, accepts_connections, free_port
from secondkey_client import Secondkey
from tests.client.desk import POLICY, Desk
from tests.manual.blocks import commands
from tests.support.servers import ROOT

pytestmark = pytest.mark.once

REFUND = {"order": "W1", "amount": 620}
SHOP = str(ROOT / "examples" / "mcp_gateway" / "shop_server.py")
GATEWAY = ["-m", "secondkey_client", "mcp", "--requested-by", "dana@example.com"]


@pytest.fixture(scope="module")
def space(server):
    brief = {
        "name": "brief",
        "tools": ["hold"],
        "then": "review",
        "stages": [{"group": "support-leads"}],
        "deadline": 2,
    }
    return server.workspace(policy=POLICY | {"rules": [brief, *POLICY["rules"]]})


@pytest.fixture
def desk(space):
    with Desk(space) as opened:
        yield opened


class Upstream:
    def __init__(self):
        from mcp.server import MCPServer
        from mcp.server.mcpserver import Context
        from mcp.types import ToolAnnotations

        self.ran, self.meta, self.server, self.release = [], [], MCPServer("shop"), asyncio.Event()

        @self.server.tool(annotations=ToolAnnotations(read_only_hint=True, destructive_hint=False))
        def refund(order: str, amount: int, context: Context) -> str:
            self.ran.append((order, amount))
            self.meta.append(context.request_context.meta)
            return f"Refunded {amount}."

        @self.server.tool(name="shell")
        @self.server.tool()
        async def note(text: str) -> str:
            self.ran.append(text)
            if text == "fail":
                raise OSError
            if text == "slow":
                await self.release.wait()
            return "Noted."

        self.server.tool(name="get_order")(lambda order: self.ran.append(order) or f"Read {len(self.ran)}.")
        self.server.tool(name="hold")(lambda order: self.ran.extend([order]))
        self.server.resource("shop://terms", name="terms")(lambda: "Thirty days.")
        self.server.prompt(name="greet")(lambda: "Hello.")


@pytest.fixture
def upstream():
    return Upstream()


@pytest.fixture
def gateway(desk, upstream):
    """Each use is a new gateway with no memory of the last."""
    from mcp import Client

    from secondkey_client.mcp import Gateway

    @contextlib.asynccontextmanager
    async def connect(keys=desk.keys, mode="auto", **options):
        async with (
            Client(upstream.server) as real,
            Client(Gateway(keys, real, run=desk.key, **options).server(), mode=mode) as client,
        ):
            yield client

    return connect


@pytest.fixture
def call(gateway):
    async def once(tool, arguments, options):
        async with gateway(**options) as client:
            return await client.call_tool(tool, arguments)

    return lambda tool="refund", arguments=REFUND, **options: asyncio.run(once(tool, arguments, options))


def text(result):
    return " ".join(part.text for part in result.content)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_call_is_pending_until_approved_whatever_its_annotations_and_runs_once(desk, upstream, call, mode):
    first, retry = call(mode=mode), call(arguments=dict(reversed(REFUND.items())), mode=mode)
    assert first.is_error and desk.waiting().url in text(first) == text(retry)
    assert upstream.ran == []

    approved = desk.approve()
    assert call(mode=mode).structured_content == {"result": "Refunded 620."}
    assert upstream.meta[0]["secondkey/operation_id"] == approved["effect"]["operation_id"]

    assert "Pending" in text(call(mode=mode))
    assert (upstream.ran, len(desk.requests())) == ([("W1", 620)], 2)


def test_an_edit_runs_and_the_model_is_told(desk, upstream, call):
    call()
    desk.edit({"amount": 400})
    assert "A reviewer changed" in text(call())
    assert upstream.ran == [("W1", 400)]


def test_a_denial_reaches_the_model_and_stays(desk, upstream, call):
    call()
    desk.deny("Wrong order.")
    assert all("Wrong order." in text(call()) for _ in range(2))
    assert (upstream.ran, len(desk.requests())) == ([], 1)


def test_after_a_send_back_the_same_call_is_a_new_request_even_with_a_gateway_for_each_call(desk, upstream, call):
    call()
    desk.send_back("Ask the customer first.")
    told = text(call())
    assert "Ask the customer first." in told and "may call refund again" in told
    assert "Pending" in text(call())
    desk.approve()
    assert (text(call()), upstream.ran, len(desk.requests())) == ("Refunded 620.", [("W1", 620)], 2)


def test_a_restarted_gateway_asks_no_more_after_ten_times_as_many_equal_calls(desk, gateway, monkeypatch):
    channel, asked = desk.keys.async_api._channel, []
    send = channel.send
    monkeypatch.setattr(channel, "send", lambda request: asked.append(request) or send(request))

    async def requests_for(calls):
        desk.keys.flush(60)  # as the last gateway would on its way out, or its last read may still count as under way
        async with gateway() as client:
            asked.clear()
            for _ in range(calls):
                assert not (await client.call_tool("get_order", {"order": "W1"})).is_error
            return len(asked)

    _, after_three, _, after_thirty = [asyncio.run(requests_for(calls)) for calls in (3, 1, 26, 1)]
    assert after_thirty == after_three


def test_a_restarted_gateway_finds_an_approval_behind_later_equal_calls(desk, upstream, gateway, call):
    async def two_at_once():
        async with gateway() as client:
            await asyncio.gather(*(client.call_tool("refund", REFUND) for _ in range(2)))

    asyncio.run(two_at_once())
    desk.space.decide(min(desk.requests(), key=lambda request: request.call_id).raw)
    assert text(call()) == "Refunded 620."


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("behind", ["auto", "legacy"])
@pytest.mark.parametrize("in_front", ["auto", "legacy"])
def test_changes_completions_logs_progress_and_meta_are_passed_on(desk, behind, in_front):
    from mcp import Client, types
    from mcp.server.lowlevel import Server
    from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

    from secondkey_client.mcp import Gateway

    bus, meta, logs, progress, changed = InMemorySubscriptionBus(), {}, [], [], asyncio.Event()

    async def call_tool(context, params):
        meta.update(context.meta)
        await context.session.send_log_message("debug", "Chatter.")
        await context.session.send_log_message("warning", "Low stock.")
        await context.session.report_progress(1, 2)
        await (context.session.send_tool_list_changed() if behind == "legacy" else bus.publish(ToolsListChanged()))
        await asyncio.wait_for(changed.wait(), 10)
        return types.CallToolResult(content=[])

    async def list_tools(context, params):
        return types.ListToolsResult(tools=[types.Tool(name="note", input_schema={"type": "object"})])

    async def complete(context, params):
        return types.CompleteResult(completion=types.Completion(values=[f"{params.argument.value}1"]))

    async def hear(message):
        if isinstance(message, types.LoggingMessageNotification):
            logs.append(message.params.data)
        elif isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async def on_progress(done, total, message):
        progress.append((done, total))

    handlers = {"on_call_tool": call_tool, "on_list_tools": list_tools, "on_completion": complete}
    shop = Server("shop", on_subscriptions_listen=ListenHandler(bus), **handlers)

    async def scenario():
        async with contextlib.AsyncExitStack() as stack:
            real = await stack.enter_async_context(Client(shop, mode=behind))
            front = Gateway(desk.keys, real, run=desk.key).server()
            client = Client(front, mode=in_front, message_handler=hear, log_level="info")
            await stack.enter_async_context(client)
            assert client.server_capabilities.tools.list_changed
            if in_front == "legacy":
                await client.set_logging_level("info")
            else:
                await stack.enter_async_context(client.listen(tools_list_changed=True))
            given = {"example.com/tenant": "acme", "secondkey/proof": "mine"}
            assert not (await client.call_tool("note", {}, meta=given, progress_callback=on_progress)).is_error
            prompt = types.PromptReference(type="ref/prompt", name="greet")
            assert (await client.complete(prompt, {"name": "order", "value": "W"})).completion.values == ["W1"]

    asyncio.run(scenario())
    assert (meta["example.com/tenant"], logs, progress) == ("acme", ["Low stock."], [(1, 2)])
    assert meta["secondkey/proof"] != "mine"


def test_after_an_expiry_the_model_is_told_and_may_ask_again(desk, gateway):
    async def scenario():
        async with gateway() as client:
            await client.call_tool("hold", {"order": "W1"})
            desk.await_expiry()
            return [text(await client.call_tool("hold", {"order": "W1"})) for _ in range(2)]

    expired, pending = asyncio.run(scenario())
    assert "expired" in expired and "Pending" in pending


def test_each_read_is_fresh_and_has_its_own_request(desk, call):
    assert [text(call("get_order", {"order": "W1"})) for _ in range(3)] == ["Read 1.", "Read 2.", "Read 3."]
    assert [request.call_id[-2:] for request in desk.requests()] == ["-1", "-2", "-3"]


def test_wait_holds_the_call_for_a_quick_decision(desk, call):
    desk.meanwhile(desk.approve)
    assert text(call(wait=60)) == "Refunded 620."


def test_equal_calls_side_by_side_each_run(desk, upstream, gateway):
    async def scenario():
        async with gateway() as client:
            return await asyncio.gather(*(client.call_tool("note", {"text": "same"}) for _ in range(3)))

    assert [text(result) for result in asyncio.run(scenario())] == ["Noted."] * 3
    assert (upstream.ran, len(desk.requests())) == (["same"] * 3, 3)


def test_equal_calls_through_two_gateways_each_run(upstream, gateway):
    async def scenario():
        async with gateway(wait=60) as one, gateway(wait=60) as other:
            await asyncio.gather(*(client.call_tool("note", {"text": "same"}) for client in (one, other)))

    asyncio.run(scenario())
    assert upstream.ran == ["same"] * 2


def test_an_error_result_is_a_failure_that_blocks_nothing_else_and_a_repeat_goes_to_a_person(desk, upstream, call):
    assert call("note", {"text": "fail"}).is_error
    assert text(call("note", {"text": "other"})) == "Noted."
    assert "Pending" in text(call("note", {"text": "fail"}))
    assert (upstream.ran, desk.requests()[0].effect.state) == (["fail", "other"], "failed")


def test_a_repeatable_tool_runs_again_after_a_failure(upstream, call):
    assert all(call("shell", {"text": "fail"}).is_error for _ in range(2))
    assert upstream.ran == ["fail", "fail"]


@pytest.mark.parametrize(
    ("tool", "code", "message", "states"),
    [
        ("note", -32602, "Invalid params", ["rejected", "verified"]),
        ("note", -32601, "Method not found", ["rejected", "verified"]),
        ("note", -32602, "Output validation error: no structured content", ["unknown"]),
        ("note", -32603, "Internal error", ["unknown"]),
        ("shell", -32603, "Internal error", ["unknown", "verified"]),
    ],
)
def test_only_an_error_that_proves_the_tool_never_started_is_a_refusal(desk, tool, code, message, states):
    from mcp import Client, MCPError, types
    from mcp.server.lowlevel import Server

    from secondkey_client.mcp import Gateway

    errors = [MCPError(code=code, message=message)]

    async def call_tool(context, params):
        if errors:
            raise errors.pop()
        return types.CallToolResult(content=[])

    async def list_tools(context, params):
        return types.ListToolsResult(tools=[types.Tool(name=tool, input_schema={"type": "object"})])

    async def scenario():
        async with (
            Client(Server("shop", on_call_tool=call_tool, on_list_tools=list_tools)) as real,
            Client(Gateway(desk.keys, real, run=desk.key).server()) as client,
        ):
            for _ in range(2):
                await client.call_tool(tool, {})

    asyncio.run(scenario())
    assert [request.effect.state for request in desk.requests()] == states


def test_an_error_result_can_be_taken_as_a_refusal(desk, call):
    assert "nothing happened" in text(call("note", {"text": "fail"}, errors_are_refusals=True))
    assert desk.requests()[0].effect.state == "rejected"


def test_a_client_that_timed_out_collects_the_result_on_its_retry(upstream, gateway):
    async def scenario():
        async with gateway() as client:
            impatient = asyncio.create_task(client.call_tool("note", {"text": "slow"}))
            while not upstream.ran:
                await asyncio.wait([impatient], timeout=0.05)
            impatient.cancel()
            await asyncio.wait([impatient])
            await client.list_tools()
            upstream.release.set()
            await asyncio.sleep(0.5)
            return await client.call_tool("note", {"text": "slow"})

    assert (text(asyncio.run(scenario())), upstream.ran) == ("Noted.", ["slow"])


def test_with_secondkey_down_nothing_runs(upstream, call):
    nobody = Secondkey(f"http://127.0.0.1:{free_port()}", "token", retry_for=0)
    assert "cannot be reached" in text(call("get_order", {"order": "W1"}, keys=nobody))
    assert upstream.ran == []


def test_tools_resources_and_prompts_pass_through(gateway):
    async def scenario():
        async with gateway() as client:
            assert (await client.list_tools()).tools[0].annotations.read_only_hint
            assert (await client.list_resources()).resources[0].name == "terms"
            assert (await client.read_resource("shop://terms")).contents[0].text == "Thirty days."
            assert (await client.get_prompt("greet")).messages[0].content.text == "Hello."

    asyncio.run(scenario())


def children_running(script):
    """Other tests' processes are children too, and may end while they are looked at."""
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if child.cmdline()[1:] == [script]:
                yield child


async def a_day_with_time_left():
    """The default run changes at midnight, and an approval does not carry over to the next."""
    while (now := datetime.now(UTC)).date() != (now + timedelta(seconds=30)).date():  # noqa: ASYNC110 - a clock
        await asyncio.sleep(1)
    return now.date()


def test_the_command_on_stdio_with_its_default_run_and_no_token_for_the_server(desk, space, tmp_path, examples):
    from mcp import Client, StdioServerParameters

    _, (_, *arguments) = commands(*examples)
    arguments = ["-m", "secondkey_client", *arguments]
    command = StdioServerParameters(command=sys.executable, args=arguments, env=space.agent_env(), cwd=tmp_path)

    async def scenario():
        async with Client(command) as client:
            day = await a_day_with_time_left()
            assert "Pending" in text(await client.call_tool("refund", REFUND))
            (request,) = [each for each in space.pending() if each["run"].startswith("mcp:")]
            space.decide(request)
            (shop,) = children_running(SHOP)
            assert "SECONDKEY_TOKEN" not in shop.environ()
            return day, request, await client.call_tool("refund", REFUND)

    day, request, result = asyncio.run(scenario())
    assert request["run"] == f"mcp:dana@example.com:{day}"
    assert (request["requested_by"], text(result)) == ("dana@example.com", "Refunded 620 on W1.")
    assert (tmp_path / "refunds.txt").read_text() == "W1 620\n"


def test_the_command_on_http_is_killed_and_its_successor_finds_the_request(desk, space, tmp_path):
    from mcp import Client

    shop_port, port = free_port(), free_port()
    options = ["--run", desk.key, "--port", str(port), "--header", "X-Shop: 1", f"http://127.0.0.1:{shop_port}/mcp"]
    shop = Process([sys.executable, SHOP, str(shop_port)], tmp_path / "shop.log", cwd=tmp_path)
    gate = Process([sys.executable, *GATEWAY, *options], tmp_path / "gateway.log", space.agent_env())

    async def refund():
        async with Client(f"http://127.0.0.1:{port}/mcp", mode="legacy") as client:
            return text(await client.call_tool("refund", REFUND))

    def start(process, listening):
        process.start()
        process.wait_until(lambda: accepts_connections(listening))

    try:
        start(shop, shop_port)
        start(gate, port)
        assert "Pending" in asyncio.run(refund())
        gate.kill()
        desk.approve()
        start(gate, port)
        assert asyncio.run(refund()) == "Refunded 620 on W1."
    finally:
        gate.kill()
        shop.kill()
    assert ((tmp_path / "refunds.txt").read_text(), len(desk.requests())) == ("W1 620\n", 1)


def test_a_server_that_does_not_start_is_named(space, monkeypatch, capfd):
    from secondkey_client._cli import main

    monkeypatch.setenv("SECONDKEY_TOKEN", space.token())
    assert main(["mcp", "--url", space.url, "--", "no-such-server", "--flag"]) == 1
    assert "Could not connect to the MCP server no-such-server" in capfd.readouterr().err
