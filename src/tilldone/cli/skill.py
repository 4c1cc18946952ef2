"""`tilldone skill`."""

from pathlib import Path

import click

from tilldone.cli.console import Console

_agent = click.argument(
    "agent", type=click.Choice(["claude", "codex", "cursor"], case_sensitive=False)
)
_user = click.option("--user", is_flag=True, help="In your home folder, for all your projects.")


@click.group(no_args_is_help=False)
def skill() -> None:
    """Let a chat start and follow runs, when you say "ralph this"."""


@skill.command()
@_agent
@_user
@click.option("--force", is_flag=True, help="Replace the skill even if you have edited it.")
def install(agent: str, user: bool, force: bool) -> None:
    """Write the skill into this repository, where the agent looks for it."""
    import shutil

    from tilldone.editor import skill as skills

    console = Console()
    file = _file(agent, user)
    if skills.install(file, agent, force=force):
        console.say(f"Wrote the skill to {file}.")
    else:
        console.say(f"The skill in {file} is up to date.")
    if not shutil.which("tilldone"):
        console.say("The skill runs `tilldone`, which is not on your PATH. Put it there first.")
    console.say('In a new chat, describe a task and say "ralph this, +500k".')


@skill.command()
@_agent
@_user
def uninstall(agent: str, user: bool) -> None:
    """Remove the skill, unless you have edited it."""
    from tilldone.editor import skill as skills

    file = _file(agent, user)
    if skills.uninstall(file):
        Console().say(f"Removed {file}.")
    else:
        Console().say(f"There is no skill at {file}.")


def _file(agent: str, user: bool) -> Path:
    from tilldone.editor import skill as skills
    from tilldone.system.repository import Repository

    if user:
        return skills.personal_path(agent)
    return skills.path_in(Repository.around(Path.cwd()).root, agent)
