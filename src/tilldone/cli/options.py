"""The flags that stand for settings. Their values are checked with those of tilldone.toml."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import click
from click.shell_completion import CompletionItem

from tilldone.cli.headings import Row, write_groups
from tilldone.errors import BadInput, TilldoneError

F = TypeVar("F", bound=Callable[..., Any])


class Flag(NamedTuple):
    """The command-line flag of one setting."""

    name: str
    metavar: str | None  # what --help calls its value; None for a switch, which takes none
    help: str
    repeats: bool = False


# The settings that `tilldone resume` may change.
CHANGEABLE = (
    Flag("--verify", "CMD", "The command that tells whether the work is done."),
    Flag(
        "--agent",
        "NAME",
        "claude, codex, cursor, gemini, opencode, copilot, qwen or acp. Default: one installed.",
    ),
    Flag(
        "--agent-cmd", "CMD", "Any program as the agent: prompt on stdin, final message on stdout."
    ),
    Flag("--agent-arg", "ARG", "Pass an argument on to the agent.", repeats=True),
    Flag("--model", "MODEL", "The agent's model."),
    Flag("--max-iter", "N", "The most iterations. Default: 10, or more for a list or a metric."),
    Flag("--target", "N", "Complete once the number is this good."),
    Flag("--patience", "N", "Stop after this many experiments in a row with no gain. Default: 20."),
    Flag("--budget", "TOKENS", "The most tokens, such as +500k."),
    Flag("--max-cost", "USD", "The most money."),
    Flag("--max-time", "TIME", "The most time in all, such as 8h."),
    Flag("--timeout", "TIME", "The most time for one agent process. Default: 30m."),
    Flag("--verify-timeout", "TIME", "The most time for one run of verify. Default: 10m."),
    Flag("--idle-timeout", "TIME", "End an agent that is silent for this long. Default: 15m."),
    Flag("--max-wait", "TIME", "The longest wait for a rate limit or an outage. Default: 6h."),
    Flag(
        "--fierce/--no-fierce", None, "Have a verifier review each iteration, and a gate the end."
    ),
    Flag(
        "--no-gate", None, "Complete without the gate, and record what only the worker vouched for."
    ),
    Flag("--judge", "NAME", "The judges' agent. Default: the worker's."),
    Flag("--judge-model", "MODEL", "The judges' model."),
    Flag("--escalate", "MODEL", "Move to this model once the same failure keeps coming back."),
    Flag("--fallback", "AGENT", "Switch to this agent instead of waiting out a limit or outage."),
    Flag("--rotate-at", "LEVEL", "Start a fresh worker at this much context. Default: 80%."),
    Flag("--on-mismatch", "stop|continue", "When a report says verify passed and it fails."),
    Flag("--jobs", "N", "How many of a plan's tasks run at once. Default: 1."),
    Flag(
        "--recheck-time",
        "TIME",
        "Batch earlier tasks' checks once they take this long. Default: 2m.",
    ),
    Flag("--protect", "GLOB", "Treat more files as your checks.", repeats=True),
    Flag("--allow", "GLOB", "Let the work change these checks.", repeats=True),
    Flag(
        "--notify",
        "URL",
        "An Apprise URL to tell when the run ends, blocks or waits on a limit.",
        repeats=True,
    ),
)
# The settings that stay as they were when the run started.
FIXED = (
    Flag("--minimize", "CMD", "Make the number that this command prints lower."),
    Flag("--maximize", "CMD", "Make the number that this command prints higher."),
    Flag("--holdout", "CMD", "Checks that no worker is shown."),
    Flag("--promise", "TEXT", "What the worker says when it is done. Default: COMPLETE."),
    Flag(
        "--until",
        "FILE",
        "Give the prompt as it is until nothing in this checklist or prd.json is open. "
        "Default: the one that a plain prompt names; none turns that off.",
    ),
    Flag("--setup", "CMD", "Run in each fresh checkout, before verify."),
    Flag(
        "--copy",
        "GLOB",
        "Ignored files to copy in, such as .env. They are never committed.",
        repeats=True,
    ),
    Flag("--sandbox", None, "Let agents and verify write only the worktree and temp."),
    Flag("--in-place", None, "Work in your checkout itself, not in a worktree."),
    Flag("--runs-dir", "DIR", "Where records go. Default: .ralph/runs."),
    Flag("--worker-persona", "FILE", "Who the worker is."),
    Flag("--judge-persona", "FILE", "Who the judges are."),
    Flag("--learnings", "FILE", "Earlier learnings, for the worker."),
    Flag("--progress-doc", "FILE", "A progress document, for the worker and the judges."),
    Flag("--prompts", "DIR", "Your own versions of the prompt templates."),
)

# How --help groups the flags of `run` and `resume`. A flag that is not named here goes under OTHER.
HEADINGS = {
    "To start with": "--verify --agent --max-iter --max-time --accept",
    "More limits": "--budget --max-cost --timeout --verify-timeout --idle-timeout --max-wait",
    "The agent": "--model --agent-arg --agent-cmd --fallback --escalate --rotate-at",
    "What counts as done": "--protect --allow --holdout --until --promise --on-mismatch",
    "The judges": "--fierce --no-gate --judge --judge-model",
    "Making a number better": "--minimize --maximize --target --patience",
    "Plans": "--jobs --task --all --recheck-time",
    "Where the work happens": "--setup --copy --sandbox --in-place --runs-dir",
    "Your own prompt text": "--worker-persona --judge-persona --learnings --progress-doc --prompts",
    "A fleet": "--temporal --remote --namespace --task-queue",
}
OTHER = "Running and output"


class GroupedCommand(click.Command):
    """A command whose --help lists its flags under `HEADINGS`."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[str, Row] = {}
        for parameter in self.get_params(ctx):
            row = parameter.get_help_record(ctx)
            if row and isinstance(parameter, click.Option):
                rows[parameter.opts[0]] = row
        groups = {}
        for heading, flags in HEADINGS.items():
            own = [rows.pop(flag) for flag in flags.split() if flag in rows]
            if own:
                groups[heading] = own
        groups[OTHER] = list(rows.values())
        write_groups(formatter, groups)


def _run_names(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    """Complete a run's name in the shell. Outside a repository there is nothing to offer."""
    from pathlib import Path

    from tilldone.journal.store import Store
    from tilldone.system.repository import Repository

    try:
        names = [run.id for run in Store(Repository.around(Path.cwd())).runs()]
    except (TilldoneError, OSError):
        return []
    return [name for name in names if name.startswith(typed.upper())]


def file_names(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
    """Ask the shell to complete a file's name."""
    return [CompletionItem(typed, type="file")]


as_json = click.option("--json", "as_json", is_flag=True, help="Print only the record on stdout.")
which_run = click.argument("name", metavar="[RUN]", required=False, shell_complete=_run_names)


def iteration_and_run(usage: str) -> Callable[[F], F]:
    """Add the argument `words`, which `number_and_name` reads."""
    return click.argument("words", metavar=usage, nargs=-1, shell_complete=_run_names)


class NumberAndName(NamedTuple):
    """An iteration's number and a run's name. Each is None if the user left it out."""

    number: int | None
    name: str | None


def number_and_name(words: tuple[str, ...]) -> NumberAndName:
    """Read an iteration's number and a run's name, in either order.

    The first word that is a bare number is the iteration.
    """
    number = None
    name = None
    for word in words:
        if number is None and word.isdecimal() and len(word) < 10:
            number = int(word)
        elif name is None:
            name = word
        else:
            raise BadInput("Give an iteration's number and at most one run, such as: 2 RALPH-001")
    return NumberAndName(number, name)


def settings(*flags: Flag) -> Callable[[F], F]:
    """Add these flags to a command, in this order."""

    def decorate(command: F) -> F:
        for flag in reversed(flags):  # decorators apply from the bottom up
            command = _option_for(flag)(command)
        return command

    return decorate


def _option_for(flag: Flag) -> Callable[[F], F]:
    # No flag has a default of its own, because that would override the task file and tilldone.toml.
    if flag.metavar is None:
        return click.option(flag.name, is_flag=True, default=None, help=flag.help)
    return click.option(
        flag.name, metavar=flag.metavar, multiple=flag.repeats, default=None, help=flag.help
    )


def named(*names: str) -> list[Flag]:
    """Return the flags with these names."""
    return [flag for flag in (*CHANGEABLE, *FIXED) if flag.name in names]


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the values of the flags that the user gave, and drop the rest."""
    return {name: value for name, value in values.items() if value not in (None, ())}
