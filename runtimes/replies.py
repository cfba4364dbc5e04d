"""Reading an engine's JSON, which may hold anything that its agents wrote."""

import json
from typing import TypeVar

from pydantic import TypeAdapter

from deliveries.errors import SendError
from deliveries.outbound import Reply

LARGEST = 32 * 2**20

T = TypeVar("T")


def read_reply(reply: Reply, shape: TypeAdapter[T], system: str) -> T:
    if reply.status in (401, 403):
        raise SendError(f"{system} answered {reply.status}. Check this runtime's API key.", status=reply.status)
    if reply.require_ok().truncated:
        raise SendError(f"{system}'s reply is larger than {LARGEST // 2**20} MiB.")
    try:
        return shape.validate_python(json.loads(reply.body, parse_constant=str))
    except (ValueError, RecursionError):
        raise SendError(f"The reply is not what {system} sends. Check this runtime's address.") from None
