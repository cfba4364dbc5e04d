"""The web role: uvicorn on a socket that is already bound."""

import ipaddress
import socket
import sys
import time
from contextlib import suppress
from threading import Thread

import uvicorn

from foundation.core.errors import Invalid
from secondkey.server.listener import listeners
from secondkey.server.router import Router

_BACKLOG = 4096
_OPEN_FILES = 65_536
# Above the 60 s that most proxies keep a connection idle, so that it is never the server that closes one in use.
_KEEP_ALIVE_SECONDS = 75


def bind(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise Invalid(f"Cannot listen on {host}:{port}: {reason}. Choose another with --host or --port.") from None


def is_loopback(listening: socket.socket) -> bool:
    return ipaddress.ip_address(listening.getsockname()[0]).is_loopback


def local_address(listening: socket.socket) -> str:
    host, port = listening.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)  # noqa: S104 - only compared
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _allow_many_connections() -> None:
    """Each waiting agent is an open file, and the usual limit is 1,024."""
    with suppress(ImportError, ValueError, OSError):
        import resource  # noqa: PLC0415 - not on Windows

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


class Web:
    name = "web"

    def __init__(self, listening: socket.socket, grace: int) -> None:
        self._router = router = Router()
        config = uvicorn.Config(
            router,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=_BACKLOG,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=grace,
        )
        self._server = uvicorn.Server(config)
        self.threads = [
            Thread(target=self._server.run, args=([listening],), name="uvicorn", daemon=True),
            *listeners(router.waiters),
        ]

    def start(self) -> None:
        _allow_many_connections()
        # After each SQL statement, a thread waits this long for a busy thread to give up the GIL. The default is 5 ms.
        sys.setswitchinterval(0.001)
        for thread in self.threads:
            thread.start()
        while not self._server.started and self.threads[0].is_alive():
            time.sleep(0.01)

    def stop(self) -> None:
        self._router.waiters.close()
        self._server.should_exit = True
