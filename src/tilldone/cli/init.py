"""`tilldone init`."""

import click

from tilldone.cli.console import Console
from tilldone.errors import BadInput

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

    Repository.around(Path.cwd())  # refuses a folder that is in no repository
    verify = suggest_verify(Path.cwd())
    if verify:
        line = f"verify = {json.dumps(verify)}"
        found = f"with {line}"
    else:
        line = '# verify = "make test"'
        found = "but found no test command: set `verify` in it"
    try:
        with open(FILE_NAME, "x", encoding="utf-8") as file:
            file.write(_STARTER.format(verify=line))
    except FileExistsError:
        raise BadInput(f"{FILE_NAME} exists already. Edit it, or remove it first.") from None
    Console().say(f"Wrote {FILE_NAME}, {found}.", 'Next: tilldone run "make the tests pass"')
