"""The live view, on a real pseudo-terminal and drawn from made-up events."""

import io
import os
import pty
import re
import select
import subprocess
import sys
import termios
import time

import pytest
from rich.cells import cell_len
from rich.console import Console

from tests.support.repos import TILLDONE
from tests.support.steering import Turnstile, counting
from tilldone.rules import events as ev
from tilldone.rules.evidence import Tally, VerifyResult
from tilldone.rules.plan_state import PlanState
from tilldone.rules.settings import Settings
from tilldone.rules.state import fold
from tilldone.rules.stream import Context
from tilldone.rules.task import Task
from tilldone.rules.usage import Usage
from tilldone.views.live import Dashboard

PLACE = ev.Place(root="/", subdir="", base=ev.Version("c", "t"), branch="b", worktree="/w")
COLOUR = re.compile(r"\x1b\[(?:\d+;)*(?:3\d|9\d)m")
ON_ITS_TERMINAL = """import os, signal, sys
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may be running under nohup
os.login_tty(os.dup(0))
os.execv(sys.argv[1], sys.argv[1:])
"""


class Terminal:
    def __init__(self, repo, args, **env):
        self.ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (30, 80))
        env = {**os.environ, "TERM": "xterm", "CI": "", "PYTHONUTF8": "1", **env}
        argv = [sys.executable, "-c", ON_ITS_TERMINAL, *TILLDONE, *args]
        self.process = subprocess.Popen(argv, cwd=repo.root, stdin=theirs, env=env)
        self.theirs, self.seen = theirs, b""

    def until(self, text):
        deadline = time.monotonic() + 90
        while text.encode() not in self.seen:
            assert time.monotonic() < deadline, self.seen
            if select.select([self.ours], [], [], 1)[0]:
                self.seen += os.read(self.ours, 65536)
        return self.seen.decode(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.ours)
        os.close(self.theirs)
        self.process.wait()


def test_the_view_is_live_and_ctrl_c_restores_the_terminal(repo, tmp_path):
    gate = Turnstile(tmp_path)
    first = rf"printf 'at \033]0;owned\007[red]work[/red]\n'; {gate.snippet}"
    with Terminal(repo, counting(1, first=first)) as terminal:
        seen = terminal.until("at [red]work[/red]")
        assert "╭" in seen and COLOUR.search(seen) and "\x1b]" not in seen
        os.write(terminal.ours, b"\x03")
        seen = terminal.until("throw it away")
        assert terminal.process.wait() == 130
        assert seen.rindex("\x1b[?25h") > seen.rindex("\x1b[?25l")
        assert termios.tcgetattr(terminal.ours)[3] & termios.ECHO


@pytest.mark.parametrize(
    ("env", "is_live"), [({"NO_COLOR": "1"}, True), ({"CI": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour_and_the_panel_can_be_turned_off(repo, env, is_live):
    with Terminal(repo, counting(1, "--accept"), **env) as terminal:
        seen = terminal.until("Spent:")
    assert not COLOUR.search(seen)
    assert ("╭" in seen, "\x1b" in seen) == (is_live, is_live)


def test_a_closed_terminal_interrupts_a_run_but_not_a_detached_one(repo, tmp_path):
    gate = Turnstile(tmp_path)
    with Terminal(repo, counting(1, first=gate.snippet)) as terminal:
        terminal.until("Iteration 1 of")
    assert terminal.process.returncode == 129
    with Terminal(repo, ["resume", "--detach"]) as terminal:
        terminal.until("tilldone stop")
    gate.let()
    assert repo.tilldone("watch").returncode == 0


def drawn(state, width):
    console = Console(file=io.StringIO(), width=width, height=24)
    console.print(Dashboard(state))
    text = console.file.getvalue()
    assert all(cell_len(line) == width for line in text.splitlines())
    assert len(text.splitlines()) < 24
    return text


def working(task):
    settings = Settings(verify="x", budget=500_000, max_cost=5, max_time=3600)
    now = time.time()
    return fold([
        ev.RunStarted(format=1, id="RALPH-001", task=task, settings=settings, place=PLACE, at=now),
        ev.Baselined(VerifyResult(exit_code=1, tests=Tally(14, 6)), at=now),
        ev.StepStarted("work", at=now),
        ev.Progress(Usage(input=122_400, cost=1.5), Context(68_000, 200_000), "edit a.py", at=now),
    ])  # fmt: skip


@pytest.mark.parametrize("width", [40, 60, 80, 110])
def test_a_task_shows_each_figure_against_its_limit(width):
    state = working(Task(goal="[bold]日本語[/] " * 40))
    figures = ("1 of 10", "14 of 20", "34% of 200k", "122.4k of 500k", "$1.50 of $5.00", "of 1h")
    text = drawn(state, width)
    assert all(each in text for each in (*figures, "edit a.py", "[bold]日本語"))
    state.apply(ev.Waiting(time.time() + 7230, "Limit hit", at=state.now))
    state.apply(ev.StepStarted("wait", at=state.now))
    assert "2h to wait  Limit hit" in drawn(state, width)


@pytest.mark.parametrize("width", [40, 60, 80, 110])
def test_a_long_plan_fits_and_shows_its_running_tasks(width):
    tasks = tuple(Task(id=f"T{n}", goal="g", title="A long title " * 9) for n in range(200))
    start = ev.PlanStarted(format=1, id="R", tasks=tasks, settings=Settings(), place=PLACE)
    plan = PlanState(start)
    plan.apply(ev.TaskStarted("T150", at=time.time()))
    plan.states["T150"] = working(tasks[150])
    text = drawn(plan, width)
    assert re.search("T150 .* 1/10 +14/20", text) and re.search(r"and \d+ waiting", text)
