"""The `with keys.plan(...)` block."""

from collections.abc import Iterable
from typing import Self

from ._admission import await_decision, refused
from ._api import AsyncApi
from ._channel import run_blocking
from ._durations import Countdown
from ._errors import ApiError
from ._gates import is_final
from ._json import to_json
from ._options import PROPOSAL_FIELDS, GateOptions, evaluate
from ._runs import Run
from ._values import Action, Approval


class Plan:
    """Entering it waits for one review of all the steps. Inside, a call that is a step needs no other."""

    approval: Approval

    def __init__(self, run: Run, steps: Iterable[Action], options: GateOptions) -> None:
        self.steps = [Action(step.tool, to_json(step.arguments, step.tool), step.destination) for step in steps]
        self._run = run
        self._options = options

    def __enter__(self) -> Self:
        return run_blocking(self._review(self._run._connection.blocking))

    async def __aenter__(self) -> Self:
        return await self._review(self._run._connection.awaiting)

    def __exit__(self, *exception: object) -> None:
        self._run._ledger.drop_plan(self.approval.id)

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()

    async def _review(self, api: AsyncApi) -> Self:
        ledger = self._run._ledger
        call_id = ledger.take_call_id("plan", [step.to_json() for step in self.steps])
        ledger.set_open(call_id, True)
        try:
            patience = Countdown(self._options.get("timeout", self._run._settings.timeout))
            self.approval = await await_decision(api, await self._propose(api, call_id), patience)
        except BaseException as error:
            ledger.set_open(call_id, not is_final(error))
            if not is_final(error):
                ledger.give_back(call_id)
            raise
        ledger.set_open(call_id, False)
        ledger.add_plan(self.approval.id, self.steps)
        return self

    async def _propose(self, api: AsyncApi, call_id: str) -> Approval:
        proposal = self._run._proposal(call_id) | await evaluate(self._options, PROPOSAL_FIELDS, {})
        try:
            return await api.propose(proposal | {"plan": [step.to_json() for step in self.steps]})
        except ApiError as error:
            raise refused(error, "The plan") from error
