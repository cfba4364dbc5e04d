"""docs/limits.md gives the code's own figures, and input that could take minutes or gigabytes is refused instead."""

import math
import re
import tracemalloc

import pytest
from pydantic import TypeAdapter

from approvals.display import painting
from approvals.forms import values
from approvals.rules import mentions
from approvals.schemas import inputs
from approvals.selectors import conversation, duplicates, inbox
from foundation.audit.rules.reading import LONGEST_LINE
from foundation.core import api, commands, documents, jsontext, schemas, wakeups
from foundation.core.errors import Invalid
from foundation.deliveries import outbound
from foundation.deliveries.services import collecting
from integrations.engines import http
from policies.rules import expressions, facts, json_schema, openapi, patterns, redaction
from policies.rules import format as policy
from runs import schemas as runs
from runs.api import Events
from runs.rules import otlp, transcripts
from runs.selectors.search import MOST_WORDS
from runs.services import events, lifecycle, uploads
from secondkey.server import router
from secondkey.settings import identity
from secondkey.setup.shape import SetupShape
from tests.policies.helpers import compiled, judge
from tests.support.servers import ROOT

PAGE = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
UNITS = {"KB": 1000, "KiB": 2**10, "MiB": 2**20, "million": 10**6, "hour": 3600, "minutes": 60, "": 1}


def most(shape, *names):
    def of(field):
        field = field.get("anyOf", [field])[0]
        return next(field[key] for key in ("maxLength", "maxItems", "maxProperties", "maximum") if key in field)

    schema = TypeAdapter(shape).json_schema()
    return [of(schema["properties"][name]) for name in names] if names else [of(schema)]


def same(*figures):
    (value,) = set(figures)
    return value


def figures_of_the_code():
    """By the first words of their row."""
    links = re.fullmatch(r"(\d+)/m/ip,(\d+)/(\d+)m/key", identity.ACCOUNT_RATE_LIMITS["reset_password"])
    searched = math.sqrt(patterns.MOST_WORK * expressions._BYTES_PER_STATE)
    return {
        "an API body": [api.MAX_BODY, router._PAGE_BODY],
        "a body of events": [same(Events.max_body, otlp.LARGEST)],
        "a set-up file": [documents.MAX_BYTES],
        "a policy as JSON": [policy.MAX_POLICY_BYTES, policy.MAX_POLICY_FILE_BYTES],
        "an OpenAPI document": [openapi.MAX_DOCUMENT_BYTES],
        "a line or document": [otlp.LARGEST, *most(transcripts.Line, "messages")],
        "an uploaded file": [uploads.LARGEST, uploads.LARGEST_UNPACKED],
        "such files": [uploads.MOST_WAITING],
        "a line of an audit": [LONGEST_LINE],
        "a reply from": [outbound.LARGEST_REPLY, facts.MOST_FACT_BYTES, http.LARGEST],
        "nesting": [jsontext.MAX_DEPTH],
        "values in one": [jsontext.MOST_VALUES, jsontext.MOST_KEYS],
        "the keys above": [jsontext.LONGEST_PATHS],
        "digits": [jsontext.MAX_INTEGER_DIGITS],
        "YAML with": [documents.MOST_GROWTH],
        "proposals": [inputs.MOST_PROPOSALS, inputs.MOST_STEPS, *most(inputs.DecisionInput, "changes")],
        "a run's key": [*most(inputs.Proposal, "run", "call_id"), *most(inputs.Action, "destination")],
        "a reason": [*most(inputs.Note), *most(inputs.Proposal, "summary")],
        "a resume token": most(inputs.Resume, "token"),
        "a claim's lease": [inputs.LONGEST_LEASE.total_seconds(), collecting.LONGEST_LEASE.total_seconds()],
        "a long poll": [wakeups.LONGEST_WAIT],
        "history that": [conversation.MOST_EVENTS, conversation.MOST_CHARACTERS],
        "ids that": [mentions.MOST_IDS],
        "requests searched for one": [inbox.SEARCH_WINDOW],
        "requests searched for a": [duplicates._AMONG],
        "fields that the edit": [values._MOST_FIELDS],
        "a page of an API": [*most(api.PageQuery, "limit"), api.PAGE_BYTES],
        "highlighted": [painting.MOST_COLOURED, painting.MOST_LINES],
        "events in": most(runs.EventBatch, "events"),
        "spans": [otlp.MOST_PARTS],
        "words in a search": [MOST_WORDS],
        "runs inside": [lifecycle.DEEPEST],
        "one model call": [runs.MOST_TOKENS, runs.DEAREST_CALL],
        "how far ahead": [events.FURTHEST_AHEAD.total_seconds()],
        "people": most(SetupShape, "people", "agents", "runtimes", "destinations"),
        "tools": most(policy.PolicyShape, "tools", "rules", "totals", "budgets", "examples"),
        "stages": [*most(policy.RuleShape, "stages"), *most(policy.StageShape, "escalate", "approvals")],
        "a tool's": most(policy.ToolShape, "redact"),
        "redacted values": [redaction._MOST_REPEATS_SOUGHT],
        "repeats in": [redaction._MOST_REPEATS_IN_A_TEXT],
        "an expression": [
            expressions.MAX_LENGTH,
            expressions.MOST_LOOPS,
            expressions.MOST_NESTED_LOOPS,
            expressions.MOST_ADDITIONS,
        ],
        "a schema, or": [json_schema.MAX_SCHEMA_BYTES, json_schema.MOST_PATTERNS],
        "references and": [json_schema.MOST_DOUBLINGS],
        "a loop's": [expressions.MOST_ITERATIONS, patterns.MOST_WORK],
        "a pattern's states": [patterns.MOST_WORK],
        "the arguments, if": [patterns.MOST_WORK / expressions._STATES_OF_AN_UNKNOWN_PATTERN, round(searched, -4)],
        "CPU after": [expressions.MOST_SECONDS],
        "a schema's references": [json_schema.MOST_REFERENCES_FOLLOWED, json_schema.MOST_SECONDS],
        "a schema's items": [json_schema.MOST_WORK],
        "password links": [int(links[2]), 60 * int(links[3]), int(links[1])],
        "time to send": [router._SECONDS_TO_SEND],
        "bodies that": [router._ALL_BODIES, router._SMALL_BODY],
    }


def test_every_documented_figure_is_the_codes():
    tables = "".join(re.findall(r"\| what \| limit \|\n\|---\|---\|\n((?:\|.*\n)+)", PAGE))
    expected, documented = figures_of_the_code(), {}
    for what, limit in re.findall(r"\| (.*) \| (.*) \|", tables):
        figures = re.findall(rf"(\d+(?:[,.]\d+)*) ?({'|'.join(UNITS)})", limit)
        row = next((start for start in expected if what.startswith(start)), what)
        documented[row] = [float(number.replace(",", "")) * UNITS[unit] for number, unit in figures]
    assert documented == expected
    assert f"`[a-z]{{1,64}}` has {patterns.states_in('[a-z]{1,64}')}." in PAGE


def test_every_documented_rate_is_the_default():
    source = (ROOT / "secondkey" / "settings" / "identity.py").read_text()
    assert re.findall(r"\| `(SECONDKEY_\w+)` \| `(.*?)`", PAGE) == re.findall(r'_rate\("(\w+)", "(.*?)"', source)


def refusal_and_megabytes(read):
    tracemalloc.start()
    try:
        with pytest.raises(Invalid) as caught:
            read()
        return caught.value.detail, tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def test_millions_of_values_are_refused_before_they_are_built():
    source = "[" + "{}," * jsontext.MOST_VALUES + "{}]"
    detail, megabytes = refusal_and_megabytes(lambda: jsontext.loads(source))
    assert ("more than 2,000,000 values" in detail, megabytes < 20) == (True, True)
    assert jsontext.loads(f'["\\"{source}"]') == [f'"{source}']


@pytest.mark.parametrize("start", ['{"%s": [', "? %s\n: ["])
def test_a_long_key_above_many_values_is_refused(start):
    source = start % ("k" * 100_000) + "0," * 2000 + "0]" + "}" * start.startswith("{")
    with pytest.raises(Invalid, match="very long keys above very many values"):
        documents.read_document(source)


def test_a_flood_of_faults_names_the_first_without_listing_all():
    body = {"events": [{"id": "1", "type": "started", **{f"k{number}": 0 for number in range(50_000)}}]}
    detail, megabytes = refusal_and_megabytes(lambda: schemas.parse(runs.EventBatch, body))
    assert (detail.startswith("/events/0/k0: Unknown key 'k0'."), megabytes < 15) == (True, True)


def test_faults_are_not_gathered_without_end():
    with pytest.raises(Invalid, match="more than 250,000 keys"):
        jsontext.loads("{" + '"k": 0,' * jsontext.MOST_KEYS + '"k": 0}')
    with pytest.raises(Invalid) as caught:
        schemas.parse(runs.EventBatch, {"events": [{"type": "started"}] * 100})
    assert [fault["pointer"] for fault in caught.value.errors] == ["/events/0/id"]


def test_a_huge_file_is_not_read_whole(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**30)
    assert len(commands.read_file(tmp_path / "huge", 10)) == 11


@pytest.mark.parametrize(
    ("when", "size", "affordable"),
    [
        ('args.a.matches("[ab]*a[ab]{900}c")', 300_000, False),
        ('args.a.matches("^[A-Z]{3}-[0-9]{1,8}$")', 2_000_000, True),
        ("args.a.matches(args.b)", 30_000, False),
        ("matches(args.a, args.b)", 30_000, False),
        ("args.a.matches(args.b)", 10_000, True),
        ("args.a.contains(args.b)", 300_000, False),
        ("[args.b].exists(word, args.a.contains(word))", 300_000, False),
        ('args.a.contains("b") || args.a.contains(agent.name)', 2_000_000, True),
        ('["rm -rf", "sudo"].exists(word, args.a.matches(word) || args.a.contains(word))', 2_000_000, True),
    ],
)
def test_a_search_that_could_take_long_is_an_error_of_its_rule(when, size, affordable):
    judgement = judge(compiled(rules=[{"when": when, "then": "deny"}]), arguments={"a": "a" * size, "b": "b"})
    assert ["too large to" in error for error in judgement.errors] == ([] if affordable else [True])


def test_rules_that_are_slow_together_stop_and_allow_nothing(monkeypatch):
    monkeypatch.setattr(expressions, "MOST_SECONDS", -1)
    judgement = judge(compiled(rules=[{"when": "args.a == 1", "then": "allow"}]), arguments={"a": 1})
    assert (judgement.outcome != "allow", "took too long" in judgement.errors[0]) == (True, True)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"not": {"pattern": "[ab]*a[ab]{900}c"}}, "a" * 300_000),
        ({"patternProperties": {"[ab]*a[ab]{900}c": True}}, {"a" * 300_000: 1}),
    ],
    ids=["text", "key"],
)
def test_a_pattern_that_could_take_long_fails_the_value(schema, value):
    assert "too large" in json_schema.schema_errors(schema, value)[0]


def test_no_pattern_starts_once_the_time_is_up(monkeypatch):
    schema = {"items": {"pattern": "^a$"}}
    assert json_schema.schema_errors(schema, ["a"] * 100) == []
    monkeypatch.setattr(json_schema, "MOST_SECONDS", -1)
    assert "too large" in json_schema.schema_errors(schema, ["a"])[0]


def test_a_bad_pattern_is_placed_where_it_was_written():
    with pytest.raises(Invalid) as caught:
        json_schema.check_schema({"properties": {"a": {"allOf": [{}], "pattern": "("}}})
    assert caught.value.errors[0]["pointer"] == "/properties/a/pattern"
