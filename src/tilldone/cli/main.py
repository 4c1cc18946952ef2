"""The `tilldone` command."""

import importlib
import os
import sys
from typing import NamedTuple

import click

from tilldone.cli.console import Console
from tilldone.cli.faults import explain
from tilldone.cli.headings import Row, write_groups
from tilldone.cli.signals import stop_on_signals
from tilldone.cli.streams import harmless, put
from tilldone.errors import AgentMissing


class Entry(NamedTuple):
    """Where a command is, and what `tilldone --help` says of it."""

    module: str  # in this package
    summary: str  # short enough for one line of an 80-column terminal


# The commands under their headings, in the order of --help.
GROUPS = {
    "Start here": {
        "demo": Entry("demo", "See the loop repair a small project. Needs no key."),
        "run": Entry("run", "Work on a goal, a task file or a plan until it is done."),
        "status": Entry("status", "Show how a run stands, and what to do next."),
        "diff": Entry("inspect", "Show what a run has changed."),
        "accept": Entry("accept", "Commit the work to your branch, or open a pull request."),
    },
    "Prepare": {
        "init": Entry("init", "Write a tilldone.toml with the project's test command."),
        "doctor": Entry("doctor", "Check git, the agents and your settings."),
        "plan": Entry("plan", "Have the agent draft a plan from a goal or a PRD."),
        "check": Entry("check", "Show how a task file or a plan is read."),
    },
    "Follow and steer a run": {
        "watch": Entry("watch", "Follow a run in the terminal until it stops."),
        "ui": Entry("ui", "Follow, steer and review runs in a browser."),
        "logs": Entry("inspect", "Show an iteration's prompt, transcript and test output."),
        "steer": Entry("steer", "Give the next workers one more instruction."),
        "sign": Entry("sign", "Add a lesson for the workers of every run."),
        "pause": Entry("steer", "Hold a run after its current iteration."),
        "stop": Entry("steer", "End a run after its current iteration."),
    },
    "After a run": {
        "revise": Entry("revise", "Ask for one more change to finished work."),
        "resume": Entry("run", "Go on with a run that stopped, was paused or was killed."),
        "rewind": Entry("steer", "Take the work back to an earlier iteration."),
        "report": Entry("ui", "Write a run's page as one HTML file, to share."),
        "discard": Entry("accept", "Throw a run's work away."),
        "clean": Entry("clean", "Free the disk space of accepted and discarded runs."),
    },
    "More": {
        "skill": Entry("skill", "Let a chat with your agent start and review runs."),
        "hooks": Entry("hooks", "Run the loop inside a Claude Code or Cursor chat."),
        "worker": Entry("worker", "Lend this machine to a fleet that runs plans."),
        "completion": Entry("completion", "Print the completion script for your shell."),
        "help": Entry("help", "Explain the loop, or show a guide or a command's options."),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}


class _LazyGroup(click.Group):
    """A group that imports a command's module only when that command is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        entry = COMMANDS.get(cmd_name)
        if entry is None:
            return None
        module = importlib.import_module(f"tilldone.cli.{entry.module}")
        commands = {
            item.name: item for item in vars(module).values() if isinstance(item, click.Command)
        }
        command = commands[cmd_name]
        command.short_help = entry.summary  # the shell's completion shows this
        return command

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands before the options, and import none of them to do so."""
        groups: dict[str, list[Row]] = {}
        for heading, entries in GROUPS.items():
            groups[heading] = [(name, entry.summary) for name, entry in entries.items()]
        records = [option.get_help_record(ctx) for option in self.get_params(ctx)]
        groups["Options"] = [record for record in records if record]
        write_groups(formatter, groups)


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="`tilldone COMMAND --help` lists a command's options.",
)
@click.version_option(package_name="tilldone")
def tilldone() -> None:
    """Give a task to a coding agent again and again, until it is proven done.

    \b
    tilldone run "make the tests pass" --verify "pytest -q"
    """


def run_command() -> None:
    """Run the command that `sys.argv` names, and exit with its status.

    This is the one place where an exception becomes a message and an exit status.
    """
    arguments = sys.argv[1:] or ["--help"]
    try:
        _fill_closed_streams()
        stop_on_signals()
        status = tilldone.main(arguments, "tilldone", standalone_mode=False)
    except SystemExit:
        raise
    except BaseException as error:
        status = report(error, "--json" in arguments, arguments[0])
    if not isinstance(status, int):  # a command that returns no status has succeeded
        status = 0
    sys.exit(status)


def report(error: BaseException, as_json: bool, command: str = "") -> int:
    """Say what went wrong, and return the exit status."""
    # An accept may have half moved the work in, and a second accept finishes that.
    retry = "accept" if command == "accept" else "resume"
    message, status = explain(error, retry)
    if command == "accept" and status > 128:
        message += " Run `tilldone accept` again to finish."
    put(sys.stderr, harmless(f"Error: {message}\n"))
    result = {"error": message}
    if isinstance(error, AgentMissing):
        result["stop_reason"] = "agent_error"
    Console(as_json).result(result)
    return status


def _fill_closed_streams() -> None:
    """Open /dev/null for a closed standard stream, or the next file would take its place."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
