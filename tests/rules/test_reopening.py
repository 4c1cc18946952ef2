"""A resume with other settings forgets the findings that depend on them, and no others."""

import pytest
from msgspec.structs import replace

from tilldone.rules.events import Stopped
from tilldone.rules.reopening import outdated_by
from tilldone.rules.settings import Settings

BEFORE = Settings(verify="check")


@pytest.mark.parametrize(
    ("change", "outdated"),
    [
        ({"verify": "other"}, {"results", "decision"}),
        ({"setup": "install"}, {"results", "decision"}),
        ({"verify_timeout": 5}, {"failures"}),
        ({"allow": ("t.py",)}, {"decision"}),
        ({"protect": ("data",)}, {"decision"}),
        ({"holdout": "hidden"}, {"decision"}),
        ({"max_iterations": 50, "model": "other"}, set()),
    ],
)
def test_a_setting_outdates_what_depends_on_it(change, outdated):
    assert outdated_by(BEFORE, replace(BEFORE, **change), ending=None) == outdated


def test_any_change_reopens_a_completion_that_was_decided_but_not_made():
    after = replace(BEFORE, fierce=True)
    assert outdated_by(BEFORE, after, Stopped("completed")) == {"decision"}
    assert outdated_by(BEFORE, after, Stopped("max_iterations")) == set()
