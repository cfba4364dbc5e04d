"""The session logs of Claude Code and Codex, gathered line by line into one transcript for each session."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from foundation.core.errors import Invalid
from foundation.core.schemas import Name, parse
from runs.rules.transcripts import MOST_MESSAGES, Line, Message
from runs.rules.usage import Lenient, Usage, either

_WITHOUT_A_SESSION = ("summary", "file-history-snapshot")
# Both programs put notes of their own into the conversation under the user's role.
_NOT_TYPED = (
    "<command-",
    "<local-command-",
    "<system-reminder>",
    "<task-notification>",
    "<environment_context>",
    "<user_instructions>",
    "<turn_aborted>",
    "# AGENTS.md instructions",
)


def is_log_line(value: Any) -> bool:
    if not isinstance(value, dict) or "type" not in value or value.keys() & {"messages", "role"}:
        return False
    return "sessionId" in value or isinstance(value.get("payload"), dict) or value["type"] in _WITHOUT_A_SESSION


class _ClaudeLine(Lenient):
    session: Name = Field(validation_alias="sessionId")
    uuid: Name
    message: dict[str, Any]


class _CodexMeta(Lenient):
    id: Name | None = either("id", "session_id")
    model: Name | None = None
    model_provider: Name | None = None


class _CodexCounts(Lenient):
    total_token_usage: Usage
    last_token_usage: Usage | None = None


class _Session:
    def __init__(self) -> None:
        self.messages: dict[str, Message] = {}
        """Under names that stay the same when the log grows, so that importing it again adds only what is new."""
        self.replies: dict[str, Message] = {}

    def add(self, name: str, message: Message) -> None:
        if len(self.messages) >= MOST_MESSAGES:
            raise Invalid(f"A session holds at most {MOST_MESSAGES:,} messages.")
        self.messages.setdefault(name, message)


class _CodexSession(_Session):
    def __init__(self, provider: str | None) -> None:
        super().__init__()
        self.provider = provider
        self.model: str | None = None
        self.total = Usage()
        self.uncounted: Message | None = None
        """The first item of the reply whose usage is still to come."""


class AgentLogs:
    def __init__(self) -> None:
        self._sessions: dict[str, _Session] = {}
        self._codex: _CodexSession | None = None

    def takes(self, value: Any) -> bool:
        """Each release of these programs adds kinds of line, so within a log any line with a type is one of its own."""
        typed = isinstance(value, dict) and "type" in value and not value.keys() & {"messages", "role"}
        return is_log_line(value) or (typed and bool(self._sessions))

    def add(self, line: dict[str, Any]) -> None:
        said = line.get("message")
        kinds = (line["type"], said.get("role") if isinstance(said, dict) else None)
        if role := next((kind for kind in kinds if kind in ("user", "assistant")), None):
            self._add_from_claude(line, role)
        elif isinstance(line.get("payload"), dict):
            self._add_from_codex(line["type"], line["payload"], line.get("timestamp"))

    def transcripts(self) -> Iterator[tuple[Line, list[str]]]:
        for key, session in self._sessions.items():
            if session.messages:
                yield Line(id=key, messages=list(session.messages.values())), list(session.messages)

    def _add_from_claude(self, given: dict[str, Any], role: str) -> None:
        line = parse(_ClaudeLine, given)
        # Claude Code writes its own notices, such as an API error, as replies of this model.
        names = ("content",) if line.message.get("model") == "<synthetic>" else ("content", "model", "usage")
        fields = {name: line.message.get(name) for name in names}
        message = parse(Message, {**fields, "role": role, "timestamp": given.get("timestamp")})
        aside = any(given.get(flag) for flag in ("isMeta", "isCompactSummary", "isSidechain"))
        if message.role == "user" and (aside or _is_injected(message.content)):
            message.role = "system"
        session = self._sessions.setdefault(line.session, _Session())
        if line.uuid in session.messages:
            return
        # A reply is written once for each of its blocks, and only the last of those lines has its final usage.
        if message.usage:
            first = session.replies.setdefault(str(line.message.get("id") or line.uuid), message)
            if first is not message:
                first.usage, message.usage = message.usage, None
        session.add(line.uuid[:100], message)

    def _add_from_codex(self, kind: Any, payload: dict[str, Any], timestamp: Any) -> None:
        session = self._codex
        if kind == "session_meta":
            meta = parse(_CodexMeta, payload, at="/payload")
            # A forked session's log begins with its own header, and then repeats that of its source.
            if meta.id and (session is None or session.messages):
                known = self._sessions.get(meta.id)
                session = known if isinstance(known, _CodexSession) else _CodexSession(meta.model_provider)
                self._codex = self._sessions[meta.id] = session
        elif session is None:
            raise Invalid("A Codex log begins with a session_meta line that has an id, and none came before this.")
        elif kind == "turn_context":
            session.model = parse(_CodexMeta, payload, at="/payload").model or session.model
        elif kind == "response_item":
            message = parse(Message, {**payload, "timestamp": timestamp}, at="/payload")
            if message.role == "user" and _is_injected(message.content):
                message.role = "system"
            if message.is_from_the_model:
                session.uncounted = session.uncounted or message
            if message.is_from_the_model or message.is_result or message.role:
                session.add(f"m{len(session.messages)}", message)
        elif payload.get("type") == "token_count" and payload.get("info"):
            _count(session, parse(_CodexCounts, payload["info"], at="/payload/info"))


def _count(session: _CodexSession, counts: _CodexCounts) -> None:
    """Codex repeats its counts whenever its rate limits change, so only a new total stands for a new reply."""
    now, before = counts.total_token_usage, session.total
    if (now.input, now.output) == (before.input, before.output):
        return
    names = ("input", "read", "cache_write_input_tokens", "output")
    added = {name: max(0, (getattr(now, name) or 0) - (getattr(before, name) or 0)) for name in names}
    usage, session.total = counts.last_token_usage or Usage().model_copy(update=added), now
    if usage.input or usage.output:
        reply = session.uncounted or Message(role="assistant")
        if not session.uncounted:
            session.add(f"m{len(session.messages)}", reply)
        reply.usage, reply.model, reply.provider = usage, session.model, session.provider
        session.uncounted = None


def _is_injected(content: Any) -> bool:
    blocks = content if isinstance(content, list) else [{"text": content}]
    texts = [block["text"] for block in blocks if isinstance(block, dict) and isinstance(block.get("text"), str)]
    return bool(texts) and all(text.lstrip().startswith(_NOT_TYPED) for text in texts)
