"""What was released stays: the journal's tags and fields, flags, settings and public names."""

import subprocess
import sys

import pytest

from tests.support import surface
from tests.support.released import RELEASED

each_release = pytest.mark.parametrize(
    "kept", sorted(RELEASED.glob("*/surface.txt")), ids=lambda path: path.parent.name
)


@each_release
def test_every_released_fact_still_holds(kept):
    released = set(kept.read_text().splitlines())
    assert released and sorted(released - surface.facts()) == []


@each_release
def test_a_field_that_was_added_to_a_released_event_has_a_default(kept):
    released = set(kept.read_text().splitlines())
    owners = {fact.rpartition(".")[0] for fact in released}
    added = [(owner, field) for owner, field in surface.required_fields() if field not in released]
    assert [field for owner, field in added if owner in owners] == []


@pytest.mark.parametrize(
    ("editor", "event"), [("claude", "UserPromptSubmit"), ("claude", "Stop"), ("cursor", "stop")]
)
def test_the_command_that_installed_hooks_call_still_answers(repo, editor, event):
    command = [sys.executable, "-P", "-m", "tilldone.editor.hook", editor, event]
    done = subprocess.run(command, cwd=repo.root, input="{}", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
