"""`tilldone sign`."""

from pathlib import Path

import click

from tilldone.cli.console import Console
from tilldone.errors import BadInput

_DEFAULT_NAME_LENGTH = 60


@click.command()
@click.argument("instruction", required=False)
@click.option("--name", metavar="NAME", help="A short title. Default: the instruction's start.")
@click.option("--trigger", metavar="WHEN", default="", help="When the sign applies.")
def sign(instruction: str | None, name: str | None, trigger: str) -> None:
    """Add a lesson that every worker reads, or list those there are.

    Signs are kept in .ralph/guardrails.md. A running loop reads them at its next iteration.
    """
    from tilldone.formats.guardrails import GUARDRAILS
    from tilldone.system.repository import Repository

    path = Repository.around(Path.cwd()).root / GUARDRAILS
    if instruction is None and not name and not trigger:
        _list_signs(path)
    else:
        _add_sign(path, name or "", trigger, instruction or "")


def _list_signs(path: Path) -> None:
    from tilldone.formats import guardrails

    console = Console()
    signs = guardrails.parse_signs(guardrails.read_people_text(path))
    if not signs:
        console.say('There are no signs yet. Add one with `tilldone sign "instruction"`.')
    for each in signs:
        console.say(each.name)
        if each.trigger:
            console.say(f"  When: {each.trigger}")
        if each.instruction:
            console.say(f"  Do: {each.instruction}")


def _add_sign(path: Path, name: str, trigger: str, instruction: str) -> None:
    from tilldone.formats import guardrails
    from tilldone.rules.task import Sign
    from tilldone.rules.text import one_line

    if max(len(instruction), len(trigger)) > guardrails.MAX_FIELD:
        raise BadInput(
            f"A sign holds at most {guardrails.MAX_FIELD:,} characters. "
            f"Shorten it, or write it into {path} yourself."
        )
    name = one_line(name, guardrails.MAX_FIELD)
    if not name:
        name = one_line(instruction, _DEFAULT_NAME_LENGTH)
    new = Sign(name, trigger, instruction)
    # What counts is whether a worker would find an instruction once the file is read again.
    read_back = guardrails.parse_signs(guardrails.render_sign(new))
    if not any(each.instruction for each in read_back):
        raise BadInput('Say what a worker should do: tilldone sign "Run the linter first".')
    if guardrails.append_signs(path, [new]):
        Console().say(f"Added the sign to {path}.")
    else:
        Console().say(f"{path} has that sign already.")
