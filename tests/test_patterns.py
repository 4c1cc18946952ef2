"""Python before 3.11.5, which Debian 12 has, goes wrong on a possessive repeat of a group.

The atomic group `(?>(?:ab)*)` means the same as `(?:ab)*+`, and is right on every version.
"""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)([*+?]|\{+[\d,]+\}+)\+")


def test_no_pattern_repeats_a_group_possessively():
    found = [path for path in SOURCE.rglob("*.py") if POSSESSIVE_GROUP.search(path.read_text())]
    assert found == []


@pytest.mark.parametrize("repeat", ["*+", "++", "?+", "{1,5}+", "{{1,5}}+"])
def test_each_such_repeat_is_found(repeat):
    assert POSSESSIVE_GROUP.search(f"(?:a|b){repeat}")
