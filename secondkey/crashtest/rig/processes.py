"""Child processes that can be stopped, killed and started again."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

_handed_out: set[int] = set()


class RigError(Exception):
    """The rig itself could not do its job."""


def free_port() -> int:
    """A port below the ephemeral range, so that no outgoing connection takes it while its server restarts."""
    while True:
        port = 10_100 + int.from_bytes(os.urandom(2)) % 20_000  # browsers and Node refuse to call port 10080
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _handed_out:
                _handed_out.add(port)
                return port


def accepts_connections(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def eventually(check: Callable[[], T | None], timeout: float = 60, *, what: str = "", every: float = 0.05) -> T:
    """The first true value that `check` returns."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout:g} s for {what or getattr(check, '__qualname__', check)}.")
        time.sleep(every)
    return value


def _signal_each(pids: Sequence[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


class Process:
    """Leads a process group of its own, so that a signal reaches its children and nothing else."""

    def __init__(
        self, arguments: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None, **options: Any
    ) -> None:
        self.arguments, self.log_file, self.env = [str(word) for word in arguments], log, dict(env or os.environ)
        self._options = options
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def pid(self) -> int:
        if self._child is None:
            raise RigError(f"{self.log_file.stem} has not been started.")
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def start(self) -> None:
        with self.log_file.open("ab") as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(  # noqa: S603 - only the rig's own commands
                self.arguments,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._options,
            )

    def log(self) -> str:
        """What it has written since it was last started."""
        with self.log_file.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def wait_until(self, ready: Callable[[], object], timeout: float = 180) -> None:
        def check() -> object:
            if not self.running:
                raise RigError(f"{self.log_file.stem} ended as it started:\n{self.log()[-4000:]}")
            return ready()

        eventually(check, timeout, what=f"{self.log_file.stem} to start")

    def family(self) -> list[int]:
        """Its id and those of its children. Linux only."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text()
        return [self.pid, *map(int, children.split())]

    def limit_file_size(self, size: str) -> None:
        """A full disk, for this process and its children only. Set as the user that it was started as."""
        for pid in self.family():
            command = ["prlimit", f"--pid={pid}", f"--fsize={size}:"]
            done = subprocess.run(command, capture_output=True, check=False, user=self._options.get("user"))  # noqa: S603
            # A child may have ended meanwhile.
            if done.returncode and pid == self.pid:
                raise RigError(f"prlimit failed: {done.stderr.decode()}")

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """SIGSTOP for it and its children, which need not share its process group. PostgreSQL's do not."""
        os.kill(self.pid, signal.SIGSTOP)
        family = self.family()
        try:
            _signal_each(family, signal.SIGSTOP)
            yield
        finally:
            _signal_each(family, signal.SIGCONT)

    def send_signal(self, number: int) -> None:
        if self.running:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, number)

    def wait(self, timeout: float = 60) -> int | None:
        return self._child.wait(timeout) if self._child else None

    def stop(self, number: int = signal.SIGTERM) -> int | None:
        """Ask it to end, and return its exit code."""
        self.send_signal(number)
        try:
            return self.wait()
        except subprocess.TimeoutExpired:
            self.kill()
            raise

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)
        self.wait()
