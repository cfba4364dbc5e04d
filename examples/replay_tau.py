"""Replay tau-bench's retail tasks through a running Secondkey.

    export SECONDKEY_URL=http://127.0.0.1:8000 SECONDKEY_WEBHOOK_SECRET=whsec_$(openssl rand -base64 32)
    secondkey apply examples/tau/setup.yaml
    export SECONDKEY_TOKEN=$(secondkey token --workspace tau --agent support)
    export SECONDKEY_REVIEWER_TOKEN=$(secondkey token --workspace tau --person ana@example.com)
    python examples/replay_tau.py tau-actions-retail.jsonl

The agent lets go of a task at each write and takes it up again when the webhook comes. Without a reviewer's token,
the writes wait for you in the Inbox.
"""

import argparse
import io
import json
import logging
import os
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
from pydantic import BaseModel, ValidationError
from tau.retail import Json, changed, price_of
from tau.shop import serve

from secondkey_client import Cancelled, Denied, Expired, Resume, Secondkey, SecondkeyError, StillPending
from secondkey_client.resumes import WSGIReceiver


class Step(BaseModel):
    name: str
    kwargs: Json
    writes: bool


class Task(BaseModel):
    task_id: int
    user_id: str
    actions: list[Step]


class Agent:
    def __init__(self, keys: Secondkey, shop: httpx.Client, tasks: list[Task]) -> None:
        self.keys, self.shop = keys, shop
        self.tasks = {f"tau-retail-{task.task_id}": task for task in tasks}
        self.unfinished = set(self.tasks)
        self.waited: set[str] = set()
        self.resumed: set[str] = set()
        self._steps_done: Counter[str] = Counter()
        self._turns = {key: threading.Lock() for key in self.tasks}

    def on_resume(self, resume: Resume) -> None:
        if resume.approval and resume.approval.run in self.tasks:
            self.resumed.add(resume.approval.id)
            self.work(resume.approval.run)

    def work(self, key: str) -> None:
        """Go on where the task waits. A new process starts from the top, and gets what was done from the record."""
        task = self.tasks[key]
        with self._turns[key]:
            try:
                with self.keys.run(key, requested_by=f"{task.user_id}@example.com", timeout=0) as run:
                    for number in range(self._steps_done[key] + 1, len(task.actions) + 1):
                        self._take(task, task.actions[number - 1], f"step-{number}")
                        run.progress(f"Step {number} of {len(task.actions)}", id=f"step-{number}")
                        self._steps_done[key] = number
            except StillPending as pause:
                self.waited.add(pause.approval.id)
                return
            except (Denied, Expired, Cancelled) as refusal:
                print(f"{key} stops here: {refusal}")
                run.finish("failed")
            self.unfinished.discard(key)

    def _take(self, task: Task, step: Step, call_id: str) -> None:
        def send(path: str, arguments: Json, **more: str) -> Json:
            call = {"task": task.task_id, "tool": step.name, "arguments": arguments, **more}
            return self.shop.post(path, json=call).raise_for_status().json()

        def read(arguments: Json) -> Json | None:
            return send("/read", arguments) if arguments.keys() & {"order_id", "user_id"} else None

        def cost(**arguments: Json) -> tuple[object, str] | None:
            is_return = step.name == "return_delivered_order_items"
            return (price_of(read(arguments), arguments["item_ids"]), "USD") if is_return else None

        if not step.writes:
            self.keys.call(step.name, step.kwargs, read, call_id=call_id, destination="shop")
            return
        self.keys.call(
            step.name,
            step.kwargs,
            lambda arguments: send("/write", arguments, operation_id=self.keys.current().operation_id),
            call_id=call_id,
            destination="shop",
            before=lambda **arguments: read(arguments),
            after=lambda **arguments: changed(step.name, read(arguments), arguments),
            estimated_cost=cost,
        )


def approve_what_waits(reviewer: Secondkey, agent: Agent) -> None:
    for approval in reviewer.api.approvals(status="pending"):
        if approval.run in agent.tasks:
            reviewer.api.decide(approval, "approve")


def read_tasks(path: Path) -> list[Task]:
    content = path.read_bytes()
    tasks = []
    for number, line in enumerate(io.StringIO(content.decode(json.detect_encoding(content)), newline=None), 1):
        try:
            tasks += [Task.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            problem = error.errors()[0]
            raise ValueError(f"{path}, line {number}: {problem['msg']} {problem['loc'] or ''}") from error
    return tasks


@contextmanager
def open_shop(records: Path, journal: Path) -> Iterator[httpx.Client]:
    command = [sys.executable, "-m", "tau.shop", records.resolve(strict=True), journal.resolve()]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shop:
        address = f"http://127.0.0.1:{int(shop.stdout.readline())}"
        with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
            yield client


def replay(agent: Agent, port: int) -> None:
    token = os.environ.get("SECONDKEY_REVIEWER_TOKEN")
    reviewer = Secondkey(token=token) if token else None
    if reviewer:
        logging.getLogger("secondkey").setLevel(logging.ERROR)  # Nobody needs the links.
    receiver = serve(WSGIReceiver(agent.on_resume), port)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(agent.work, agent.tasks))
    while agent.unfinished or agent.waited - agent.resumed:
        if reviewer:
            approve_what_waits(reviewer, agent)
        threading.Event().wait(1)
    receiver.shutdown()
    receiver.server_close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", type=Path, help="tau-actions-retail.jsonl")
    parser.add_argument("--records", type=Path, help="default: retail-records.json beside the tasks")
    parser.add_argument(
        "--journal", type=Path, default=Path("tau-writes.jsonl"), help="where the shop keeps its writes"
    )
    parser.add_argument("--port", type=int, default=9000, help="of the webhook, as in the set-up file")
    options = parser.parse_args()
    tasks = read_tasks(options.tasks)
    earlier = len(options.journal.read_text().splitlines()) if options.journal.exists() else 0
    records = options.records or options.tasks.with_name("retail-records.json")
    with Secondkey() as keys, open_shop(records, options.journal) as shop:
        agent = Agent(keys, shop, tasks)
        replay(agent, options.port)
    writes = Counter(json.loads(line)["operation_id"] for line in options.journal.read_text().splitlines())
    print(f"{len(tasks)} tasks, {sum(len(task.actions) for task in tasks)} tool calls")
    print(f"{len(agent.waited)} waited, {len(agent.waited & agent.resumed)} resumed by webhook")
    print(f"{writes.total() - earlier} new writes, {writes.total() - len(writes)} repeated")


if __name__ == "__main__":
    try:
        main()
    except (SecondkeyError, OSError, ValueError) as error:
        sys.exit(f"replay_tau: {error}")
