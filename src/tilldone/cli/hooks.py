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
    did = "Added the hooks to" if wiring.install(repo, editor) else "The hooks are already in"
    Console().say(
        f"{did} {repo.root / wiring.FILES[editor]}.",
        'In a new chat there, say "Start a Ralph loop on this task".',
    )


@hooks.command()
@_editor
def uninstall(editor: str) -> None:
    """Take the hooks out again, and end the editor's loop if it has one."""
    from pathlib import Path

    from tilldone.editor import binding, wiring
    from tilldone.system.repository import Repository

    repo, console = Repository.around(Path.cwd()), Console()
    did = "Removed the hooks from" if wiring.uninstall(repo, editor) else "No hooks of ours are in"
    console.say(f"{did} {repo.root / wiring.FILES[editor]}.")
    if (bound := binding.binding_in(str(repo.root))) and bound.editor == editor:
        from tilldone.editor.chat import stop

        if stop(str(repo.root), bound):
            console.say(f"Stopped {bound.run}. Go on with `tilldone resume {bound.run}`.")
