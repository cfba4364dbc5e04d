import threading
from typing import Any

from policies.models import PolicyVersion
from policies.rules import Policy
from policies.schemas import PolicyShape

_MOST_COMPILED = 128
_NO_POLICY = Policy(PolicyShape())
_compiled: dict[tuple[str, int], Policy] = {}
_compiled_lock = threading.Lock()


def policy_at(workspace_id: str, version: int) -> Policy:
    """The compiled policy. Version 0, before any is published, denies everything."""
    if not version:
        return _NO_POLICY
    if policy := _compiled.get((workspace_id, version)):
        return policy
    policy = Policy(PolicyShape.model_validate(data_at(workspace_id, version)), version)
    with _compiled_lock:
        if len(_compiled) >= _MOST_COMPILED:
            del _compiled[next(iter(_compiled))]
        _compiled[workspace_id, version] = policy
    return policy


def forget_compiled(workspace_id: str, version: int) -> None:
    """For a number that is about to be used: a publication that rolled back may have had it before."""
    with _compiled_lock:
        _compiled.pop((workspace_id, version), None)


def data_at(workspace_id: str, version: int) -> dict[str, Any]:
    return dict(PolicyVersion.objects.get(workspace_id=workspace_id, number=version).data) if version else {}
