import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilldone.rules.quantities import parse_duration, show_duration, show_money, show_tokens
from tilldone.rules.text import head, listed, one_line, printable, tail

ANY_TEXT = st.text(st.characters() | st.sampled_from("\x1b[]m\r\n\x07\ud800\x9b"))


def test_what_a_terminal_would_obey_is_taken_out():
    assert printable("\x1b[31mred\x1b[0m \x1b]52;c;abc\x07a\u202eb\r\nc\td") == "red ab\nc\td"


@given(ANY_TEXT, st.integers(4, 40))
def test_cut_text_keeps_to_its_size_and_is_safe(text, size):
    assert len(head(text, size).encode()) <= size
    assert len(tail(text, size).encode()) <= size
    line = one_line(text, size)
    assert len(line) <= size
    assert not set(line) & set("\x1b\r\n\x07\ud800\x9b")


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (show_duration(0.04), "0s"),
        (show_duration(59.7), "1m"),
        (show_duration(5410), "1h30m"),
        (show_tokens(1500), "1.5k"),
        (show_tokens(999_999), "1m"),
        (show_money(0.004), "$0.0040"),
        (listed(["a", "b", "c"], 2), "a, b and 1 more"),
    ],
)
def test_figures_are_short(shown, expected):
    assert shown == expected


@given(st.integers(1, 10**6))
def test_a_shown_duration_can_be_typed_back(seconds):
    assert 0 <= seconds - parse_duration(show_duration(seconds)) < 60
