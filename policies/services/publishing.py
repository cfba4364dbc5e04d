"""Putting a policy in force."""

from typing import Any

from foundation.accounts.actors import Actor
from foundation.accounts.models import Workspace
from foundation.audit.services import record
from foundation.core.errors import Conflict, FieldError, Forbidden, Invalid
from foundation.core.pointers import pointer_to
from foundation.core.schemas import parse
from foundation.core.transactions import lock_key, write
from policies import hooks, selectors
from policies.models import PolicyVersion
from policies.rules import Policy
from policies.rules.comments import Commented, Comments
from policies.rules.references import unknown_destinations
from policies.schemas import PolicyShape

_READ_AGAIN = Workspace.objects.values_list("policy_version", "restore_hold")


def publish(
    actor: Actor,
    data: dict[str, Any] | PolicyShape,
    *,
    base_version: int | None = None,
    note: str = "",
    approval_id: str = "",
    comments: Comments | None = None,
) -> PolicyVersion:
    """Make this the next version, unless it is the one in force already, which is then returned.

    `approval_id` is the request in which a second person agreed. A shell on the server needs none.
    Without `comments`, those of the version in force are carried over.
    """
    actor.require("policy_author")
    shape = data if isinstance(data, PolicyShape) else parse(PolicyShape, data)
    with write():
        workspace = lock_policy(actor)
        check_base(workspace, base_version)
        current = PolicyVersion.objects.filter(workspace=workspace, number=workspace.policy_version).first()
        old = Commented(current.data, current.comments) if current else Commented({})
        new = old.followed_by(shape.to_data(), comments)
        if current and new == old:
            return current
        check_destinations(workspace, shape)
        if workspace.second_person_publishes and actor.kind != "system" and not approval_id:
            raise Forbidden("second_person_required", "In this workspace a second person must agree to a new policy.")
        return _add_version(actor, workspace, shape, new.comments, note, approval_id)


def lock_policy(actor: Actor) -> Workspace:
    """The workspace as it is now, with its policy and publishing rule held until the transaction ends."""
    lock_key(f"policy:{actor.workspace_id}")
    return Workspace.objects.get(pk=actor.workspace_id)


def hold_policy(actor: Actor) -> Policy:
    """The policy in force, which no publication can replace until the transaction ends. Lock the run first.

    The actor's workspace was read before the wait for these locks, so what the gate needs of it is read again.
    """
    lock_key(f"policy:{actor.workspace_id}", shared=True)
    workspace = actor.workspace
    workspace.policy_version, workspace.restore_hold = _READ_AGAIN.get(pk=workspace.id)
    return selectors.policy_in_force(actor)


def check_base(workspace: Workspace, base_version: int | None) -> None:
    if base_version not in (None, workspace.policy_version):
        detail = f"This was made from version {base_version}, but version {workspace.policy_version} is now in force."
        raise Conflict("stale_version", detail, current_version=workspace.policy_version)


def check_destinations(workspace: Workspace, shape: PolicyShape, *, at: str = "") -> None:
    registered = {name for names in hooks.destination_names(workspace.id) for name in names}
    faults = unknown_destinations(shape, registered)
    if errors := [FieldError(pointer=at + pointer_to(place), detail=detail) for place, detail in faults]:
        raise Invalid(errors[0]["detail"], errors=errors)


def _add_version(
    actor: Actor, workspace: Workspace, shape: PolicyShape, comments: Comments, note: str, approval_id: str
) -> PolicyVersion:
    number = workspace.policy_version + 1
    version = PolicyVersion.objects.create(
        workspace=workspace,
        number=number,
        data=shape.to_data(),
        comments=comments,
        note=note,
        author=actor.person,
        approval_id=approval_id,
    )
    Workspace.objects.filter(pk=workspace.pk).update(policy_version=number)
    workspace.policy_version = actor.workspace.policy_version = number
    selectors.policy_at.cache_clear()  # a publication that was rolled back may have had this number
    facts = {"version": number} | ({"approval_id": approval_id} if approval_id else {})
    content = {"policy": version.data, "note": note} | ({"comments": comments} if comments else {})
    record(actor, "policy.published", workspace.id, facts=facts, content=content, policy_version=number)
    hooks.published(workspace, Policy(shape, number))
    return version
