"""Imports one framework once, then forks a fresh process for each job on standard input.

A process kills itself as soon as it has paused or finished, so nothing but what the framework saved carries over.
"""

import asyncio
import importlib
import json
import os
import signal
import sys
import traceback

from tests.runtimes.frameworks.stage import Job


def work(app, job):
    try:
        outcome = asyncio.run(app.perform(job))
    except Exception as error:  # noqa: BLE001 - the test decides what it means
        outcome = {"error": "".join(traceback.format_exception(error))}
    partial = job.folder / f"{job.name}.partial"
    partial.write_text(json.dumps(outcome))
    partial.rename(job.folder / job.name)


def main():
    app = importlib.import_module(f"tests.runtimes.frameworks.{sys.argv[1]}_app")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        job = Job(**json.loads(line))
        if job.name == "warm-up":
            work(app, job)  # Frameworks import much on first use.
        elif (pid := os.fork()) == 0:
            os.dup2(2, 1)
            work(app, job)
            os.kill(os.getpid(), signal.SIGKILL)
        print(0 if job.name == "warm-up" else pid, flush=True)


if __name__ == "__main__":
    main()
