"""A real Temporal server on loopback, and workers that share only it and a bare repository."""

import asyncio
import base64
import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import psutil
from temporalio.client import Client

from tests.support.repos import TILLDONE

TOOLS = Path(__file__).parents[2] / ".tools/temporal/bin"


def temporal_program():
    return shutil.which("temporal", path=f"{TOOLS}{os.pathsep}{os.environ['PATH']}")


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Server:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.address = f"127.0.0.1:{self.port}"

    def start(self):
        """Without its web UI, which is the part that looks for updates."""
        flags = ["--headless", "--ip", "127.0.0.1", "--port", str(self.port), "-n", "team"]
        with open(self.folder / "server.log", "ab") as log:
            self.process = subprocess.Popen(
                [temporal_program(), "server", "start-dev", *flags, "-f", self.folder / "db"],
                env={"HOME": str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_for(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def histories(self, workflow_id, namespace="default"):
        """Of each round, the latest first."""

        async def read():
            client, found, run = await Client.connect(self.address, namespace=namespace), [], None
            while run != "":
                history = await client.get_workflow_handle(workflow_id, run_id=run).fetch_history()
                found.append(history)
                started = history.events[0].workflow_execution_started_event_attributes
                run = started.continued_execution_run_id
            return found

        return asyncio.run(read())

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "server.log").read_text()
        with contextlib.suppress(RuntimeError):
            return asyncio.run(Client.connect(self.address))


def words_of(history):
    """All of a history as text, with its payloads decoded."""

    def decoded(fields):
        if "data" in fields:
            return {**fields, "data": base64.b64decode(fields["data"]).decode()}
        return fields

    return json.dumps(json.loads(history.to_json(), object_hook=decoded))


class Fleet:
    def __init__(self, server, folder, repo):
        self.server, self.folder, self.repo, self.processes = server, folder, repo, []
        self.remote, self.queue = folder / "remote.git", f"queue-{time.time_ns()}"
        repo.git("init", "-q", "--bare", str(self.remote))
        self.where = ["--temporal", server.address, "--task-queue", self.queue]
        self.flags = [*self.where, "--remote", str(self.remote)]

    def worker(self, slots=1, allow=None, **env):
        """Its agents find its name in $WORKER, and what it prints is in the file `said`."""
        name = f"w{len(self.processes)}"
        (home := self.folder / name).mkdir()
        own = {"HOME": str(home), "TILLDONE_STATE_DIR": str(home / "state"), "WORKER": name}
        flags = ["--slots", str(slots), "--allow-remote", str(allow or self.remote)]
        with open(home / "said", "wb") as said:
            process = subprocess.Popen(
                [*TILLDONE, "worker", *self.where, *flags],
                cwd=home,
                env={**os.environ, **own, **env},
                stdin=subprocess.DEVNULL,
                stdout=said,
                stderr=said,
            )
        process.name, process.said = name, home / "said"
        self.processes.append(process)
        return process

    def submit(self, *args):
        self.processes.append(self.repo.start("run", *self.flags, *args))
        return self.processes[-1]

    def workflow_id(self, resumes=0):
        ref = self.repo.git("ls-remote", str(self.remote), "refs/tilldone/*/plan")
        return f"tilldone-{ref.split('/')[2]}-{resumes}"

    def relays(self):
        """Those that our own submissions started."""
        ours = ["tilldone.fleet.relay", str(self.repo.root)]
        return [
            p for p in psutil.process_iter(["cmdline"]) if (p.info["cmdline"] or [])[3:5] == ours
        ]

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()
        for relay in self.relays():
            with contextlib.suppress(psutil.NoSuchProcess):
                relay.kill()
