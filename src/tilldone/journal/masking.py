"""Keep secrets out of the journal, and learn a run's own secrets from its events."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from tilldone.rules import events as ev
from tilldone.rules.settings import Settings, notify_urls
from tilldone.system import secrets

# The fields that agents and commands write. What the user wrote stays whole, for a resume.
_MASKED = {
    "activity", "summary", "detail", "notes", "blocked", "near_miss", "reads", "name", "trigger",
    "instruction", "warnings", "excerpt", "failing", "objections", "evidence", "next", "blockers",
    "why", "message", "remarks", "remark", "diff", "test", "objections_without_gate",
    "tool", "tests", "flaky_tests", "remedy", "added_tests", "skipped_new_tests",
}  # fmt: skip

E = TypeVar("E", bound=ev.Event)


def masked(event: E) -> E:
    """Return the event with every known secret hidden in what agents and commands wrote."""
    if isinstance(event, ev.RunStarted | ev.PlanStarted) or not secrets.known():
        return event
    fields = _MASKED
    if isinstance(event, ev.Waiting):  # in other events, `reason` is one of our own fixed words
        fields = _MASKED | {"reason"}
    facts = secrets.masked(msgspec.to_builtins(event), fields.__contains__)
    return msgspec.convert(facts, type(event))


def learn_secrets(event: ev.Event) -> None:
    """Learn the secrets that an event points to. Whoever reads or writes a run calls this."""
    if isinstance(event, ev.RunStarted | ev.PlanStarted | ev.Resumed):
        secrets.learn(notify_urls(event.settings, os.environ))
    if isinstance(event, ev.RunStarted | ev.PlanStarted):
        for path in _env_files(event.place, event.settings):
            secrets.learn_file(path)


def _env_files(place: ev.Place, settings: Settings) -> list[Path]:
    """List the user's .env files, if a worker may come to see them."""
    if not settings.copy and not settings.in_place:
        return []
    root = Path(place.root)
    paths = {root / name.lstrip("/") for name in settings.copy}
    paths.update(root.glob(".env*"))
    paths.update((root / place.subdir).glob(".env*"))
    return [path for path in paths if _holds_secrets(path)]


def _holds_secrets(path: Path) -> bool:
    return ".env" in path.name and path.suffix not in (".example", ".sample")
