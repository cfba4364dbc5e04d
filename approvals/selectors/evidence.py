"""What a request's run says about it, picked out for a reviewer with no set-up."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from approvals.models import Approval
from approvals.rules import mentions
from approvals.rules.mentions import Call, Explanation, Id, Message
from approvals.rules.states import LIVE, Effect
from approvals.selectors.conversation import Past, heard_since, past_of
from foundation.accounts.actors import Actor
from foundation.core import jsontext

_MOST_RELATED = 8
_SHOWN_UNFOLDED = 2000


@dataclass
class Evidence:
    actor: Actor
    approval: Approval

    @cached_property
    def past(self) -> Past:
        return past_of(self.actor, self.approval)

    @cached_property
    def heard(self) -> list[Message]:
        """Once the action is claimed or closed, what the user goes on to write has no bearing on it."""
        approval = self.approval
        if approval.status in LIVE and approval.effect_state == Effect.NONE:
            return heard_since(approval)
        return heard_since(approval, until=approval.claimed_at or approval.resolved_at or approval.created_at)

    @property
    def last_message(self) -> int:
        """What a decision from this page says that it has seen."""
        return self.heard[-1].number if self.heard else 0

    @property
    def late(self) -> list[Message]:
        """A message that arrived late but was written earlier has its place in the conversation instead."""
        return [one for one in self.heard if one.at >= (self.approval.plan or self.approval).created_at]

    @cached_property
    def exchange(self) -> list[Message]:
        """The user's last turn, the agent's turn before it, and whatever the agent has said since."""
        messages, start = self.past.messages, len(self.past.messages)
        for speaker in ("agent", "user", "agent"):
            while start and messages[start - 1].speaker == speaker:
                start -= 1
        return messages[start:]

    @property
    def unanswered(self) -> bool:
        return bool(self.exchange) and self.exchange[-1].speaker == "agent"

    @cached_property
    def said_earlier(self) -> list[tuple[Message, list[Message]]]:
        """The user's other messages, which often set terms that the last does not repeat, and what each answered."""
        turns, from_agent = [], []
        for one in self.past.messages[: len(self.past.messages) - len(self.exchange)]:
            if one.speaker == "agent":
                from_agent.append(one)
            elif one.content is not None:
                turns.append((one, from_agent))
                from_agent = []
        return turns

    @property
    def says_little_earlier(self) -> bool:
        return sum(len(jsontext.dumps(one.content)) for one, _ in self.said_earlier) <= _SHOWN_UNFOLDED

    @property
    def is_empty(self) -> bool:
        return not (self.past.calls or self.past.messages)

    def explain(self, wanted: Id) -> Explanation:
        return mentions.explain(wanted, self.past.calls, [*self.past.messages, *self.heard])

    @cached_property
    def mentioning(self) -> list[Call]:
        """The earlier calls that mention any of the action's ids, latest first."""
        actions: list[dict[str, Any]] = self.approval.steps or [{"arguments": self.approval.arguments}]
        ids = {one.text for one in mentions.ids_in([action.get("arguments") for action in actions])}
        return [call for call in reversed(self.past.calls) if any(mentions.mentions(call, text) for text in ids)]

    @property
    def related(self) -> list[Call]:
        return self.mentioning[:_MOST_RELATED]

    @property
    def more_related(self) -> int:
        return len(self.mentioning[_MOST_RELATED:])
