"""`tilldone completion`."""

import os

import click
from click.shell_completion import get_completion_class

from tilldone.cli.console import Console
from tilldone.errors import BadInput


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]), required=False)
@click.pass_context
def completion(context: click.Context, shell: str | None) -> None:
    """Print the script that completes commands, flags and runs' names.

    \b
    In ~/.bashrc or ~/.zshrc:  eval "$(tilldone completion)"
    In fish's config.fish:     tilldone completion fish | source
    """
    if shell is None:
        shell = os.path.basename(os.environ.get("SHELL", ""))
    completer_class = get_completion_class(shell)
    if completer_class is None:
        raise BadInput("Name your shell: `tilldone completion bash`, zsh or fish.")
    completer = completer_class(context.find_root().command, {}, "tilldone", "_TILLDONE_COMPLETE")
    Console(wraps=False).say(completer.source())
