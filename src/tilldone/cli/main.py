"""The `tilldone` command."""

import importlib
import sys

import click

from tilldone.cli import console

# Each command, and its module in this package. The order is that of --help.
COMMANDS = {
    "run": "run",
    "resume": "run",
    "status": "status",
    "watch": "watch",
    "logs": "inspect",
    "diff": "inspect",
    "steer": "steer",
    "pause": "steer",
    "stop": "steer",
    "rewind": "steer",
    "ui": "ui",
    "report": "ui",
    "accept": "accept",
    "discard": "accept",
    "clean": "clean",
    "check": "check",
    "plan": "plan",
    "sign": "sign",
    "hooks": "hooks",
    "worker": "worker",
    "demo": "demo",
    "init": "setup",
    "doctor": "setup",
    "completion": "completion",
    "help": "help",
}


class _LazyGroup(click.Group):
    """A group that imports a command's module only when that command is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"tilldone.cli.{COMMANDS[cmd_name]}")
        commands = {
            item.name: item for item in vars(module).values() if isinstance(item, click.Command)
        }
        return commands[cmd_name]


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tilldone")
def tilldone() -> None:
    """Give a task to a coding agent again and again, until the work is proven done.

    \b
    tilldone run "make the tests pass" --verify "pytest -q"
    """


def run_command() -> None:
    """Run the command that `sys.argv` names, and exit with its status.

    This is the one place where an exception becomes a message and an exit status.
    """
    arguments = sys.argv[1:] or ["--help"]
    try:
        console.fill_closed_streams()
        console.stop_on_signals()
        status = tilldone.main(arguments, "tilldone", standalone_mode=False)
    except SystemExit:
        raise
    except BaseException as error:
        status = console.report(error, "--json" in arguments, arguments[0])
    if not isinstance(status, int):  # a command that returns no status has succeeded
        status = 0
    sys.exit(status)
