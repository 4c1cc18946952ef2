"""`tilldone run --dry-run`: check a request and show what it would run, with nothing created."""

from pathlib import Path

from tilldone.cli.console import Console
from tilldone.cli.narrator import briefing
from tilldone.engine.lifecycle.new_run import new_run
from tilldone.engine.preflight import require_installed, require_sound
from tilldone.engine.request import RunRequest
from tilldone.engine.steps.templating import read_texts
from tilldone.errors import BrokenEnvironment
from tilldone.views.ralph_files import records_folder


def show_dry_run(console: Console, request: RunRequest) -> None:
    """Refuse what a real run would refuse, but only warn of a missing program."""
    new = new_run(request)
    settings = new.settings
    require_sound(settings)
    read_texts(settings, Path.cwd())
    records_folder(request.repo.root, settings)
    warnings = list(request.warnings)
    try:
        require_installed(settings)
    except BrokenEnvironment as missing:
        warnings.append(str(missing))
    console.say("A dry run: nothing is run or created.")
    console.say_all(briefing(new.work, settings, request.file))
    console.say_all(f"Note: {warning}" for warning in warnings)
    console.result(
        {
            "dry_run": True,
            **new.outline(),
            "agent": settings.agent_cmd or settings.agent,
            "verify": settings.verify,
            "warnings": warnings,
        }
    )
