"""What was released stays: the journal's tags and fields, records, flags, settings and names."""

import pytest

from tests.support import record_keys, surface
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


@each_release
def test_every_released_key_of_a_record_is_still_there_with_its_type(kept, repo):
    released = set(kept.with_name("record-keys.txt").read_text().splitlines())
    assert released and sorted(released - record_keys.facts(repo)) == []
