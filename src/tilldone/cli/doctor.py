"""`tilldone doctor`."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from tilldone.cli.console import Console
from tilldone.errors import BadInput, BrokenEnvironment, TilldoneError

_OPTIONAL_CHECKS = ("sandbox",)  # `doctor` notes a problem with these, and still succeeds


@click.command()
def doctor() -> int:
    """Check git, the agents and your settings."""
    console = Console()
    status = 0  # that of the first check that fails
    # A check yields a line for each thing that it finds in order, and raises at a problem.
    checks: dict[str, Callable[[], Iterator[str]]] = {
        "git": _check_git,
        "agents": _check_agents,
        "files": _check_agent_files,
        "settings": _check_settings,
        "sandbox": _check_sandbox,
    }
    for name, check in checks.items():
        try:
            console.say_all(f"ok    {name:<9}{finding}" for finding in check())
        except TilldoneError as problem:
            if name in _OPTIONAL_CHECKS:
                console.say(f"note  {name:<9}{problem}")
                continue
            console.say(f"FAIL  {name:<9}{problem}")
            if status == 0:
                status = problem.exit_status
    return status


def _check_git() -> Iterator[str]:
    from tilldone.system.repository import Repository

    repo = Repository.around(Path.cwd())
    version = repo.require_recent_git()
    yield f"{version}, in {repo.root}"


def _check_agents() -> Iterator[str]:
    import shutil

    from tilldone.agents.registry import adapter_for, installed

    names = installed()
    for name in names:
        paths = (shutil.which(program) for program in adapter_for(name).programs)
        path = next(path for path in paths if path)
        yield f"{name} at {path} (its login is not checked)"
    if names:
        return
    if not _has_agent_command():
        raise BrokenEnvironment(f"None is installed. {adapter_for('claude').install}")
    yield "the agent_cmd of your settings"


def _check_agent_files() -> Iterator[str]:
    """Say which of the project's files each installed agent would get in a run."""
    from tilldone.agents.instruction_files import files_above, local_files, shared_files
    from tilldone.agents.registry import installed
    from tilldone.system.repository import Repository

    try:
        root = Repository.around(Path.cwd()).root
    except TilldoneError:  # the check of git reports this
        return
    for name in installed():
        kinds = {
            "from the project": shared_files(root, [name]),
            "as copies, never committed": local_files(root, [name]),
            "from above": [str(folder / file) for folder, file in files_above(root, [name])],
        }
        if not any(kinds.values()):
            yield f"{name} has no instructions or settings in this project"
        for kind, paths in kinds.items():
            if paths:
                yield f"{name} gets {kind}: {_listed(paths)}"


def _listed(paths: list[str]) -> str:
    """The paths on one line. A folder such as .claude/skills is named once, with a count."""
    groups = Counter(_first_two_parts(path) for path in paths if path.count("/") > 1)
    shown = []
    for path in paths:
        group = _first_two_parts(path)
        if path.startswith(".") and groups[group] > 1:
            shown.append(f"{group}/ ({groups[group]} files)")
        else:
            shown.append(path)
    return ", ".join(dict.fromkeys(shown))


def _first_two_parts(path: str) -> str:
    return "/".join(path.split("/")[:2])


def _check_settings() -> Iterator[str]:
    from tilldone.engine.preflight import require_installed, require_sound
    from tilldone.rules.settings import Settings

    settings = Settings(**_saved_settings())
    require_sound(settings)
    if settings.agent:
        require_installed(settings)
    if settings.verify:
        yield f"verify is `{settings.verify}`"
    else:
        yield "no verify command is set; `tilldone init` sets one"


def _check_sandbox() -> Iterator[str]:
    from tilldone.system import sandbox

    sandbox.require()
    yield "--sandbox works here"


def _has_agent_command() -> bool:
    try:
        return bool(_saved_settings().get("agent_cmd"))
    except BadInput:  # the check of the settings reports this
        return False


def _saved_settings() -> dict[str, Any]:
    """Read the tilldone.toml that applies in this folder. With no such file there are none."""
    from tilldone.formats.settings import find_file, read_file
    from tilldone.system.repository import Repository

    try:
        root = Repository.around(Path.cwd()).root
    except TilldoneError:  # the check of git reports this
        root = Path.cwd()
    file = find_file(Path.cwd(), root)
    if file is None:
        return {}
    return read_file(file)
