"""`secondkey-client`: review requests from a terminal, or run the MCP gateway."""

import argparse
import asyncio
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from ._client import Secondkey
from ._durations import seconds
from ._errors import ApiError, SecondkeyError
from ._hook.command import main as hook
from ._terminal import describe, status_of, table, visible
from ._values import Approval

STATUSES = ("pending", "approved", "denied", "expired", "cancelled", "superseded")


def main(arguments: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if arguments is None else list(arguments)
    if words[:1] == ["hook"]:
        return hook(words[1:])
    options = _parser().parse_args(words)
    try:
        with Secondkey(options.url, retry_for=30 if options.command is _mcp else 5) as keys:
            options.command(keys, options)
    except SecondkeyError as error:
        print(f"secondkey-client: {visible(str(error))}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Piped into `head`, which has had enough.
    except (KeyboardInterrupt, EOFError):
        return 130
    return 0


def _list(keys: Secondkey, options: argparse.Namespace) -> None:
    status = None if options.status == "all" or options.standing else options.status
    found = keys.api.approvals(status=status, run=options.run, standing=options.standing, limit=options.limit + 1)
    shown = found[: options.limit]
    if options.json:
        print(json.dumps([approval.raw for approval in shown], indent=2))
    else:
        print(table(shown) if shown else f"No {status + ' ' if status else ''}requests.")
    if len(found) > len(shown):
        print(f"There are more than {options.limit}. Raise --limit to see them.", file=sys.stderr)


def _show(keys: Secondkey, options: argparse.Namespace) -> None:
    approval = keys.api.approval(options.id)
    print(json.dumps(approval.raw, indent=2) if options.json else describe(approval))


def _decide(keys: Secondkey, options: argparse.Namespace) -> None:
    approval = keys.api.approval(options.id)
    if options.revision not in (None, approval.revision) or options.fingerprint not in (None, approval.fingerprint):
        raise SecondkeyError(f"{approval.id} has changed, and is now at revision {approval.revision}. (stale_revision)")
    fields = {"reason": options.reason, "answer": options.answer, "stop_run": options.stop_run}
    fields["standing"] = options.standing
    was_shown = options.decision == "approve" and _confirm(approval, options)
    if options.stage or not was_shown:
        # The stage that was just fetched may not be the one that the person read. Given none, the server checks.
        fields["stage"] = options.stage - 1 if options.stage else None
    try:
        decided = keys.api.decide(approval, options.decision, last_message=options.last_message, **fields)
    except ApiError as error:
        if not (missed := error.problem.get("messages")):
            raise
        said = " ".join(json.dumps(one["content"], ensure_ascii=False) for one in missed)
        raise SecondkeyError(
            f"Nothing was recorded. The user wrote after this was proposed: {said} "
            f"To approve it all the same, pass --last-message {missed[-1]['number']}."
        ) from error
    if options.json:
        print(json.dumps(decided.raw, indent=2))
    elif decided.status == "pending":
        print(f"Your approval of {decided.id} is recorded. It now waits for {visible(str(decided.raw['owner']))}.")
    else:
        print(f"{decided.id} is {status_of(decided)}.")


def _withdraw(keys: Secondkey, options: argparse.Namespace) -> None:
    approval = keys.api.withdraw(options.id, options.reason)
    said = f"Your approval is withdrawn. {approval.id} is {approval.status}."
    print(json.dumps(approval.raw, indent=2) if options.json else said)


def _revoke(keys: Secondkey, options: argparse.Namespace) -> None:
    approval = keys.api.revoke_standing(options.id)
    print(json.dumps(approval.raw, indent=2) if options.json else "The standing approval has ended.")


def _confirm(approval: Approval, options: argparse.Namespace) -> bool:
    """A request can change between `show` and `approve`. Returns whether it was shown again here."""
    if options.yes or options.revision or options.fingerprint:
        return False
    if sys.stdin.isatty():
        print(describe(approval))
        if input("\nApprove this? [y/N] ").strip().lower() not in ("y", "yes"):
            raise SecondkeyError("Nothing was decided.")
        return True
    if approval.revision > 1:
        raise SecondkeyError(
            f"{approval.id} has changed since it was proposed. Read it with `show`, "
            f"then pass --revision {approval.revision}."
        )
    return False


def _mcp(keys: Secondkey, options: argparse.Namespace) -> None:
    try:
        from ._mcp_command import serve  # noqa: PLC0415 - an optional extra
    except ImportError as error:
        raise SecondkeyError(f"The gateway needs the extra secondkey-client[mcp] ({error}).") from error
    asyncio.run(serve(keys, options))


def _parser() -> argparse.ArgumentParser:
    about = "Talks to the Secondkey at SECONDKEY_URL with SECONDKEY_TOKEN. Deciding needs a person's token."
    parser = argparse.ArgumentParser("secondkey-client", description=about)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, command: Any, purpose: str, **defaults: Any) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose)
        added.add_argument("--url", help="the server's address, in place of SECONDKEY_URL")
        if command is not _mcp:
            added.add_argument("--json", action="store_true", help="print the API's JSON")
        if command in (_show, _decide, _withdraw, _revoke):
            added.add_argument("id", type=_approval_id, help="a request's id or link")
        added.set_defaults(command=command, **defaults)
        return added

    listing = add("list", _list, "list requests")
    listing.add_argument("--status", choices=[*STATUSES, "all"], default="pending", help="default: pending")
    listing.add_argument("--run", help="only those of this run")
    listing.add_argument(
        "--standing", action="store_const", const="true", help="those with a standing approval in force"
    )
    listing.add_argument("--limit", type=_positive, default=100, help="default: 100")
    add("show", _show, "show one request in full")
    approve = add("approve", _decide, "approve a request", decision="approve", stop_run=None)
    approve.add_argument("--answer", type=json.loads, metavar="JSON", help="the answer to the request's form")
    approve.add_argument("--yes", "-y", action="store_true", help="approve it as it now stands, without asking")
    approve.add_argument(
        "--standing", action="store_true", default=None, help="also give what `show` offers as Standing"
    )
    approve.add_argument(
        "--last-message", type=_positive, default=0, metavar="N", help="the user's latest message that you have read"
    )
    refusing = {"answer": None, "standing": None, "last_message": None}
    deny = add("deny", _decide, "deny a request", decision="deny", **refusing)
    deny.add_argument("--stop-run", action="store_true", default=None, help="also deny the rest of the run")
    purpose = "have the agent put a request right and propose again"
    send_back = add("send-back", _decide, purpose, decision="send_back", stop_run=None, **refusing)
    for deciding in (approve, deny, send_back):
        deciding.add_argument("--reason", required=deciding is not approve, help="recorded, and told to the agent")
        deciding.add_argument("--revision", type=_positive, help="refuse unless this is the current revision")
        deciding.add_argument("--stage", type=_positive, help="refuse unless this is the current stage, from 1")
        deciding.add_argument("--fingerprint", help="refuse unless this is the current fingerprint")
    withdraw = add("withdraw", _withdraw, "take your approval back, before the action is claimed")
    withdraw.add_argument("--reason", help="recorded, and shown to your colleagues")
    add("revoke", _revoke, "end a standing approval")
    _add_gateway_options(add("mcp", _mcp, "gate the tools of an MCP server"))
    commands.add_parser("hook", help="gate the tools of Claude Code, Codex CLI or Gemini CLI")
    return parser


def _add_gateway_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("server", nargs="+", metavar="SERVER", help="the real server's URL or, after --, its command")
    parser.add_argument("--requested-by", metavar="EMAIL", help="the person the agent acts for, who cannot approve")
    parser.add_argument("--run", metavar="KEY", help="default: a run for each person and UTC day")
    parser.add_argument("--destination", metavar="NAME", help="the destination of every action")
    parser.add_argument("--wait", type=seconds, default=0, help="how long to hold a call for a decision (default: 0)")
    parser.add_argument("--port", type=_positive, help="serve http://127.0.0.1:PORT/mcp in place of stdio")
    parser.add_argument(
        "--header", type=_header, action="append", default=[], metavar="'NAME: VALUE'", help="sent to an HTTP server"
    )
    parser.add_argument(
        "--errors-are-refusals", action="store_true", help="the server's error results mean that nothing happened"
    )


def _approval_id(text: str) -> str:
    found = next((part for part in text.strip().split("/") if part.startswith("apr_")), None)
    if found is None:
        raise argparse.ArgumentTypeError(f"{text!r} is neither an id (apr_...) nor a request's link")
    return found


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon or not name.strip():
        raise argparse.ArgumentTypeError("write a header as 'Name: value'")
    return name.strip(), value.strip()
