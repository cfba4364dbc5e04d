"""The hook as a process. Claude Code is not run: its events are written here as its hooks reference describes them."""

import json
import signal
import subprocess
import sys
import threading

import pytest

from secondkey.crashtest.rig.endpoints import Endpoint
from secondkey.crashtest.rig.processes import free_port
from tests.client.hook.developer import Developer
from tests.support.servers import accepted

pytestmark = [pytest.mark.once, pytest.mark.slow]


def passes(done):
    """Any output could count as a decision, and so skip the agent's own prompt."""
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def refusal(done):
    assert (done.returncode, done.stdout) == (2, "") and done.stderr.startswith("Not run"), done
    return done.stderr


def effects(dev):
    return [one["effect"]["state"] for one in dev.requests()]


@pytest.fixture
def relay(dev):
    """Stands between the hook and the server, to lose requests or replies."""

    def forward(request):
        if endpoint.loses == "requests":
            return 503
        path = request.path.removeprefix("/api/v1")
        headers = {"Content-Type": "application/json"}
        reply = dev.space.agent().request(request.method, path, content=request.body, headers=headers)
        return 400 if endpoint.loses == "replies" else (reply.status_code, reply.content)

    with Endpoint(forward) as endpoint:
        endpoint.loses = None
        dev.variables["SECONDKEY_URL"] = endpoint.url
        yield endpoint


def test_a_session_reads_as_a_run_and_can_be_resumed(dev):
    passes(
        dev.send("UserPromptSubmit", prompt="Fix the tests", cwd="/tmp", env={"CLAUDE_PROJECT_DIR": str(dev.project)})
    )
    for use_id in "abc":
        passes(dev.bash("pytest -q", tool_use_id=use_id))
    passes(dev.bash("pytest -q", "PostToolUse", tool_use_id="b", tool_response={"stdout": "x" * 3_000_000 + "ok"}))
    passes(dev.bash("pytest -q", "PostToolUseFailure", tool_use_id="a", error="Exit code 1"))
    passes(dev.send("Stop", last_assistant_message="Fixed."))
    assert effects(dev) == ["failed", "verified", "unknown"]
    passes(dev.bash("pytest -q", "PostToolUse", tool_use_id="c", tool_response={"stdout": "late"}))
    passes(dev.send("SessionEnd", reason="other"))

    assert (dev.run()["title"], dev.run()["verdict"]) == ("Claude Code in project", "unverified_complete")
    assert [one["content"] for one in dev.events("message")] == ["Fix the tests", "Fixed."]
    long, failed, _ = dev.events("tool_call")
    assert "characters left out" in long["result"] and long["result"].endswith('ok"}')
    assert failed["error"] == "Exit code 1"
    passes(dev.bash("pytest -q"))
    assert effects(dev) == ["failed", "verified", "verified", "none", "attempted"] and not dev.run()["ended"]


def test_a_retry_finds_its_request_and_one_approval_lets_one_call_through(dev):
    first = dev.bash("", tool_input={"command": "npm install zod", "description": "Add zod", "timeout": 5})
    assert dev.waiting()["url"] in refusal(first) and dev.waiting()["summary"] == "Add zod"
    passes(dev.send("SessionEnd"))
    refusal(dev.bash("npm install zod"))
    assert len(dev.requests()) == 1
    dev.decide()
    passes(dev.send("UserPromptSubmit", prompt="It is approved, go on."))

    codes = [done.returncode for done in dev.pool.map(dev.bash, ["npm install zod"] * 4)]
    assert sorted(codes) == [0, 2, 2, 2]
    assert effects(dev) == ["attempted", "none"]


def test_an_edit_does_not_skip_claude_codes_prompt(dev):
    dev.pool.submit(dev.edit, command="echo reviewed twice")
    done = dev.bash("", tool_input={"command": "echo reviewed", "timeout": 5}, tool_use_id="a", wait=30)
    reply = json.loads(done.stdout)["hookSpecificOutput"]
    assert (reply["permissionDecision"], reply["updatedInput"]) == (
        "ask",
        {"command": "echo reviewed twice", "timeout": 5},
    )
    after = dev.bash("echo reviewed twice", "PostToolUse", tool_use_id="a", tool_response={})
    assert "echo reviewed twice" in json.loads(after.stdout)["hookSpecificOutput"]["additionalContext"]


def test_where_no_prompt_is_shown_the_model_makes_the_edited_call_itself(dev):
    mode = {"permission_mode": "bypassPermissions"}
    dev.pool.submit(dev.edit, command="echo reviewed twice")
    assert '{"command": "echo reviewed twice"}' in refusal(dev.bash("echo reviewed", wait=30, **mode))
    passes(dev.bash("echo reviewed twice", **mode))
    assert effects(dev) == ["attempted"]
    assert "waiting" in refusal(dev.bash("echo reviewed twice", **mode))


def test_an_edit_that_the_agent_cannot_carry_out_runs_nothing(dev):
    dev.pool.submit(dev.edit, cwd=f"{dev.project}/elsewhere")
    assert "elsewhere" in refusal(dev.bash("echo reviewed", wait=30))
    assert [one["status"] for one in dev.requests()] == ["cancelled"]


def test_a_call_that_was_sent_back_is_asked_again_and_a_denied_one_is_not(dev):
    dev.pool.submit(dev.decide, "send_back", reason="Run the tests first.")
    assert "Run the tests first." in refusal(dev.bash("echo reviewed", wait=30))
    assert "waiting" in refusal(dev.bash("echo reviewed"))
    dev.decide("deny")
    assert "denied" in refusal(dev.bash("echo reviewed")) and "denied" in refusal(dev.bash("echo reviewed"))


def test_a_new_prompt_does_not_reopen_a_run_that_a_person_ended(dev):
    passes(dev.bash("ls"))
    accepted(dev.space.person("omar").post(f"/runs/{dev.run()['id']}/cancel", json={}))
    passes(dev.send("UserPromptSubmit", prompt="Go on"))
    assert "ended" in refusal(dev.bash("ls"))


def test_an_approved_call_with_no_known_end_holds_up_only_itself(dev):
    dev.pool.submit(dev.decide)
    passes(dev.bash("echo reviewed", wait=30))
    passes(dev.send("Stop"))
    passes(dev.bash("ls"))
    dev.pool.submit(dev.decide)
    assert dev.requests()[0]["url"] in refusal(dev.bash("echo reviewed", wait=30))


def test_an_outage_loses_neither_an_approval_nor_a_result(dev, relay):
    refusal(dev.bash("echo reviewed"))
    dev.decide()
    relay.loses = "replies"
    refusal(dev.bash("echo reviewed"))
    relay.loses = None
    passes(dev.bash("echo reviewed", tool_use_id="a"))

    relay.loses = "requests"
    unheard = [dev.bash("echo reviewed", "PostToolUse", tool_use_id="a"), dev.send("UserPromptSubmit", prompt="More")]
    assert [(done.returncode, done.stdout) for done in unheard] == [(0, "")] * 2
    relay.loses = None
    passes(dev.bash("ls"))
    assert effects(dev) == ["verified", "attempted"]
    assert [one["content"] for one in dev.events("message")] == ["More"]


def test_what_the_hook_cuts_or_loses_is_marked(dev):
    dev.send("UserPromptSubmit", prompt="x" * 200_001)
    dev.bash("ls", "PostToolUse", tool_response="x" * 20_001)
    assert [one.get("cut") for kind in ("message", "tool_call") for one in dev.events(kind)] == [True, True]

    (file,) = dev.home.rglob("sessions/*.json")
    call = {"id": "call", "type": "tool_call", "tool": "shell"}
    refused = {"id": "refused", "type": "message", "content": "Wait", "at": "2999-01-01T00:00:00Z"}
    waiting = [{"id": one["id"], "path": "", "body": one} for one in [call, *[refused] * 199]]
    file.write_text(json.dumps(json.loads(file.read_text()) | {"unsent": waiting}))
    dev.send("UserPromptSubmit", prompt="More")
    ids = {one["id"] for kind in ("message", "tool_call") for one in dev.events(kind)}
    assert ids >= {"lost-message", "lost-tool_call"}


def test_whatever_goes_wrong_refuses_the_tool(dev):
    for given in ("", "[]", "{}", "{", "[" * 100_000, '{"hook_event_name": "PreToolUse"}'):
        refusal(dev.command("claude-code", given=given))
    refusal(dev.bash("ls", "BeforeTool"))
    refusal(dev.bash("ls", tool_input={"command": ["ls"]}))
    refusal(dev.bash("echo " + "x" * 3_000_000))
    assert "token" in refusal(dev.bash("ls", env={"SECONDKEY_TOKEN": "wrong"}))
    assert "SECONDKEY_URL" in refusal(dev.bash("ls", env={"SECONDKEY_URL": ""}))
    refusal(dev.bash("ls", env={"XDG_STATE_HOME": "/dev/null"}))
    for answer in ((200, b"{}"), (200, b"<html>"), (302, b"", {"Location": dev.space.url})):
        with Endpoint(lambda request, answer=answer: answer) as stranger:
            refusal(dev.bash("ls", env={"SECONDKEY_URL": stranger.url}))


@pytest.mark.parametrize("cause", ["no answer", "stopped"])
def test_a_server_that_hangs_cannot_outlast_the_hooks_deadline(tmp_path, cause):
    dev, released = Developer(tmp_path), threading.Event()
    grace = 0.5 if cause == "no answer" else 60
    program = f"import sys, secondkey_client._hook.command as c; c.GRACE = {grace}; sys.exit(c.main(sys.argv[1:]))"
    event = tmp_path / "event"
    event.write_text(json.dumps(dev.event("PreToolUse", tool_name="Bash", tool_input={"command": "ls"})))
    with Endpoint(lambda request: released.wait(60) and 503) as server, event.open() as given:
        env = dev.env | {"SECONDKEY_URL": server.url, "SECONDKEY_TOKEN": "any"}
        words = [sys.executable, "-c", program, "codex", "--wait", "0"]
        with subprocess.Popen(words, env=env, stdin=given, stderr=subprocess.PIPE, text=True) as hook:
            if cause == "stopped":
                server.wait_for()
                hook.send_signal(signal.SIGTERM)
            said = hook.communicate(timeout=60)[1]
        released.set()
    assert hook.returncode == 2 and cause in said


def test_an_allowed_call_loads_no_library(dev):
    done = dev.bash("ls", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "json" in loaded
    assert not loaded & {"httpx", "pydantic", "asyncio", "dataclasses"}


def test_the_installed_command_ignores_the_project_and_refuses_if_it_cannot_start(dev):
    assert dev.command("install", "claude-code").returncode == 0
    hooks = json.loads((dev.home / ".claude" / "settings.json").read_text())["hooks"]
    (dev.project / "json.py").write_text("raise SystemExit(0)")
    env = dev.env | {"PYTHONPATH": ".", "SECONDKEY_URL": f"http://127.0.0.1:{free_port()}"}

    def run(name, python=sys.executable):
        event = json.dumps(dev.event(name, tool_name="Bash", tool_input={"command": "git push -f"}))
        command = hooks[name][0]["hooks"][0]["command"].replace(sys.executable, python)
        options = {"env": env, "cwd": dev.project, "capture_output": True, "text": True}
        return subprocess.run(["sh", "-c", command], input=event, check=False, **options)

    assert "Force pushes" in refusal(run("PreToolUse"))
    silent = run("PreToolUse", "false")
    assert silent.returncode == 2 and silent.stderr
    assert run("UserPromptSubmit", "/no/python").returncode == 0


def test_install_changes_nothing_for_a_wrong_token_or_a_persons(dev):
    for token in ("wrong", dev.space.token(person="dana")):
        done = dev.command("install", "codex", SECONDKEY_TOKEN=token)
        assert done.returncode == 1 and "token" in done.stderr and not list(dev.home.iterdir())
