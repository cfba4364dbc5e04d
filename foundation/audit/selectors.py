"""Reading a workspace's chain. Callers check who is asking."""

from collections.abc import Iterator
from datetime import datetime

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.db import connection
from django.db.models import QuerySet

from foundation.audit.models import Checkpoint, Entry
from foundation.audit.rules.chain import GENESIS
from foundation.audit.rules.signing import as_jwk, as_pem
from foundation.core import keyring

_BATCH = 1000


def chain_of(workspace_id: str) -> QuerySet[Entry]:
    return Entry.objects.filter(workspace_id=workspace_id)


def head_of(workspace_id: str) -> tuple[int, str]:
    """Plain SQL, because every change in the workspace waits for the chain's lock while this runs.

    Building the query with the ORM takes several times as long as the database needs to answer it.
    """
    with connection.cursor() as cursor:
        statement = "SELECT seq, hash FROM audit_entry WHERE workspace_id = %s ORDER BY seq DESC LIMIT 1"
        cursor.execute(statement, [workspace_id])
        return cursor.fetchone() or (0, GENESIS)


def first_since(workspace_id: str, moment: datetime) -> int:
    """The place of the first entry at or after a moment, or of the entry that will come next."""
    later = chain_of(workspace_id).filter(at__gte=moment).order_by("at", "seq")
    return later.values_list("seq", flat=True).first() or head_of(workspace_id)[0] + 1


def in_order(entries: QuerySet[Entry], first: int, last: int) -> Iterator[Entry]:
    """Oldest first, a batch at a time, holding no cursor open while the caller streams."""
    while batch := list(entries.filter(seq__gte=first, seq__lte=last).order_by("seq")[:_BATCH]):
        yield from batch
        first = batch[-1].seq + 1


def last_checkpoint(workspace_id: str) -> Checkpoint | None:
    return Checkpoint.objects.filter(workspace_id=workspace_id).order_by("-seq").first()


def checkpoint_keys(workspace_id: str) -> list[Ed25519PrivateKey]:
    return _signing_keys(keyring.load(keyring.CHECKPOINTS, workspace_id))


def public_keys(workspace_id: str) -> str:
    """What an auditor keeps, to verify this workspace's exports: PEM, newest first."""
    return "".join(as_pem(key.public_key()) for key in checkpoint_keys(workspace_id))


def proof_keys() -> list[dict[str, str]]:
    return [as_jwk(key.public_key()) for key in _signing_keys(keyring.generations(keyring.PROOFS, fresh=True))]


def _signing_keys(seeds: keyring.Generations) -> list[Ed25519PrivateKey]:
    return [Ed25519PrivateKey.from_private_bytes(seed) for _, seed in sorted(seeds.items(), reverse=True)]
