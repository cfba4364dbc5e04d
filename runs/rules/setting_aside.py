"""Which receipts the verdict of a run under way can do without, so that it costs the same however long the run is.

An action that was claimed once and reported done matters to such a verdict only as the first or the last sign of life.
"""

from runs.rules.receipts import History, Receipt

UNDER_WAY = ("working", "waiting", "waiting_for_approval", "stuck")
"""These verdicts neither rest on what has already happened nor list it."""


def stands_alone(history: History) -> bool:
    """Whether each operation is there from its claim on, so that none can continue one that was set aside."""
    return all(
        all(one.own and "approval_id" in one.data for one in receipts) and receipts[0].data["state"] == "attempted"
        for receipts in history.operations()
    )


def spare_operations(history: History, epoch: int) -> list[list[Receipt]]:
    """The claim and the report of each. For a history that stands alone."""
    done = [receipts for receipts in history.operations() if _went_plainly(receipts)]
    theirs = History(one for receipts in done for one in receipts if one.epoch == epoch).all
    needed = {one.data["operation_id"] for one in (*theirs[:1], *theirs[-1:])}
    return [receipts for receipts in done if receipts[0].data["operation_id"] not in needed]


def _went_plainly(receipts: list[Receipt]) -> bool:
    return (
        [one.data["state"] for one in receipts] == ["attempted", "verified"]
        and receipts[0].sequence < receipts[1].sequence
        and all(one.is_activity and "duplicate" not in one.data for one in receipts)
    )
