"""`tilldone hooks`."""

import click

from tilldone.cli.console import Console

_editor = click.argument("editor", type=click.Choice(["claude", "cursor"], case_sensitive=False))


@click.group(no_args_is_help=False)
def hooks() -> None:
    """Run the loop in a Claude Code or Cursor chat."""


@hooks.command()
@_editor
def install(editor: str) -> None:
    """Add the hooks to this repository's settings for the editor."""
    from pathlib import Path

    from tilldone.editor import wiring
    from tilldone.system.repository import Repository

    repo = Repository.around(Path.cwd())
    console = Console()
    file = repo.root / wiring.FILES[editor]
    if wiring.install(repo, editor):
        console.say(f"Added the hooks to {file}.")
    else:
        console.say(f"The hooks are already in {file}.")
    console.say('In a new chat there, say "Start a Ralph loop on this task".')


@hooks.command()
@_editor
def uninstall(editor: str) -> None:
    """Take the hooks out again, and end the editor's loop if it has one."""
    from pathlib import Path

    from tilldone.editor import binding, wiring
    from tilldone.system.repository import Repository

    repo = Repository.around(Path.cwd())
    console = Console()
    file = repo.root / wiring.FILES[editor]
    if wiring.uninstall(repo, editor):
        console.say(f"Removed the hooks from {file}.")
    else:
        console.say(f"No hooks of ours are in {file}.")
    bound = binding.binding_in(str(repo.root))
    if bound and bound.editor == editor:
        from tilldone.editor.chat_runs import stop

        if stop(str(repo.root), bound):
            console.say(f"Stopped {bound.run}. Go on with `tilldone resume {bound.run}`.")
