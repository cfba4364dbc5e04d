import json
from pathlib import Path

import pytest
import yaml

from foundation.core.errors import Invalid
from policies.rules import Policy, ProposedAction
from policies.rules.coding.marks import marks
from policies.starters import starter
from tests.policies.helpers import compiled, judge
from tests.support.world import PEOPLE, World

POLICY = Policy(starter("coding"))


def cases():
    rule = ""
    for line in Path(__file__).with_name("starter_cases.txt").read_text(encoding="utf-8").splitlines()[1:]:
        if line.startswith("["):
            rule = line.strip("[]")
        elif line:
            yield line, rule


def run(command, root="/app", policy=POLICY):
    return judge(policy, "shell", {"command": command, "cwd": root, "root": root})


def test_each_command_meets_its_rule():
    met = [(command, rule, run(command)) for command, rule in cases()]
    wrong = [f"{command}: {got.rule} {got.errors}" for command, rule, got in met if got.rule != rule or got.errors]
    assert not wrong, "\n".join(wrong)


def codex_patch(path):
    return f"*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch"


@pytest.mark.parametrize(
    ("path", "may_read", "may_write"),
    [
        ("src/a.py", True, True),
        ("/app/app/[...slug]/page.tsx", True, True),
        (".github/workflows/ci.yml", True, False),
        *[(path, False, False) for path in ("../../.ssh/id_ed25519", "~/a", "/etc/a", ".env", ".git/config")],
        ("src/../.claude/settings.json", False, False),
    ],
)
def test_every_way_to_a_file_gets_the_same_answer(path, may_read, may_write):
    reads = [judge(POLICY, tool, {"path": path, "root": "/app"}) for tool in ("read_file", "Grep")]
    writes = [judge(POLICY, tool, {"path": path, "root": "/app"}) for tool in ("write_file", "edit_file")]
    reads.append(run(f"cat '{path}'"))
    writes.append(judge(POLICY, "apply_patch", {"patch": codex_patch(path), "cwd": "/app", "root": "/app"}))
    writes.append(run(f"apply_patch <<'EOF'\n{codex_patch(path)}\nEOF"))
    assert {one.outcome == "allow" for one in reads} == {may_read}
    assert {one.outcome == "allow" for one in writes} == {may_write}


@pytest.mark.parametrize(
    ("glob", "allowed"),
    [("*.{ts,tsx}", True), ("*.{pem,py}", False), ("{.env,a}", False), ("*.pem *.py", False), ("*.pem,*.py", False)],
)
def test_a_search_tool_is_judged_by_each_choice_of_its_filter(glob, allowed):
    assert (judge(POLICY, "Grep", {"pattern": ".", "glob": glob, "root": "/app"}).outcome == "allow") == allowed


def test_a_patch_starts_from_its_own_folder_and_one_in_doubt_is_not_allowed():
    for patch, cwd in [(codex_patch("a"), "/etc"), (codex_patch("config"), "/app/.git"), ("hello", "/app")]:
        assert judge(POLICY, "apply_patch", {"patch": patch, "cwd": cwd, "root": "/app"}).outcome == "review"


def test_large_commands_and_patches_are_still_judged():
    text = "a line, of text\n" * 5000
    written = run(f"cat > a.txt <<'EOF'\n{text}EOF")
    patch = codex_patch("a").replace("+x\n", "+a line, of text\n" * 10_000)
    patched = judge(POLICY, "apply_patch", {"patch": patch, "cwd": "/app", "root": "/app"})
    assert [(one.outcome, one.errors) for one in (written, patched)] == [("allow", ())] * 2
    assert run("echo " + "a, " * 50_000).rule == "commands that are not understood"


def test_a_list_of_programs_allows_nothing_hidden_behind_them():
    when = 'shell(args.command, args.cwd).all(c, c.program in ["ls", "cat"] && inside(c.paths, [args.root, "/tmp"]))'
    policy = compiled(rules=[{"when": when, "then": "allow"}])
    assert run("ls | cat a > /tmp/b", policy=policy).outcome == "allow"
    for command in ("ls; id", "ls $(id)", "PATH=. ls", "./ls", "ls > /etc/a", ""):
        assert run(command, policy=policy).outcome != "allow"


@pytest.mark.parametrize(
    ("command", "marked"),
    [
        ("git status && git push origin main | tail", ["git push origin main"]),
        ("rm a; ls; bash -c 'pwd; rm b'", ["rm a", "rm b"]),
        ("pip install a && kubectl get pods", ["pip install a", "kubectl get pods"]),
        ("sudo rm a", ["sudo rm a", "rm a"]),
        ("ls é && cat $(id) a", ["$(id)"]),
    ],
)
def test_the_parts_that_made_a_rule_apply_are_marked(command, marked):
    rule = run(command).rule
    found = marks(POLICY, ProposedAction("shell", {"command": command, "cwd": "/app", "root": "/app"}), command)
    assert [command[mark.start : mark.end] for mark in found] == marked
    assert bool(found[0].problem) == (rule == "commands that are not understood")


@pytest.mark.parametrize(
    ("rule", "marked"),
    [
        ({"when": 'shell(args.command, "/srv").all(c, c.program == "ls")', "then": "allow"}, ["id"]),
        ({"when": 'args.command.contains("id")', "then": "deny"}, []),
        ({"when": 'size(shell(args.command, "/srv")) > 1', "then": "deny"}, ["ls", "id"]),
        ({"when": 'size(calls) > size(shell(args.command, "/srv"))', "then": "deny"}, []),
    ],
)
def test_a_part_is_marked_only_if_the_rules_read_the_parts_and_would_stop_it_alone(rule, marked):
    found = marks(compiled(rules=[rule]), ProposedAction("shell", {"command": "ls; id"}), "ls; id")
    assert ["ls; id"[mark.start : mark.end] for mark in found] == marked


def test_the_rule_in_the_manual_allows_its_programs_and_no_others(examples):
    policy = compiled(**yaml.safe_load(examples[0]))
    assert run("cd src && bazel test :all | tail", policy=policy).outcome == "allow"
    for command in ("bazel run :deploy", "cd /etc && bazel test", "tail .env", "bazel"):
        assert run(command, policy=policy).outcome != "allow"


def test_a_confirmation_becomes_a_review_if_a_rule_cannot_be_evaluated_or_a_budget_is_spent():
    rules = [{"when": "args.size > 1", "then": "confirm"}]
    policy = compiled(rules=rules, budgets=[{"per": "run", "max_actions": 5, "then": "review"}])
    judged = [
        judge(policy, arguments={"size": 2}),
        judge(policy),
        judge(policy, arguments={"size": 2}, used={"actions": 5}),
    ]
    assert [(one.answer, one.outcome) for one in judged] == [("confirm", "review"), *[("review", "review")] * 2]


@pytest.mark.parametrize("display", [{"command": "bash"}, {"diff": ["old"]}, {"text": ["old", "new"]}])
def test_a_display_that_no_page_could_follow_is_refused(display):
    with pytest.raises(Invalid, match="diff"):
        compiled(tools={"edit": {"display": display}})


def test_after_a_denial_reads_and_tests_hold_but_edits_and_pushes_do_not():
    commands = ["git diff", "pytest", "echo x > a.sh", "git push origin agent/x"]
    assert [run(command).despite_denials for command in commands] == [True, True, False, False]


def test_a_session_with_a_standing_confirmation_and_then_a_denial(db):
    engineers = dict.fromkeys(["ana", "dana"], (["reviewer"], ["engineers"]))
    world = World(policy=starter("coding").to_data(), people=PEOPLE | engineers)

    def ask(command):
        arguments = {"command": command, "cwd": "/app", "root": "/app"}
        return world.propose("shell", arguments, requested_by="dana@example.com")

    world.decide(ask("python -c 'print(1)'"), by="dana", standing=True)
    assert ask("node -e 2 | tail")["status"] == "approved"
    for command in ("node -e 2; rm a", "node -e 2 > /tmp/a", "node -e 2 && curl example.com", "node -e 2 < .env"):
        assert ask(command)["status"] == "pending"
    world.decide(ask("ls /opt"), by="dana", standing=True)
    assert ask("find /usr/lib -name '*.py' | head")["status"] == "approved"
    for command in ("cat /opt/a", "ls ~/.ssh", "ls /opt > a", "cd /opt && git log", "find /opt | xargs cat"):
        assert ask(command)["status"] == "pending"
    world.decide(ask("git push origin main"), "deny", by="ana", reason="Not to main")
    after = [ask(command)["status"] for command in ("git diff", "pytest", "node -e 3", "touch a")]
    assert after == ["approved", "approved", "pending", "pending"]


@pytest.mark.slow
@pytest.mark.once
@pytest.mark.parametrize(
    ("name", "root", "least"), [("a", "/code", [46, 50, 66, 70]), ("b", "/repo", [90, 90, 90, 90])]
)
def test_how_many_recorded_commands_need_nobody(shared_data, name, root, least):
    lines = (shared_data / "commands" / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    judged = [(record["run"], run(record["command"], root)) for record in map(json.loads, lines)]

    def spared_by_standing(rule):
        """In each run a person confirms the first command that meets the rule, and lets that stand."""
        runs = [key for key, one in judged if one.rule == rule]
        return len(runs) - len(set(runs))

    allowed = sum(one.outcome == "allow" for _, one in judged)
    listing, inline = spared_by_standing("listing folders outside the project"), spared_by_standing("inline code")
    shares = [100 * (allowed + spared) / len(lines) for spared in (0, listing, inline, listing + inline)]
    print(name, shares)  # noqa: T201
    assert all(share >= floor for share, floor in zip(shares, least, strict=True))
    assert [one.errors for _, one in judged if one.errors or one.outcome == "deny"] == []
