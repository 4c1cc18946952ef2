"""`tilldone sign`."""

import click

from tilldone.cli.console import Console
from tilldone.errors import BadInput


@click.command()
@click.argument("instruction", required=False)
@click.option("--name", metavar="NAME", help="A short title. Default: the instruction's start.")
@click.option("--trigger", metavar="WHEN", default="", help="When the sign applies.")
def sign(instruction: str | None, name: str | None, trigger: str) -> None:
    """Add a lesson that every worker reads, or list those there are.

    Signs are kept in .ralph/guardrails.md. A running loop reads them at its next iteration.
    """
    from pathlib import Path

    from tilldone.formats import guardrails
    from tilldone.rules.task import Sign
    from tilldone.rules.text import one_line
    from tilldone.system.repository import Repository

    console, path = Console(), Repository.around(Path.cwd()).root / ".ralph/guardrails.md"
    if instruction is None and not (name or trigger):
        signs = guardrails.parse_signs(guardrails.read_people_text(path))
        for each in signs:
            parts = {"When": each.trigger, "Do": each.instruction}
            console.say(each.name, *(f"  {label}: {text}" for label, text in parts.items() if text))
        if not signs:
            console.say('There are no signs yet. Add one with `tilldone sign "instruction"`.')
        return
    instruction, name = instruction or "", one_line(name or "", guardrails.MAX_FIELD)
    if max(len(instruction), len(trigger)) > guardrails.MAX_FIELD:
        raise BadInput(
            f"A sign holds at most {guardrails.MAX_FIELD:,} characters. "
            f"Shorten it, or write it into {path} yourself."
        )
    new = Sign(name or one_line(instruction, 60), trigger, instruction)
    if not any(each.instruction for each in guardrails.parse_signs(guardrails.render_sign(new))):
        raise BadInput('Say what a worker should do: tilldone sign "Run the linter first".')
    added = guardrails.append_signs(path, [new])
    console.say(f"Added the sign to {path}." if added else f"{path} has that sign already.")
