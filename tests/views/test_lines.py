"""Lines carry their own hints, so that no terminal has to read their words."""

import os
import pty
import termios

from tests.support.simulation import Attempt, Simulation
from tilldone.cli.console import Console
from tilldone.rules import events as ev
from tilldone.rules.evidence import VerifyResult
from tilldone.views.lines import labelled, row, verbatim
from tilldone.views.run_view import narration


def test_a_result_is_highlighted_but_not_a_workers_words_that_look_like_one():
    state = Simulation().play(Attempt()).state
    [result] = narration(state, ev.Verified(VerifyResult(exit_code=0)))
    [said] = narration(state, ev.Worked(end="finished", summary="verify passes"))
    assert labelled("a", result).highlights == {"[a]": "label", "verify passes": "good"}
    assert labelled("a", said).highlights == {"[a]": "label"}


def test_a_terminal_wraps_a_row_in_its_column_and_leaves_a_command_whole(monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 30))
    command = "tilldone resume RALPH-001 --max-iter 4"
    with open(ours, "rb", 0) as terminal, open(theirs, "w") as stream:
        console = Console()
        console.stream = stream
        console.say(row("Task", "make all of the tests pass"), verbatim(command), "End.")
        seen = b""
        while b"End." not in seen:
            seen += os.read(terminal.fileno(), 4096)
    lines = seen.decode().splitlines()
    assert lines[:3] == ["  Task     make all of the", "           tests pass", command]
