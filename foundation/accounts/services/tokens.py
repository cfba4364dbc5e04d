import hashlib
import secrets
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from django.db import OperationalError
from django.db.models import QuerySet
from django.utils import timezone

from foundation.accounts.actors import Actor
from foundation.accounts.models import Agent, Person, Token
from foundation.accounts.schemas import TokenShape
from foundation.accounts.services.changes import changing, require_self_or_admin
from foundation.audit.services import record
from foundation.core import wakeups
from foundation.core.errors import Forbidden, Invalid, NotFound
from foundation.core.jsontext import format_time
from foundation.core.schemas import parse
from foundation.core.transactions import write

PREFIX = "sk2_"
_LAST_USE_PRECISION = timedelta(minutes=1)


def digest_of(secret: str) -> str:
    """A plain hash is enough for 160 random bits."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue_token(
    actor: Actor,
    *,
    person: Person | None = None,
    agent: Agent | None = None,
    name: str = "",
    scopes: Iterable[str] = (),
    lifetime: timedelta | None = None,
) -> str:
    """Returns the secret, which is not kept."""
    holder = person or agent
    if holder is None or (person and agent):
        raise Invalid("A token is for one person or one agent.")
    shape = parse(TokenShape, {"name": name or None, "scopes": list(scopes)})
    secret = PREFIX + secrets.token_hex(20)
    with changing(actor, holder):
        _check_issuer(actor, type(holder).objects.get(pk=holder.pk))
        token = Token.objects.create(
            workspace=actor.workspace,
            person=person,
            agent=agent,
            digest=digest_of(secret),
            ending=secret[-4:],
            name=shape.name or "",
            scopes=" ".join(sorted(set(shape.scopes))),
            created_by=actor.person,
            expires_at=timezone.now() + lifetime if lifetime else None,
        )
        expires = format_time(token.expires_at) if token.expires_at else None
        record(
            actor,
            "token.issued",
            token.id,
            facts={"holder": holder.id, "scopes": token.scopes.split(), "expires": expires},
        )
    return secret


def revoke_token(actor: Actor, token: Token) -> None:
    with changing(actor, token):
        require_self_or_admin(actor, token.agent.owner_id if token.agent else token.person_id)
        revoke_all(actor, Token.objects.filter(pk=token.pk))


def revoke_all(actor: Actor, tokens: QuerySet[Token]) -> None:
    for token in tokens.filter(revoked_at=None):
        token.revoked_at = timezone.now()
        token.save(update_fields=["revoked_at"])
        record(actor, "token.revoked", token.id, facts={"holder": token.person_id or token.agent_id})
        wakeups.announce(wakeups.TOKEN_REVOKED)


def note_use(token: Token, now: datetime) -> None:
    if token.last_used_at and abs(now - token.last_used_at) < _LAST_USE_PRECISION:
        return
    # The time of last use is only informative, so a failure to store it must not fail the request.
    with suppress(OperationalError), write():
        if token.agent_id:
            Agent.objects.filter(pk=token.agent_id).update(last_seen_at=now)
        Token.objects.filter(pk=token.pk).update(last_used_at=now)


def _check_issuer(actor: Actor, holder: Person | Agent) -> None:
    """Whoever sees a token can act as its holder, so being an admin is not enough."""
    if not holder.active or (isinstance(holder, Agent) and holder.builtin):
        raise NotFound(f"{holder} cannot be given a token.")
    if actor.kind == "system":
        return
    if isinstance(holder, Person) and holder.id != actor.id:
        raise Forbidden("duty_conflict", "People make their own tokens.")
    if isinstance(holder, Agent) and holder.owner_id != actor.id:
        raise Forbidden("duty_conflict", "Only an agent's owner can make a token for it.")
