"""Files that are not plain UTF-8 are read right, and written back byte for byte."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilldone.errors import BadInput
from tilldone.formats import settings, source
from tilldone.formats.task_source import open_source

TABLE = "| Task | Description | Status |\n|---|---|---|\n| 1 | {} | {} |\n"
PROSE = "Some long English prose about the work to be done here.\n" * 80


def first_task(path):
    return open_source(str(path)).read().plan.tasks[0]


@pytest.mark.parametrize("around", ["", PROSE], ids=["short", "long"])
@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        ("cp1251", "Исправить"),
        ("cp1251", "Исправить ошибку входа"),
        ("cp1252", "Café"),
        ("cp1252", "Größe ändern"),
        ("cp1252", "Ajouter à la liste"),
        ("cp1252", "Don\u2019t drop the user\u2019s “quoted” text"),
        ("cp932", "ログイン画面をつくる"),
        ("utf-8", "✅ 🚧 →"),
        ("utf-8", "Café, with charset=cp1251"),
        ("utf-8-sig", "✅ 🚧 →"),
        ("utf-16", "Исправить"),
        ("utf-16-le", "Исправить"),
        ("utf-16-be", "Café"),
        ("utf-32", "Café"),
    ],
)
def test_a_plan_is_read_and_marked_in_its_own_encoding(tmp_path, encoding, title, around):
    path = tmp_path / "tasks.md"
    text = f"{around}- [ ] {title}\n\n{around}"
    path.write_bytes(text.encode(encoding))
    plan = open_source(str(path))
    assert first_task(path).title == title
    assert bool(plan.read().warnings) == encoding.startswith("cp")
    assert plan.mark(first_task(path), "done")
    assert path.read_bytes() == text.replace("[ ]", "[x]").encode(encoding)


@given(st.text(st.characters(exclude_categories=["Cc", "Cs", "Cf"])))
def test_utf_8_is_never_taken_for_another_encoding(text):
    assert source.decode(text.encode(), "a.md").raw == text


def test_a_big_endian_mark_is_kept(tmp_path):
    path = tmp_path / "tasks.md"
    path.write_bytes("\ufeff- [ ] Café\n".encode("utf-16-be"))
    assert open_source(str(path)).mark(first_task(path), "done")
    assert path.read_bytes() == "\ufeff- [x] Café\n".encode("utf-16-be")


def test_a_character_with_two_spellings_keeps_its_own(tmp_path):
    path = tmp_path / "tasks.md"
    ibm_kanji = b"\xfb\xfc"
    assert ibm_kanji.decode("cp932").encode("cp932") != ibm_kanji
    before = b"# " + ibm_kanji + "橋さんのタスク\n- [ ] テストを追加する\n".encode("cp932")
    path.write_bytes(before)
    assert open_source(str(path)).mark(first_task(path), "done")
    assert path.read_bytes() == before.replace(b"[ ]", b"[x]")


def test_a_note_that_the_encoding_cannot_hold_is_still_known_as_ours(tmp_path):
    path = tmp_path / "Plans.md"
    path.write_bytes(TABLE.format("Café", "cc:TODO").encode("cp1252"))
    plan = open_source(str(path))
    assert plan.mark(first_task(path), "blocked", "no 鍵")
    assert plan.shows(first_task(path), "blocked", "no 鍵")
    assert not plan.shows(first_task(path), "blocked", "no x")


def test_settings_in_a_code_page_are_refused(tmp_path):
    path = tmp_path / "tilldone.toml"
    path.write_bytes('verify = "grep Café menu"\n'.encode("cp1252"))
    with pytest.raises(BadInput, match="not UTF-8"):
        settings.read_file(path)
