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


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"tilldone.cli.{COMMANDS[cmd_name]}")
        found = (item for item in vars(module).values() if isinstance(item, click.Command))
        return next(command for command in found if command.name == cmd_name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tilldone")
def tilldone() -> None:
    """Give a task to a coding agent again and again, until the work is proven done.

    \b
    tilldone run "make the tests pass" --verify "pytest -q"
    """


def run_command() -> None:
    arguments = sys.argv[1:] or ["--help"]
    try:
        console.fill_closed_streams()
        console.stop_on_signals()
        status = tilldone.main(arguments, "tilldone", standalone_mode=False)
    except SystemExit:
        raise
    except BaseException as error:
        status = console.report(error, "--json" in arguments, arguments[0])
    sys.exit(status if isinstance(status, int) else 0)
