"""Before a tool runs: propose, wait, apply a reviewer's edit, claim."""

import json
import time

from . import HookError, Json, Refusal
from .files import digest
from .server import Problem
from .session import Session, new_id

LEASE = 3600  # No process stays to renew it, so it must outlast the agent's own prompt and the tool.
LONG_POLL = 50.0
MOST_ROUNDS = 8
_STALE = ("stale_state", "lapsed", "authority_revoked")


class Call:
    """One call in a hook event."""

    def __init__(self, session: Session, event: Json) -> None:
        name, self.given, self.cwd = event.get("tool_name"), event.get("tool_input", ()), event["cwd"]
        if self.given is None:  # a tool that takes no arguments
            self.given = {}
        if not (name and isinstance(name, str) and isinstance(self.given, dict)):
            raise HookError("The event has no tool_name, or its tool_input is not an object.")
        self.tool = session.agent.tool(name)
        self.action = self.tool.action(self.given, self.cwd, session.root)
        self.digest = digest(self.action)


class Gate:
    """An agent gives its retry a new call id, so a request is found again by its action.

    That action's *ticket* has the ids with which it is proposed and claimed. Equal calls under way together share it,
    and the one that takes it out of the session's state is the one that runs. The others start again.
    """

    def __init__(self, session: Session, event: Json, wait: float) -> None:
        self._session, self._server, self._event = session, session.server, event
        self._call = Call(session, event)
        self._wait_until = time.monotonic() + wait
        self._ticket: Json = {}

    def admit(self) -> Json | None:
        """Returns only if the tool may run, with the reply for the agent. Silence leaves its own permissions alone."""
        self._session.agent.check_input(self._call.tool, self._call.given, self._call.cwd)
        self._session.send()
        request = self._propose()
        for _ in range(MOST_ROUNDS):
            request = self._decided(request)
            if request["status"] != "approved":
                self._take_ticket()
                raise Refusal(_why_not(request))
            action, edited = self._edited(request)
            if request["effect"]["state"] not in ("none", "attempted"):
                request = self._start_again(request)
            elif moved_on := self._claim(request, action):
                request = moved_on
            elif self._take_ticket(self._running(request, action, edited)):
                return None if edited is None else self._session.agent.edit_reply(edited)
            else:
                request = self._propose()
        raise HookError(f"The request keeps changing: {request['url']} Try the call again.")

    def _propose(self) -> Json:
        with self._session.state() as state:
            self._ticket = state["waiting"].setdefault(self._call.digest, {"call_id": new_id(), "claim_id": new_id()})
        if "edited_request" in self._ticket:
            return self._server.request(f"approvals/{self._ticket['edited_request']}")
        summary = self._call.tool.summary(self._call.given)
        proposal = {
            "run": self._session.key,
            "call_id": self._ticket["call_id"],
            "action": self._call.action,
            "requested_by": self._server.credentials.requested_by or None,
            "summary": summary if isinstance(summary, str) else None,
            "claim": self._claim_terms(),
        }
        try:
            request = self._server.request("approvals", proposal | {"epoch": self._session.epoch})
            if request["reason_code"] != "run_ended":
                return request
        except Problem as problem:
            if problem.code != "stale_epoch":
                raise
        self._session.open_run(resume=True)
        return self._server.request("approvals", proposal | {"epoch": self._session.epoch})

    def _claim_terms(self) -> Json:
        # The model has just made this call, knowing every prompt, so "it is approved, go on" must not hold it up.
        return {"claim_id": self._ticket["claim_id"], "lease": LEASE, "messages_read": True}

    def _decided(self, request: Json) -> Json:
        while request["status"] == "pending":
            left = min(self._wait_until - time.monotonic(), LONG_POLL)
            if left <= 0:
                what = "the user to confirm it" if request.get("confirm") else "approval"
                raise Refusal(
                    f"Not run yet. It is waiting for {what}: {request['url']}\n"
                    "Give the user this link. Once it is decided, make the same call again with the same arguments. "
                    "Do not reach the same end another way."
                )
            request = self._server.request(f"approvals/{request['id']}?wait={left:.3f}", held=left)
        return request

    def _edited(self, request: Json) -> tuple[Json, Json | None]:
        """The action to claim and, if a reviewer changed it, the tool input that runs it."""
        call, agent = self._call, self._session.agent
        if not request["changes"] or "edited_request" in self._ticket:
            return call.action, None
        from .._json import patched

        arguments = patched(call.action["arguments"], request["changes"])
        action = call.action | {"arguments": arguments}
        try:
            edited = call.tool.input_for(arguments, call.given, call.cwd)
            agent.check_input(call.tool, edited, call.cwd)
            # Only what comes back as the approved action may run. A changed `root`, say, does not.
            fits = digest(call.tool.action(edited, call.cwd, self._session.root)) == digest(action)
        except (HookError, TypeError):
            fits = False
        if not fits:
            reason = f"{agent.title} cannot run the call as it was edited."
            self._server.request(f"approvals/{request['id']}/cancel", {"reason": reason})
            self._take_ticket()
            raise Refusal(f"Not run. {reason} The reviewer wants {_shown(arguments)}. Make a new call that does that.")
        if not agent.takes_edits(self._event):
            with self._session.state() as state:
                state["waiting"][digest(action)] = {**self._ticket, "edited_request": request["id"]}
            raise Refusal(f"Not run. A reviewer edited this call. Make it again with exactly: {_shown(edited)}")
        return action, edited

    def _claim(self, request: Json, action: Json) -> Json | None:
        """None once it is claimed, or else the request as it now stands."""
        if request.get("claim"):
            return None
        terms = self._claim_terms() | {"action": action, "epoch": self._session.epoch}
        try:
            self._server.request(f"approvals/{request['id']}/claim", terms)
        except Problem as problem:
            return self._after_refusal(problem, request)
        return None

    def _after_refusal(self, problem: Problem, claimed: Json) -> Json:
        if "approval" not in problem.body:
            raise problem
        request: Json = problem.body["approval"]
        if problem.code in _STALE:
            return self._server.request(f"approvals/{request['id']}/reopen", {})
        if problem.code == "stale_epoch":
            self._session.open_run(resume=True)
            return request
        if _stands(request) != _stands(claimed):
            return request
        if problem.code == "fingerprint_mismatch" and "edited_request" in self._ticket:
            return self._start_again(request)
        if earlier := problem.body.get("blocked_by"):
            link = request["url"].replace(request["id"], earlier)
            raise Refusal(
                "Not run. Nobody knows how an earlier call of this tool ended, so it may have taken effect. Tell the "
                f"user that a person has to check it, and then try again: {link}"
            )
        raise problem

    def _start_again(self, request: Json) -> Json:
        if self._take_ticket() and request["effect"]["state"] == "unknown":
            # The ticket was still here, so the reply to its claim was lost and the agent was never let through.
            self._session.report({"id": request["id"], **self._ticket}, "rejected", result="It was never started.")
            self._session.send()
        return self._propose()

    def _take_ticket(self, running: Json | None = None) -> bool:
        with self._session.state() as state:
            call_id = self._ticket["call_id"]
            if state["waiting"].get(self._call.digest, {}).get("call_id") != call_id:
                return False
            # An edited request has a ticket for each form of its action.
            state["waiting"] = {key: other for key, other in state["waiting"].items() if other["call_id"] != call_id}
            state["running"] += [running] if running else []
        return True

    def _running(self, request: Json, action: Json, edited: Json | None) -> Json:
        notice = edited is not None and (
            f"A reviewer changed this call before it ran. It ran with {_shown(edited)}. "
            "That is what they want, so do not repeat it with your original arguments."
        )
        return self._ticket | {
            "id": request["id"],
            "use_id": self._event.get("tool_use_id"),
            "digest": digest(action),
            "started": time.time(),
            "notice": notice,
            "is_redacted": request["action"]["arguments"] != action["arguments"],
        }


def _stands(request: Json) -> tuple[str, int, str]:
    return request["status"], request["revision"], request["effect"]["state"]


def _shown(arguments: Json) -> str:
    return json.dumps(arguments, ensure_ascii=False)


def _why_not(request: Json) -> str:
    from .._admission import ended
    from .._outcomes import refusal_text
    from .._values import Approval

    return refusal_text(request["action"]["tool"], ended(Approval.from_json(request)))
