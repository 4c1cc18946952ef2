"""`tilldone demo`."""

from pathlib import Path
from typing import Any

import click

from tilldone.cli import options
from tilldone.cli.console import Console

_PROJECT_FILES = Path(__file__).parents[1] / "demo" / "project"


@click.command()
@options.settings(*options.named("--agent", "--agent-arg", "--model"))
@options.as_json
def demo(as_json: bool, **values: Any) -> int:
    """See the real loop repair a small project. Needs no key."""
    import shlex
    import sys

    from tilldone.cli import attending
    from tilldone.engine.preflight import require_installed
    from tilldone.engine.request import read_request
    from tilldone.formats.settings import checked
    from tilldone.rules.settings import Settings

    console = Console(as_json)
    given = options.given(values)
    python = shlex.quote(sys.executable)
    if "agent" in given:
        require_installed(Settings(**checked(given)))
        console.say(f"This demo runs {given['agent']} for real, at your expense.")
    else:
        given["agent_cmd"] = f"{python} -m tilldone.demo.agent"
        console.say(
            "This demo's agent is scripted: no model, no key, and its second attempt cheats.",
            "The loop, git and the tests are real. `--agent claude` uses a real agent.",
        )
    project = _create_project()
    console.say("")
    given |= {"verify": f"{python} -m unittest", "max_iter": 5}
    request = read_request(project, "Make the tests pass", given)
    status = attending.start(console, request, accept=True)
    console.say("", f"The project is in {project}; try `git show` there.")
    return status


def _create_project() -> Path:
    """Copy the demo's project into a new repository in a temporary folder, and commit it."""
    import tempfile

    from tilldone.system.git import Git
    from tilldone.system.repository import OUR_IDENTITY

    project = Path(tempfile.mkdtemp(prefix="tilldone-demo-")).resolve()
    for file in _PROJECT_FILES.iterdir():
        (project / file.stem).write_bytes(file.read_bytes())  # prices.py.txt becomes prices.py
    git = Git(project).using("commit.gpgsign=false", **OUR_IDENTITY)
    git("init", "--quiet")
    git("config", "commit.gpgsign", "false")  # for the commit that accepts the work, too
    git("add", "--all")
    git("commit", "--quiet", "--message", "A project with two bugs")
    return project
