"""The test's side of the nursery: starts and resumes one agent, each time in a new process."""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress

import psutil

from secondkey.crashtest.rig.processes import eventually
from tests.client.desk import Desk, make_workspace

NO_TELEMETRY = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true"}
REFUND = ["c1", "refund", {"order": "W1", "amount": 620}]
READ = ["c9", "get_order", {"order": "W1"}]


class Nursery:
    def __init__(self, space, process):
        self.space, self._process = space, process

    def launch(self, **job):
        print(json.dumps(job, default=str), file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())


@contextmanager
def open_nursery(server, framework):
    space = make_workspace(server)
    command = [sys.executable, "-m", "tests.integrations.engines.frameworks.nursery", framework]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=space.agent_env() | NO_TELEMETRY, **pipes) as process:
        nursery = Nursery(space, process)
        with tempfile.TemporaryDirectory() as folder:
            nursery.launch(name="warm-up", verb="start", folder=folder, key="warm-up", turns=[[READ]])
        yield nursery


class Agent(Desk):
    def __init__(self, nursery, folder):
        super().__init__(nursery.space)
        self.folder, self._nursery, self._job, self._started = folder, nursery, {}, []

    def __exit__(self, *error):
        for process in filter(None, self._started):
            self.kill(process)
        super().__exit__(*error)

    def script(self, *turns, shape="plain", expires=False):
        self._job = {"turns": turns or [[REFUND]], "shape": shape, "expires": expires}

    def start(self, *turns, shape="plain", expires=False, **once):
        self.script(*turns, shape=shape, expires=expires)
        return self.outcome(self.launch("start", **once))

    def resume(self, **once):
        return self.outcome(self.launch("resume", **once))

    def launch(self, verb, **once):
        name = f"job-{len(self._started)}"
        pid = self._nursery.launch(name=name, verb=verb, folder=self.folder, key=self.key, **self._job, **once)
        try:
            self._started.append(psutil.Process(pid))
        except psutil.NoSuchProcess:  # a short job may be over already
            self._started.append(None)
        return name

    def outcome(self, name):
        eventually((self.folder / name).exists, 120, what=name, every=0.02)
        return Outcome(json.loads((self.folder / name).read_text()))

    def kill(self, process=None):
        with suppress(psutil.NoSuchProcess):
            (process or self._started[-1]).kill()

    @property
    def ran(self):
        log = self.folder / "ran"
        return [tuple(json.loads(line)[:2]) for line in log.read_text().splitlines()] if log.exists() else []

    def refunds(self):
        return [request for request in self.requests() if request.action.tool == "refund"]


class Outcome:
    def __init__(self, data):
        self._data, self.error, self.routes = data, data.get("error", ""), data["routes"]

    @property
    def paused(self):
        assert "paused" in self._data, self.error or self._data
        return self._data["paused"]

    @property
    def told(self):
        assert "told" in self._data, self.error or self._data
        return self._data["told"]
