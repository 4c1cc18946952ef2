"""`tilldone logs` and `tilldone diff`."""

import click

from tilldone.cli import options
from tilldone.cli.console import Console
from tilldone.cli.status import store_here
from tilldone.cli.streams import put

_PARTS = ("prompt", "transcript", "verify")
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@options.iteration_and_run("[N] [RUN]")
@click.option("--prompt", is_flag=True, help="Only what the agents were told.")
@click.option("--transcript", is_flag=True, help="Only what the agents did.")
@click.option("--verify", is_flag=True, help="Only the output of setup, verify and the proof.")
def logs(words: tuple[str, ...], **wanted: bool) -> None:
    """Show the prompt, transcript and verify output of iteration N, or of the latest.

    0 is setup and the baseline. For a plan it shows each task's; RALPH-007.3 names one task.
    """
    import itertools

    from tilldone.journal import follow
    from tilldone.views.logs import log_lines

    number, name = options.number_and_name(words)
    parts = [part for part in _PARTS if wanted[part] or not any(wanted.values())]
    console = Console(wraps=False)
    lines = log_lines(follow.find(store_here(), name), number, parts)
    while some := list(itertools.islice(lines, 200)):
        console.say_all(some)


@click.command()
@options.iteration_and_run("[N] [RUN]")
@click.option("--stat", is_flag=True, help="Only the files, and how much each changed.")
def diff(words: tuple[str, ...], stat: bool) -> None:
    """Show the work so far, or what iteration N changed."""
    import os
    import sys

    from tilldone.journal import follow
    from tilldone.journal.masking import recall_secrets
    from tilldone.rules.text import printable
    from tilldone.system.secrets import mask
    from tilldone.views.run_view import current_view

    number, name = options.number_and_name(words)
    store = store_here()
    console = Console(wraps=False)
    run = follow.find(store, name)
    if stat:
        style = ["--stat"]
    elif console.at_terminal:
        style = ["--patch"]
    else:
        style = ["--patch", "--binary"]
    before, after, note = current_view(run).comparison(store.repo, run, number)
    recall_secrets(store.repo.git)
    text = mask(store.repo.git("diff-tree", "-r", "--find-renames", *style, before, after))
    if note:
        put(sys.stderr, f"{note}\n")
    if not text:
        put(sys.stderr, "Nothing has changed.\n")
    elif not console.at_terminal:  # exact, so that `git apply` takes it
        put(sys.stdout, os.fsencode(text + "\n"))
    elif os.environ.get("NO_COLOR"):
        console.say(text)
    else:
        put(sys.stdout, _coloured(printable(text)))


def _coloured(patch: str) -> str:
    lines = []
    for line in patch.split("\n"):
        colour = _COLOURS.get(line[:1])
        lines.append(click.style(line, colour) + "\n")
    return "".join(lines)
