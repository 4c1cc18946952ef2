"""`tilldone help`."""

import click

from tilldone.cli.console import Console
from tilldone.errors import BadInput

GUIDES = ("prompt-best-practices", "when-to-ralph")


@click.command("help")
@click.argument("topic", metavar="[TOPIC]", nargs=-1)
@click.pass_context
def help_(context: click.Context, topic: tuple[str, ...]) -> None:
    """Explain the loop, or show a guide or a command's help."""
    name = " ".join(topic).lower().removesuffix(".md")
    if not topic:
        text = _guide("overview")
    elif name in GUIDES:
        text = _guide(name)
    else:
        text = _command_help(context.find_root(), topic)
    Console().say(text)


def _guide(name: str) -> str:
    from importlib.resources import files

    guide = files("tilldone") / "guides" / f"{name}.md"
    return guide.read_text(encoding="utf-8").rstrip()


def _command_help(root: click.Context, words: tuple[str, ...]) -> str:
    """Return the --help of the command that the words name, such as `hooks install`."""
    context = root
    for word in words:
        command = None
        if isinstance(context.command, click.Group):
            command = context.command.get_command(context, word)
        if command is None:
            raise BadInput(
                f"There is no help on {' '.join(words)!r}. Name {', '.join(GUIDES)}, "
                "or a command that `tilldone --help` lists."
            )
        context = click.Context(command, parent=context, info_name=word)
    return context.get_help()
