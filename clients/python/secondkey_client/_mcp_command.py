"""`secondkey-client mcp`: connect to the real server, then serve the gateway."""

import argparse
import contextlib
import os
from typing import Any

import httpx2
import uvicorn
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from ._client import Secondkey
from ._errors import SecondkeyError
from .mcp import Gateway


async def serve(keys: Secondkey, options: argparse.Namespace) -> None:
    async with contextlib.AsyncExitStack() as stack:
        upstream = await _connect(stack, options.server, options.header)
        gateway = Gateway(
            keys,
            upstream,
            requested_by=options.requested_by,
            run=options.run,
            destination=options.destination,
            wait=options.wait,
            errors_are_refusals=options.errors_are_refusals,
        )
        await _listen(gateway.server(), options.port)


async def _connect(stack: contextlib.AsyncExitStack, server: list[str], headers: list[tuple[str, str]]) -> Client:
    target: Any
    if server[0].startswith(("http://", "https://")):
        http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=None))
        target = streamable_http_client(server[0], http_client=await stack.enter_async_context(http))
    else:
        # The server behind the gate must not get the gate's token.
        env = {name: value for name, value in os.environ.items() if not name.startswith("SECONDKEY_")}
        target = StdioServerParameters(command=server[0], args=server[1:], env=env)
    try:
        # The agent's own client checks results; failing one here would make a known outcome unknown.
        return await stack.enter_async_context(Client(target, cache=None, validate_tool_results=False))
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        raise SecondkeyError(f"Could not connect to the MCP server {server[0]}: {cause}") from error


async def _listen(server: Server[Any], port: int | None) -> None:
    if port is None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    else:
        # Loopback only: whoever reaches the gateway acts for its requester.
        config = uvicorn.Config(server.streamable_http_app(), host="127.0.0.1", port=port, log_level="warning")
        await uvicorn.Server(config).serve()
