"""Gated calls made inside a gated tool."""

import pytest

from secondkey_client._adapter import Adapter, ModelCall
from secondkey_client._channel import run_blocking

pytestmark = pytest.mark.once


def test_a_replayed_tools_inner_call_is_not_taken_for_a_later_one(desk, keys):
    notes = iter(("inner", "later"))

    def note():
        return keys.call("note", {}, lambda arguments: next(notes))

    for _ in range(2):
        with desk.run():
            assert (keys.call("tag_order", {}, lambda arguments: note()), note()) == ("inner", "later")


def test_the_model_is_not_told_that_a_tool_did_not_run_when_a_call_inside_it_was_denied(desk, keys):
    async def tool(arguments):
        keys.call("wire_money", {}, lambda arguments: None)

    adapter = Adapter(keys, None, (), history=False)
    with desk.run() as run:
        told = run_blocking(adapter.execute(adapter.connection.blocking, run, ModelCall("c1", 1, "note", {}), tool))
    assert told.text.startswith("note stopped part of the way, and may have had some effect")
