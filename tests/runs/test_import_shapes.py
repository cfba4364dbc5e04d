"""Files as other programs write them, and the figures and titles that they must give."""

import base64
import json

import pytest
from django.core.management import CommandError

from foundation.accounts.models import Workspace
from runs.models import Run
from tests.runs.helpers import events_of, model_call, read, runs_of, send, start
from tests.runs.test_traces import post, span, step

HAIKU = "claude-haiku-4-5"


def lines(*records):
    return "\n".join(map(json.dumps, records))


def only_run(world):
    (run,) = runs_of(world)
    return run


def figures(run, *names):
    return tuple(run["totals"][name] for name in names)


def calls(world, run):
    events = [event for event in events_of(world, run) if event["type"] == "tool_call"]
    return [(one["tool"], one.get("arguments"), one.get("error") or one.get("result")) for one in events]


def said(world, run):
    return [(event["role"], event["content"]) for event in events_of(world, run) if event["type"] == "message"]


def trial(task, number, words="Cancel order W1"):
    talk = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": words}]
    return {"task_id": task, "reward": 1.0, "info": {}, "traj": talk, "trial": number}


def test_a_tau_bench_result_file_gives_a_run_for_each_task_and_trial(world, run_import):
    crashed = {**trial(1, 0), "info": {"error": "The model timed out"}, "traj": []}
    for _ in range(2):
        run_import(json.dumps([trial(0, 0), trial(0, 1), crashed], indent=2))
    assert sorted((run["key"][:14], run["ended"], run["title"]) for run in runs_of(world)) == [
        ("task-0-trial-0", "completed", "Cancel order W1"),
        ("task-0-trial-1", "completed", "Cancel order W1"),
        ("task-1-trial-0", "failed", None),
    ]
    assert "Imported 1 run" in run_import(json.dumps([trial(0, 0, "The same task in another experiment")]))


def claude(number, role, content, reply=None, output=0, **more):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": output}
    message = {"role": role, "content": content} | ({"id": reply, "model": HAIKU, "usage": usage} if reply else {})
    at = f"2026-03-02T09:00:{number:02}.000Z"
    return {"type": role, "sessionId": "s-1", "uuid": f"u{number}", "timestamp": at, "message": message, **more}


def use(call_id, path):
    return [{"type": "tool_use", "id": call_id, "name": "Read", "input": {"file_path": path}}]


def result(call_id, text):
    return [{"type": "tool_result", "tool_use_id": call_id, "content": text}]


CLAUDE_LOG = [
    {"type": "file-history-snapshot", "messageId": "u1", "snapshot": {}},
    claude(0, "user", "Caveat: local commands follow.", isMeta=True),
    claude(1, "user", "Why does the build fail?") | {"type": "User"},
    claude(2, "assistant", [{"type": "thinking", "thinking": "private"}], "msg_a", 1),
    claude(3, "assistant", use("t1", "a.py"), "msg_a", 1),
    claude(4, "user", result("t1", "import b")),
    claude(5, "assistant", use("t2", "b.py"), "msg_a", 70),
    claude(6, "user", result("t2", "import a")),
    {"type": "system", "subtype": "turn_duration", "sessionId": "s-1", "uuid": "x"},
    claude(7, "assistant", [{"type": "text", "text": "A circular import."}], "msg_b", 30),
]


def test_a_claude_code_log_is_one_run_with_each_reply_counted_once(world, run_import):
    assert "not imported" not in run_import(lines(*CLAUDE_LOG, CLAUDE_LOG[-1]))
    run = only_run(world)
    assert (run["key"], run["title"]) == ("s-1", "Why does the build fail?")
    assert figures(run, "model_calls", "input_tokens", "cached_tokens", "output_tokens") == (2, 2000, 1800, 100)
    assert calls(world, run) == [
        ("Read", {"file_path": "a.py"}, "import b"),
        ("Read", {"file_path": "b.py"}, "import a"),
    ]
    assert "private" not in json.dumps(events_of(world, run))


def test_a_log_that_has_grown_and_a_subagents_log_add_only_what_is_new(world, run_import):
    run_import(lines(*CLAUDE_LOG[:5]))  # in the middle of a reply, with a call still running
    run_import(lines(*CLAUDE_LOG))
    assert calls(world, only_run(world))[0][2] == "import b" and runs_of(world, "q=import+b")
    aside = [claude(8, "user", "Look around", isSidechain=True), claude(9, "assistant", "Done", "msg_c", 5)]
    run_import(lines(*aside))
    run = only_run(world)
    assert figures(run, "model_calls", "tool_calls", "output_tokens") == (3, 2, 105)
    assert [text for role, text in said(world, run) if role == "user"] == ["Why does the build fail?"]


def test_a_bad_line_of_a_log_is_named_by_its_number(world, run_import):
    with pytest.raises(CommandError):
        run_import(lines(*CLAUDE_LOG[:3], claude(3, "assistant", "Hi", "msg_a", -1)))
    assert "line 4: " in run_import.said.getvalue() and runs_of(world) == []


def codex(kind, **payload):
    return {"timestamp": "2026-03-02T09:00:00.000Z", "type": kind, "payload": payload}


def codex_says(role, text):
    return codex("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])


def codex_count(total, last):
    names = ("input_tokens", "cached_input_tokens", "output_tokens")
    info = {"total_token_usage": dict(zip(names, total, strict=True))}
    info |= {"last_token_usage": dict(zip(names, last, strict=True))} if last else {}
    return codex("event_msg", type="token_count", info=info)


@pytest.mark.parametrize("last", [(6000, 5000, 200), None], ids=["with each reply's usage", "with sums only"])
def test_a_codex_log_is_one_run_with_each_reply_counted_once(world, run_import, last):
    first = codex_count((4000, 4000, 300), last and (4000, 4000, 300))
    log = [
        codex("session_meta", id="c-1", cwd="/app", model_provider="openai"),
        codex_says("user", "<environment_context>/app</environment_context>"),
        codex("turn_context", model="gpt-4.1"),
        codex_says("user", "Rename the flag"),
        codex("event_msg", type="user_message", message="Rename the flag"),
        codex("event_msg", type="token_count", info=None),
        codex("response_item", type="reasoning", summary=[{"type": "summary_text", "text": "private"}]),
        codex("response_item", type="custom_tool_call", call_id="p1", name="apply_patch", input="*** Begin Patch"),
        first,
        codex("response_item", type="custom_tool_call_output", call_id="p1", output="Done"),
        first,
        codex("session_meta", id="c-1", cwd="/app", model_provider="openai"),
        codex_says("assistant", "Renamed."),
        codex_count((10_000, 9000, 500), last),
    ]
    run_import(lines(*log))
    run = only_run(world)
    assert (run["key"], run["title"]) == ("c-1", "Rename the flag")
    assert figures(run, "model_calls", "input_tokens", "cost") == (2, 10_000, "0.0105")
    assert calls(world, run) == [("apply_patch", "*** Begin Patch", "Done")]
    assert said(world, run)[1:] == [("user", "Rename the flag"), ("assistant", "Renamed.")]


@pytest.mark.parametrize("wrap", [list, lambda items: {"object": "response", "output": items}], ids=["items", "reply"])
def test_every_call_item_of_the_responses_api_is_a_tool_call(world, run_import, wrap):
    items = [
        {"type": "custom_tool_call", "id": "ctc_1", "call_id": "c1", "name": "sql", "input": "select 1"},
        {"type": "custom_tool_call_output", "call_id": "c1", "output": "1"},
        {
            "type": "mcp_call",
            "id": "m1",
            "server_label": "shop",
            "name": "get",
            "arguments": '{"a": 1}',
            "output": "ok",
        },
        {"type": "mcp_call", "id": "m2", "name": "put", "arguments": "{}", "output": None, "error": "Refused"},
        {"type": "web_search_call", "id": "w1", "status": "failed", "action": {"query": "tides"}},
        {"type": "file_search_call", "id": "f1", "queries": ["terms"], "results": [{"text": "30 days"}]},
        {"type": "code_interpreter_call", "id": "i1", "code": "1+1", "outputs": [{"type": "logs", "logs": "2"}]},
        {"type": "image_generation_call", "id": "g1", "result": "aGVsbG8="},
        {"type": "local_shell_call", "id": "l1", "call_id": "c2", "action": {"command": ["ls"]}},
        {"type": "local_shell_call_output", "id": "c2", "output": "a.py"},
        {"type": "computer_call", "id": "k1", "call_id": "c3", "action": {"type": "click"}},
        {"type": "computer_call_output", "call_id": "c3", "output": {"type": "computer_screenshot", "image_url": "x"}},
        {"type": "apply_patch_call", "call_id": "c4", "operation": {"path": "a.py"}},
        {"type": "apply_patch_call_output", "call_id": "c4", "status": "failed", "output": "No such file"},
    ]
    assert "kept as text" not in run_import(json.dumps(wrap(items)))
    run = only_run(world)
    assert calls(world, run) == [
        ("sql", "select 1", "1"),
        ("get", {"a": 1}, "ok"),
        ("put", {}, "Refused"),
        ("web_search", {"query": "tides"}, "It failed."),
        ("file_search", {"queries": ["terms"]}, [{"text": "30 days"}]),
        ("code_interpreter", {"code": "1+1"}, "2"),
        ("image_generation", None, "[image]"),
        ("local_shell", {"command": ["ls"]}, "a.py"),
        ("computer", {"type": "click"}, "[computer_screenshot]"),
        ("apply_patch", {"path": "a.py"}, "No such file"),
    ]
    assert sum("error" in event for event in events_of(world, run)) == 3


def test_an_otlp_file_with_base64_ids_keeps_its_parents(world, run_import):
    spans = [step("invoke_agent", 1, tokens=700), step("chat", 2, parent=1, tokens=700)]
    for one in spans:
        ids = ("traceId", "spanId", "parentSpanId")
        one |= {name: base64.b64encode(bytes.fromhex(one[name])).decode() for name in ids}
    run_import(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}))
    run = only_run(world)
    assert (run["key"], *figures(run, "model_calls", "input_tokens")) == (f"{1:032x}", 1, 700)


def vercel(operation, number, parent=0, **attributes):
    named = {f"ai.{name.replace('_', '.')}": value for name, value in attributes.items()}
    return span(number, parent, **{"ai.operationId": operation, **named})


def test_vercel_ai_sdk_spans(world):
    usage = {"model_id": "gpt-4.1", "model_provider": "openai.chat", "usage_inputTokens": 10_000}
    usage |= {"usage_cachedInputTokens": 9000, "usage_outputTokens": 500}
    prompt = json.dumps([{"role": "user", "content": [{"type": "text", "text": "Where is W1?"}]}])
    call = {"toolCall_name": "get_order", "toolCall_id": "c1", "toolCall_args": '{"id": 1}', "toolCall_result": "[2]"}
    post(
        world,
        vercel("ai.streamText", 1, **usage),
        vercel("ai.streamText.doStream", 2, 1, prompt_messages=prompt, **usage),
        vercel("ai.toolCall", 3, 2, **call),
    )
    run = only_run(world)
    assert (run["title"], *figures(run, "model_calls", "cost")) == ("Where is W1?", 1, "0.0105")
    assert calls(world, run) == [("get_order", {"id": 1}, [2])]


def test_the_vercel_ai_sdk_passes_on_anthropics_own_counts(world):
    theirs = {"anthropic": {"usage": {"input_tokens": 1000, "cache_creation_input_tokens": 100_000}}}
    given = {"model_id": HAIKU, "usage_promptTokens": 1000, "response_providerMetadata": json.dumps(theirs)}
    post(world, vercel("ai.generateText.doGenerate", 1, **given))
    assert figures(only_run(world), "input_tokens", "cost") == (101_000, "0.126")


def test_an_openllmetry_tool_span_is_a_tool_call_and_is_redacted(world):
    def tool(number, name, **given):
        entity = {"name": name, "input": json.dumps({"args": [], "kwargs": {}, **given}), "output": '{"ok": true}'}
        return span(
            number, **{"traceloop.span.kind": "tool"}, **{f"traceloop.entity.{k}": v for k, v in entity.items()}
        )

    post(world, tool(1, "get_order", kwargs={"order": "W1"}), tool(2, "refund", args=["W1", "tok-secret"]))
    found = calls(world, only_run(world))
    assert found == [("get_order", {"order": "W1"}, {"ok": True}), ("refund", "[redacted]", "[redacted]")]


WRITES = {"input_tokens": 1000, "cache_creation_input_tokens": 100_000, "output_tokens": 0}
GEMINI = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "thoughtsTokenCount": 4000, "totalTokenCount": 5100}


@pytest.mark.parametrize(
    ("model", "usage", "expected"),
    [
        (HAIKU, WRITES, (101_000, 0, "0.126")),
        (HAIKU, {"inputTokens": 1000, "cacheWriteInputTokens": 100_000}, (101_000, 0, "0.126")),
        (HAIKU, {**WRITES, "cache_creation": {"ephemeral_1h_input_tokens": 100_000}}, (101_000, 0, "0.201")),
        (
            HAIKU,
            {"input_tokens": 1000, "cache_creation": {"ephemeral_1h_input_tokens": 100_000}},
            (101_000, 0, "0.201"),
        ),
        (
            HAIKU,
            {"input_tokens": 101_000, "input_tokens_details": {"cache_write_tokens": 100_000}},
            (101_000, 0, "0.126"),
        ),
        (HAIKU, {**WRITES, "total_tokens": 101_000}, (101_000, 0, "0.126")),
        (
            "gemini-2.5-flash",
            {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 5100},
            (1000, 4100, "0.01055"),
        ),
        ("gemini-2.5-flash", GEMINI, (1000, 4100, "0.01055")),
    ],
)
def test_imported_usage(world, run_import, model, usage, expected):
    run_import(json.dumps([{"role": "assistant", "content": "Hi", "model": model, "usage": usage}]))
    assert figures(only_run(world), "input_tokens", "output_tokens", "cost") == expected


@pytest.mark.parametrize(("cached", "expected"), [(0, (1000, 4100)), (4000, (5000, 100))])
def test_what_a_spans_total_has_over_its_parts_is_thinking_unless_it_is_the_cache(world, cached, expected):
    counts = {"prompt": 1000, "completion": 100, "total": 5100, "prompt_details.cache_read": cached}
    post(world, span(1, **{f"llm.token_count.{name}": count for name, count in counts.items()}))
    assert figures(only_run(world), "input_tokens", "output_tokens") == expected


@pytest.mark.parametrize(
    ("model", "provider", "cost"),
    [
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", None, "0.00165"),
        ("global.anthropic.claude-haiku-4-5-20251001-v1:0", "anthropic", "0.0015"),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.amazon.nova-pro-v1:0", None, "0.00112"),
        ("openai:gpt-4.1", None, "0.0028"),
        ("deepseek-r1-distill-llama-8b.Q4_K_M.gguf", None, None),
        ("mlx-community/DeepSeek-R1-4bit", None, None),
        ("ollama/deepseek-r1:8b", None, None),
        ("hosted_vllm/deepseek-r1", None, None),
        ("deepseek-r1", "ollama", None),
        ("deepseek-r1:8b", "openai", None),
    ],
)
def test_a_model_is_priced_by_where_it_ran(world, model, provider, cost):
    send(world, run := start(world), model_call(model=model, provider=provider))
    assert read(world, run)["totals"]["cost"] == cost


def asked(number, words, **more):
    messages = json.dumps([{"role": "user", "parts": [{"type": "text", "content": words}]}])
    return step("chat", number, tokens=5, **{"gen_ai.input.messages": messages}, **more)


def test_a_traced_run_is_titled_by_its_earliest_message_until_its_agent_gives_a_title(world):
    for number, words in ((2, "Second"), (1, "First\n  of all"), (3, "Third")):
        post(world, asked(number, words))
    assert only_run(world)["title"] == "First of all"
    world.post("/runs", {"key": f"{1:032x}", "title": "Its own"})
    post(world, asked(0, "Earlier still", trace=1) | {"spanId": "f" * 16})
    assert only_run(world)["title"] == "Its own"


def test_a_title_moves_with_its_trace(world):
    post(world, asked(2, "Where is W1?"))
    post(world, span(1, **{"session.id": "chat-1"}))
    assert [(run["key"], run["title"]) for run in runs_of(world)] == [("chat-1", "Where is W1?")]


def test_a_title_is_short_and_holds_only_what_is_stored(world, run_import):
    run_import(json.dumps([{"role": "user", "content": "Charge 4242 4242 4242 4242 " + "again and " * 40}]))
    title = only_run(world)["title"]
    assert title.startswith("Charge ") and "4242 4242" not in title and title.endswith("…") and len(title) <= 100
    Workspace.objects.update(store_content=False)
    run_import(json.dumps({"id": "quiet", "messages": [{"role": "user", "content": "My address is Elm Row"}]}))
    assert Run.objects.get(key="quiet").title == ""


def test_a_users_think_tag_is_not_taken_for_reasoning(world, run_import):
    run_import(lines({"id": "tags", "messages": [{"role": "user", "content": "Why <think> in your reply?"}]}))
    assert "Why <think> in your reply?" in str(said(world, only_run(world)))
