"""The flags that stand for settings. Their values are checked with those of tilldone.toml."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from tilldone.errors import BadInput, TilldoneError

F = TypeVar("F", bound=Callable[..., Any])

# The flag, what it takes (None for a switch; "..." at the end if it repeats), and its help.
Row = tuple[str, str | None, str]
CHANGEABLE: tuple[Row, ...] = (
    ("--verify", "CMD", "The command that tells whether the work is done."),
    ("--agent", "NAME", "claude, codex, cursor, gemini, opencode or acp. Default: one installed."),
    ("--agent-cmd", "CMD", "Any program as the agent: prompt on stdin, final message on stdout."),
    ("--agent-arg", "ARG...", "Pass an argument on to the agent."),
    ("--model", "MODEL", "The agent's model."),
    ("--max-iter", "N", "The most iterations. Default: 10, or 20 with --fierce."),
    ("--budget", "TOKENS", "The most tokens, such as +500k."),
    ("--max-cost", "USD", "The most money."),
    ("--max-time", "TIME", "The most time in all, such as 8h."),
    ("--timeout", "TIME", "The most time for one agent process. Default: 30m."),
    ("--verify-timeout", "TIME", "The most time for one run of verify. Default: 10m."),
    ("--max-wait", "TIME", "The longest wait for a rate limit or an outage. Default: 6h."),
    ("--fierce/--no-fierce", None, "Have a verifier review each iteration, and a gate the end."),
    ("--no-gate", None, "Complete without the gate, and record what only the worker vouched for."),
    ("--judge", "NAME", "The judges' agent. Default: the worker's."),
    ("--judge-model", "MODEL", "The judges' model."),
    ("--escalate", "MODEL", "Move to this model once the same failure keeps coming back."),
    ("--fallback", "AGENT", "Switch to this agent instead of waiting out a usage limit."),
    ("--rotate-at", "LEVEL", "Start a fresh worker at this much context. Default: 80%."),
    ("--on-mismatch", "stop|continue", "When a report says verify passed and it fails."),
    ("--jobs", "N", "How many of a plan's tasks run at once. Default: 1."),
    (
        "--recheck-time",
        "TIME",
        "Batch earlier tasks' checks once they take this long. Default: 2m.",
    ),
    ("--protect", "GLOB...", "Treat more files as your checks."),
    ("--allow", "GLOB...", "Let the work change these checks."),
    ("--notify", "URL...", "An Apprise URL to tell when the run ends, blocks or waits on a limit."),
)
FIXED: tuple[Row, ...] = (
    ("--holdout", "CMD", "Checks that no worker is shown."),
    ("--promise", "TEXT", "What the worker says when it is done. Default: COMPLETE."),
    ("--setup", "CMD", "Run in each fresh checkout, before verify."),
    ("--copy", "GLOB...", "Ignored files to copy in, such as .env. They are never committed."),
    ("--sandbox", None, "Let agents and verify write only the worktree and temp."),
    ("--in-place", None, "Work in your checkout itself, not in a worktree."),
    ("--runs-dir", "DIR", "Where records go. Default: .ralph/runs."),
    ("--worker-persona", "FILE", "Who the worker is."),
    ("--judge-persona", "FILE", "Who the judges are."),
    ("--learnings", "FILE", "Earlier learnings, for the worker."),
    ("--progress-doc", "FILE", "A progress document, for the worker and the judges."),
    ("--prompts", "DIR", "Your own versions of the prompt templates."),
)


def _run_names(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    from pathlib import Path

    from tilldone.journal.store import Store
    from tilldone.system.repository import Repository

    try:
        names = [run.id for run in Store(Repository.around(Path.cwd())).runs()]
    except (TilldoneError, OSError):
        return []
    return [name for name in names if name.startswith(typed.upper())]


def file_names(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


as_json = click.option("--json", "as_json", is_flag=True, help="Print only the record on stdout.")
which_run = click.argument("name", metavar="[RUN]", required=False, shell_complete=_run_names)


def iteration_and_run(usage: str) -> Callable[[F], F]:
    return click.argument("words", metavar=usage, nargs=-1, shell_complete=_run_names)


def number_and_name(words: tuple[str, ...]) -> tuple[int | None, str | None]:
    """In either order. A bare number is the iteration."""
    number = next((word for word in words if word.isdecimal() and len(word) < 10), None)
    names = list(words)
    if number is not None:
        names.remove(number)
    if len(names) > 1:
        raise BadInput("Give an iteration's number and at most one run, such as: 2 RALPH-001")
    return None if number is None else int(number), names[0] if names else None


def settings(*rows: Row) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for flag, takes, text in reversed(rows):
            command = click.option(
                flag,
                metavar=takes and takes.removesuffix("..."),
                is_flag=takes is None or None,
                multiple=bool(takes and takes.endswith("...")),
                default=None,
                help=text,
            )(command)
        return command

    return decorate


def rows(*flags: str) -> list[Row]:
    return [row for row in (*CHANGEABLE, *FIXED) if row[0] in flags]


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, ())}
