"""`tilldone run --dry-run`: check a request and show what it would run, with nothing created."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from tilldone.cli.console import Console
from tilldone.cli.narrator import briefing
from tilldone.engine.lifecycle.new_run import new_run
from tilldone.engine.preflight import require_installed, require_sound
from tilldone.engine.request import RunRequest
from tilldone.engine.steps.templating import read_texts
from tilldone.errors import BrokenEnvironment
from tilldone.proof.checks import CheckSet
from tilldone.proof.measuring_files import MeasuringFiles
from tilldone.proof.report import Report
from tilldone.proof.trees import UsersFiles
from tilldone.rules.evidence import CheckGroup
from tilldone.rules.settings import Settings
from tilldone.rules.text import one_line
from tilldone.system.repository import Repository
from tilldone.views.metric import protected_line
from tilldone.views.ralph_files import records_folder

MOST_PATHS_SHOWN = 8


def show_dry_run(console: Console, request: RunRequest) -> None:
    """Refuse what a real run would refuse, but only warn of a missing program."""
    new = new_run(request)
    settings = new.settings
    require_sound(settings)
    read_texts(settings, Path.cwd())
    records_folder(request.repo.root, settings)
    warnings = list(new.request.warnings)
    try:
        require_installed(settings)
    except BrokenEnvironment as missing:
        warnings.append(str(missing))
    console.say("A dry run: nothing is run or created.")
    console.say_all(briefing(new.work, settings, request.file))
    checks = _checks(request.repo, settings)
    console.say_all(_describe(checks))
    if settings.metric:
        repo = request.repo
        files = MeasuringFiles(
            UsersFiles(repo.root), settings.metric.command, repo.subdir, settings
        )
        console.say(protected_line(files.paths()))
    console.say_all(f"Note: {warning}" for warning in warnings)
    console.result(
        {
            "dry_run": True,
            **new.outline(),
            "agent": settings.agent_cmd or settings.agent,
            "verify": settings.verify,
            "checks": msgspec.to_builtins(checks),
            "warnings": warnings,
        }
    )


def _checks(repo: Repository, settings: Settings) -> tuple[CheckGroup, ...]:
    """What the proof would hold the work to, as far as that is known without running verify."""
    if not settings.verify:
        return ()
    files = UsersFiles(repo.root)
    return CheckSet(files, settings.verify, repo.subdir, settings.protect, Report()).groups()


def _describe(checks: tuple[CheckGroup, ...]) -> Iterator[str]:
    if not checks:
        return
    yield "These files count as your checks, as will any in which verify reports tests:"
    for group in checks:
        shown = group.paths[:MOST_PATHS_SHOWN]
        paths = ", ".join(map(one_line, shown))
        if left_out := len(group.paths) - len(shown) + group.more:
            paths += f" and {left_out} more"
        yield f"  {paths} ({group.reason})"
