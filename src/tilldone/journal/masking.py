"""Keep secrets out of the journal, and learn a run's own secrets from its events.

A worker may write a secret into a file, and the work is never altered. A diff of it can be asked
for in a shell that lacks the run's variables, and so does not know what to mask. The journal holds
neither the secret nor a hash, against which guesses could be tried. Each checkpoint only notes
where in its files a secret lies, and whoever shows a diff reads it back from there.
"""

import os
import re
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from tilldone.rules import events as ev
from tilldone.rules.settings import Settings, notify_urls
from tilldone.system import secrets
from tilldone.system.git import Git

# The fields that agents and commands write. What the user wrote stays whole, for a resume.
_MASKED = {
    "activity", "summary", "detail", "notes", "blocked", "near_miss", "reads", "name", "trigger",
    "instruction", "warnings", "excerpt", "failing", "objections", "evidence", "next", "blockers",
    "why", "message", "remarks", "remark", "diff", "test", "objections_without_gate",
    "tool", "tests", "flaky_tests", "remedy", "added_tests", "skipped_new_tests",
}  # fmt: skip

_PATHS_AT_ONCE = 500  # on one command line

E = TypeVar("E", bound=ev.Event)

_places_to_read: set[ev.SecretPlace] = set()


def masked(event: E) -> E:
    """Return the event with every known secret hidden in what agents and commands wrote."""
    if isinstance(event, ev.RunStarted | ev.Resumed):
        event = replace(event, secret_names=secrets.variable_names())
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
    if isinstance(event, ev.Checkpointed | ev.Moved):
        _places_to_read.update(event.secrets)


def recall_secrets(git: Git) -> None:
    """Learn the secrets in the work of every run that has been read. Call it before a diff."""
    for place in list(_places_to_read):
        blob = git.attempt("cat-file", "blob", place.blob)
        if blob.returncode == 0:  # else git no longer has that work, or not yet
            secrets.learn([os.fsdecode(blob.stdout[place.start : place.end])])
            _places_to_read.discard(place)


def with_secret_places(event: E, git: Git, base_tree: str) -> E:
    """Have an event that brings a new tree say where its diff from the base could show secrets."""
    if not isinstance(event, ev.Checkpointed | ev.Moved):
        return event
    # Git searches line by line. Each long line of a secret is known as a secret of its own.
    wanted = [secret for secret in secrets.known() if "\n" not in secret]
    if not wanted:
        return event
    trees = (base_tree, event.version.tree)
    places = []
    for secret, file in _files_with_secrets(git, trees, wanted).items():
        blob = git("rev-parse", file)
        start = git.output("cat-file", "blob", blob).find(secret)
        if start >= 0:
            places.append(ev.SecretPlace(blob, start, start + len(secret)))
    return replace(event, secrets=tuple(places))


def _files_with_secrets(git: Git, trees: tuple[str, str], wanted: list[str]) -> dict[bytes, str]:
    """For each secret in a file that differs between two trees, name one such, as TREE:PATH."""
    paths = git.split("diff-tree", "-r", "-z", "--name-only", *trees)
    patterns = os.fsencode("\n".join(wanted))  # on stdin, where no other user can see them
    grep = ("grep", "--text", "-zoF", "--no-line-number", "--no-column", "-f", "-", *trees, "--")
    files: dict[bytes, str] = {}
    for first in range(0, len(paths), _PATHS_AT_ONCE):
        found = git.attempt(*grep, *paths[first : first + _PATHS_AT_ONCE], stdin=patterns)
        for file, secret in re.findall(rb"([^\0]+)\0(.*)\n", found.stdout):
            files.setdefault(secret, os.fsdecode(file))
    return files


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
