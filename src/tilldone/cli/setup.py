"""`tilldone init` and `tilldone doctor`."""

from collections.abc import Callable, Iterator
from typing import Any

import click

from tilldone.cli.console import Console
from tilldone.errors import BadInput, BrokenEnvironment, TilldoneError

_STARTER = """\
# Settings for tilldone. A key is a flag of `tilldone run` without its leading dashes.
# Flags win over a task file, which wins over this file.

{verify}

# agent = "claude"
# max_iter = 10
# budget = "+500k"
# max_cost = 5
# max_time = "8h"
# setup = "npm ci"   # run in each fresh checkout
# copy = [".env"]    # ignored files that the work needs; never committed
"""


@click.command()
def init() -> None:
    """Write a starting tilldone.toml, with the project's test command."""
    import json
    from pathlib import Path

    from tilldone.formats.settings import FILE_NAME
    from tilldone.project.toolchain import suggest_verify
    from tilldone.system.repository import Repository

    Repository.around(Path.cwd())
    verify = suggest_verify(Path.cwd())
    line = f"verify = {json.dumps(verify)}" if verify else '# verify = "make test"'
    try:
        with open(FILE_NAME, "x", encoding="utf-8") as file:
            file.write(_STARTER.format(verify=line))
    except FileExistsError:
        raise BadInput(f"{FILE_NAME} exists already. Edit it, or remove it first.") from None
    found = f"with {line}" if verify else "but found no test command: set `verify` in it"
    Console().say(f"Wrote {FILE_NAME}, {found}.", 'Next: tilldone run "make the tests pass"')


@click.command()
def doctor() -> int:
    """Check git, the agents and your settings."""
    console, status = Console(), 0
    checks: dict[str, Callable[[], Iterator[str]]] = {
        "git": _git,
        "agents": _agents,
        "settings": _settings,
        "sandbox": _sandbox,
    }
    for name, check in checks.items():
        try:
            console.say_all(f"ok    {name:<9}{finding}" for finding in check())
        except TilldoneError as problem:
            optional = name == "sandbox"
            console.say(f"{'note' if optional else 'FAIL'}  {name:<9}{problem}")
            status = status if optional else status or problem.exit_status
    return status


def _git() -> Iterator[str]:
    from pathlib import Path

    from tilldone.system.repository import Repository

    repo = Repository.around(Path.cwd())
    yield f"{repo.require_recent_git()}, in {repo.root}"


def _agents() -> Iterator[str]:
    import shutil

    from tilldone.agents.registry import adapter_for, installed

    for name in installed():
        path = next(filter(None, map(shutil.which, adapter_for(name).programs)))
        yield f"{name} at {path} (its login is not checked)"
    if not installed():
        if not _saved().get("agent_cmd"):
            raise BrokenEnvironment(f"None is installed. {adapter_for('claude').install}")
        yield "the agent_cmd of your settings"


def _settings() -> Iterator[str]:
    from tilldone.engine.request import require_installed, require_sound
    from tilldone.rules.settings import Settings

    settings = Settings(**_saved(strict=True))
    require_sound(settings)
    if settings.agent:
        require_installed(settings)
    verify = settings.verify
    yield (
        f"verify is `{verify}`" if verify else "no verify command is set; `tilldone init` sets one"
    )


def _sandbox() -> Iterator[str]:
    from tilldone.system import sandbox

    sandbox.require()
    yield "--sandbox works here"


def _saved(*, strict: bool = False) -> dict[str, Any]:
    from pathlib import Path

    from tilldone.formats.settings import find_file, read_file
    from tilldone.system.repository import Repository

    try:
        root = Repository.around(Path.cwd()).root
    except TilldoneError:  # the check of git says so
        root = Path.cwd()
    try:
        return read_file(found) if (found := find_file(Path.cwd(), root)) else {}
    except BadInput:
        if strict:
            raise
        return {}
