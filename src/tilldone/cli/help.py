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
    from importlib.resources import files

    asked = " ".join(topic)
    name = asked.lower().removesuffix(".md")
    if name in GUIDES or not topic:
        guide = files("tilldone") / "guides" / f"{name or 'overview'}.md"
        Console().say(guide.read_text(encoding="utf-8").rstrip())
        return
    context = context.find_root()
    for word in topic:
        group = context.command
        command = group.get_command(context, word) if isinstance(group, click.Group) else None
        if command is None:
            raise BadInput(
                f"There is no help on {asked!r}. Name {', '.join(GUIDES)}, "
                "or a command that `tilldone --help` lists."
            )
        context = click.Context(command, context, word)
    Console().say(context.get_help())
