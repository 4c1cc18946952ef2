import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilldone.errors import BadInput
from tilldone.formats.settings import READERS, SIZE_LIMIT, checked, find_file, read_file
from tilldone.rules.settings import Settings

GOOD = {
    "budget": {"+500k": 500_000, "1.5M": 1_500_000, "20,000": 20_000, 900: 900},
    "max_time": {"8h": 28_800, "1h 30m": 5400, "90": 90, 0.5: 0.5, "2 M": 120},
    "max_cost": {"$5": 5, ".50": 0.5, 2: 2},
    "max_iterations": {"3": 3, 500: 500},
    "rotate_at": {"80%": 0.8, 0.5: 0.5, "150k": 150_000},
    "promise": {"<promise>ALL GREEN</promise>": "ALL GREEN"},
    "protect": {"data/*": ("data/*",)},
    "verify": {"# all of it\nmake test": "# all of it\nmake test"},
}
BAD = {
    "budget": ["0", "-5", "5x", "1.5", "lots", "", "1e9", True],
    "max_time": ["0", "-1h", "5 days", "1 0", "nan", "inf", True],
    "max_cost": ["0", "-1", "nan", "five"],
    "max_iterations": ["0", "-1", "1.5", "ten", "²", True, 2.0],
    "rotate_at": ["0", "80", "150%", "1.5"],
    "promise": ["", "<promise></promise>", "___"],
    "verify": ["", "  ", "# pytest", "\n#a\n #b", "a\0b", ["pytest"]],
    "fierce": ["yes", 1],
    "protect": [[1], 5],
    "on_mismatch": ["ignore"],
    "runs_dir": ["~nobody-of-this-name/runs"],
}


@pytest.mark.parametrize(
    ("name", "given", "value"), [(name, *pair) for name in GOOD for pair in GOOD[name].items()]
)
def test_a_value_is_read_as_people_write_it(name, given, value):
    assert checked({name: given}) == {name: value}


@pytest.mark.parametrize(("name", "given"), [(name, each) for name in BAD for each in BAD[name]])
def test_a_bad_value_is_refused_with_its_flag_and_what_to_give(name, given):
    with pytest.raises(BadInput, match=r"^--[a-z-]+ cannot be .+\. Give \S"):
        checked({name: given})


def test_every_setting_can_be_given():
    assert set(READERS) == set(Settings.__struct_fields__)


def test_a_flags_spelling_is_known_and_a_misspelling_gets_a_hint():
    assert checked({"max-iter": 2, "No-Gate": True}) == {"max_iterations": 2, "no_gate": True}
    with pytest.raises(BadInput, match="Did you mean verify"):
        checked({"verfy": "make"})
    with pytest.raises(BadInput, match=r"Did you mean max_iter\?"):
        checked({"max_itr": 3})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_in_any_usual_encoding_with_paths_from_its_folder(tmp_path, encoding):
    path = tmp_path / "tilldone.toml"
    path.write_bytes('verify = "é"\r\nlearnings = "l.md"\r\n'.encode(encoding))
    assert read_file(path) == {"verify": "é", "learnings": str(tmp_path / "l.md")}


@pytest.mark.parametrize(
    "data",
    [
        b"verify = pytest",
        b"\xff",
        b"a=" + b"[" * 9999,
        b"#" * (SIZE_LIMIT + 1),
        b"[run]",
        b"budget=0",
    ],
    ids=lambda data: repr(data[:16]),
)
def test_a_broken_file_is_named(tmp_path, data):
    (tmp_path / "tilldone.toml").write_bytes(data)
    with pytest.raises(BadInput, match=r"tilldone\.toml"):
        read_file(tmp_path / "tilldone.toml")


def test_a_pipe_is_refused_and_not_waited_on(tmp_path):
    os.mkfifo(tmp_path / "tilldone.toml")
    with pytest.raises(BadInput, match="not a file"):
        read_file(tmp_path / "tilldone.toml")


def test_the_nearest_file_inside_the_repository_is_used(tmp_path):
    root, inner = tmp_path / "root", tmp_path / "root/a/b"
    inner.mkdir(parents=True)
    (tmp_path / "tilldone.toml").touch()
    assert find_file(inner, root) is None
    (root / "tilldone.toml").touch()
    (inner.parent / "tilldone.toml").touch()
    assert find_file(inner, root) == inner.parent / "tilldone.toml"


VALUES = st.text("0123456789.kmhs+$%, ") | st.text() | st.integers() | st.floats() | st.booleans()


@given(st.sampled_from(list(READERS)), VALUES | st.lists(VALUES, max_size=2))
def test_any_value_is_taken_or_refused_and_no_limit_is_zero(name, value):
    try:
        taken = checked({name: value})[name]
    except BadInput:
        return
    assert type(taken) not in (int, float) or 0 < taken < float("inf")


def test_a_float_that_a_program_worked_out_is_taken():
    given = {"max_cost": 0.075 / 3, "timeout": 0.1 + 0.2}
    assert checked(given) == {"max_cost": 0.025, "timeout": 0.3}
