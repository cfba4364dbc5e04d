"""What one attempt at a run remembers: which call ids are spent, and which requests are still open."""

import hmac
import itertools
import threading
from collections import defaultdict
from typing import Any

from ._json import stable_text
from ._values import Action, Json


class Ledger:
    def __init__(self, salt: str) -> None:
        self._salt = salt.encode()
        self._lock = threading.Lock()
        self._taken: defaultdict[str, set[int]] = defaultdict(set)
        self._open: set[str] = set()
        self._plans: dict[str, list[Action]] = {}
        self._steps: dict[str, tuple[str, int]] = {}

    def digest(self, *parts: Any) -> str:
        """Keyed, so that a call id cannot be used to guess a redacted argument."""
        return hmac.new(self._salt, stable_text(parts).encode(), "sha256").hexdigest()[:24]

    def take_call_id(self, tool: str, arguments: Any) -> str:
        """The id of the first occurrence of this call that is neither spent nor under way."""
        digest = self.digest(tool, arguments)
        with self._lock:
            taken = self._taken[digest]
            occurrence = next(number for number in itertools.count(1) if number not in taken)
            taken.add(occurrence)
        return f"{digest}-{occurrence}"

    def give_back(self, call_id: str) -> None:
        """The call reached no final outcome, so the next one like it is a retry and must find the same request."""
        digest, _, occurrence = call_id.rpartition("-")
        with self._lock:
            self._taken[digest].discard(int(occurrence))

    def set_open(self, name: str, is_open: bool) -> None:
        (self._open.add if is_open else self._open.discard)(name)

    def has_open(self) -> bool:
        return bool(self._open)

    def add_plan(self, plan_id: str, steps: list[Action]) -> None:
        with self._lock:
            self._plans[plan_id] = steps

    def drop_plan(self, plan_id: str) -> None:
        with self._lock:
            self._plans.pop(plan_id, None)

    def plan_step(self, call_id: str, action: Action) -> Json:
        """The proposal fields that tie a call to the first unused step with its action, if there is one."""
        with self._lock:
            used = set(self._steps.values())
            fitting = (
                (plan_id, index)
                for plan_id, steps in self._plans.items()
                for index, step in enumerate(steps)
                if step == action and (plan_id, index) not in used
            )
            found = self._steps.get(call_id) or next(fitting, None)
            if found is None:
                return {}
            self._steps[call_id] = found
        return {"plan_id": found[0], "step": found[1]}
