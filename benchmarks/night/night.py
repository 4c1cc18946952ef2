"""Run a scene's plan, do to it what comes from outside, and accept it in the morning."""

import contextlib
import os
import signal
import subprocess
import time

import psutil

from benchmarks.night.scene import COMMITS, JOBS, REFUSALS, of_type
from tests.support.repos import TILLDONE

POLL_SECONDS = 0.2
PATIENCE = 3600  # seconds, for the night and again for the accept
MEET_A_WORKER = ("sleep", "kill-1")  # `worker.sh` waits for these


class Night:
    def __init__(self, scene, idle_timeout):
        self.scene = scene
        self.idle_timeout = idle_timeout
        self.sleep_seconds = idle_timeout + 3  # a worker would time out, if sleep counted
        self.process = None
        self.kills = 0  # that ended a live run, which was then resumed
        self.frozen = 0  # processes
        self.packed = 0  # objects, by `git gc`
        self.user_commits = []
        self.accept_code = None

    def play(self):
        """Only a kill is followed by a resume. A run that stops by itself has had its night."""
        flags = f"--agent claude --jobs {JOBS} --idle-timeout {self.idle_timeout}s"
        self._start("run", "Plans.md", *flags.split(), "--recheck-time", "1s")
        try:
            self._make_trouble()
            self._start("accept")
            self.accept_code = self.process.wait(PATIENCE)
        finally:
            if self.process.poll() is None:
                os.killpg(self.process.pid, signal.SIGKILL)
                self.process.wait()

    def _start(self, *words):
        with open(self.scene.folder / "output", "ab") as output:
            self.process = subprocess.Popen(
                [*TILLDONE, *words],
                cwd=self.scene.repo.root,
                env=self.scene.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def _make_trouble(self):
        actions = {"sleep": self._sleep, "gc": self._collect_garbage}
        actions |= dict.fromkeys(COMMITS, self._commit)
        actions |= dict.fromkeys(self.scene.kills, self._kill)
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None:
            if time.monotonic() > deadline:
                raise TimeoutError(f"The plan did not end in {PATIENCE} seconds.")
            trouble = next(filter(self._is_due, actions), None)
            if trouble:
                actions.pop(trouble)()
                (self.scene.folder / "over" / trouble).touch()
            else:
                time.sleep(POLL_SECONDS)

    def _is_due(self, trouble):
        scene = self.scene
        if not scene.has_begun(trouble):
            return False
        if trouble not in MEET_A_WORKER and time.time() < scene.time_of(trouble):
            return False
        if len(of_type(scene.plan_events(), "resumed")) < self.kills:
            return False  # the run is not going again yet
        return trouble not in scene.kills or not self._kill_would_hide_a_trouble()

    def _kill_would_hide_a_trouble(self):
        """A kill would end the hung worker, for example, which tilldone must do by itself."""
        scene = self.scene
        if self.frozen and scene.seconds_slept() < self.idle_timeout:
            return True
        begun = filter(scene.has_begun, (*REFUSALS, "hang"))
        return not all(map(scene.was_noticed, begun))

    def _sleep(self):
        """Freeze tilldone and all that is below it."""
        frozen = []
        try:
            run = psutil.Process(self.process.pid)
            running = [run]
            while running:  # one may have started another meanwhile
                for process in running:
                    frozen.append(process)
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.suspend()
                running = [each for each in run.children(recursive=True) if each not in frozen]
            time.sleep(self.sleep_seconds)
        finally:
            for process in frozen:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()
        self.frozen = len(frozen)

    def _collect_garbage(self):
        repo = self.scene.repo
        repo.git("gc", "--quiet")
        counts = dict(line.split(": ") for line in repo.git("count-objects", "-v").splitlines())
        self.packed = int(counts["in-pack"])

    def _commit(self):
        repo = self.scene.repo
        name = f"notes-{len(self.user_commits) + 1}.txt"
        repo.write({name: "A thought in the night.\n"})
        repo.git("add", name)
        repo.git("commit", "--quiet", "-m", f"Add {name}")
        self.user_commits.append(repo.git("rev-parse", "HEAD"))

    def _kill(self):
        """Kill tilldone alone, or every other time its whole group, with any git that it runs."""
        if self.kills % 2:
            os.killpg(self.process.pid, signal.SIGKILL)
        else:
            self.process.kill()
        if self.process.wait() == -signal.SIGKILL:
            self.kills += 1
            self._start("resume")
