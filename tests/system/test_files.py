import os
import subprocess
import sys

import pytest

from tests.support.kills import KILLED_WHILE_WRITING
from tilldone.errors import Refused
from tilldone.system import files, locks


def test_an_atomic_write_keeps_the_mode_and_the_link(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    files.write_atomic(link, b"new")
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o600,
    )
    assert len(list(tmp_path.iterdir())) == 2


def test_removing_a_folder_follows_no_link(tmp_path):
    (tmp_path / "gone/closed").mkdir(parents=True)
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/file").touch()
    (tmp_path / "gone/closed/link").symlink_to(tmp_path / "kept")
    (tmp_path / "gone/closed").chmod(0o500)
    files.remove(tmp_path / "gone")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "kept"]


def test_only_huge_logs_are_cut_and_they_keep_both_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LOG_LIMIT", 100)
    monkeypatch.setattr(files, "LOG_END_BYTES", 5)
    huge = "start" + "-" * 91 + "final"
    for name, text in {"a.log": huge, "b.log": huge[1:], "tests.json": huge}.items():
        (tmp_path / name).write_text(text)
    files.trim_logs(tmp_path)
    kept = [path.read_text() for path in sorted(tmp_path.iterdir())]
    assert kept == ["start\n[tilldone cut 91 bytes here]\nfinal", huge[1:], huge]


def test_a_lock_has_one_holder(tmp_path):
    path = tmp_path / "lock"
    with locks.held(path, "busy"):
        assert locks.is_held(path)
        with pytest.raises(Refused, match="busy"), locks.held(path, "busy"):
            pass
    assert not locks.is_held(path)


def test_the_next_write_removes_what_a_killed_one_left_and_not_a_live_ones(tmp_path):
    (tmp_path / "folder").mkdir()
    file = tmp_path / "folder/Plans [1].md"
    file.write_text("old")
    subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, file])
    assert file.read_text() == "old" and len(list(file.parent.iterdir())) == 2
    live = file.with_name(f".{file.name}.{os.getppid()}-1.tilldone-tmp")
    live.touch()
    files.write_atomic(file, b"new")
    assert file.read_text() == "new" and set(file.parent.iterdir()) == {file, live}
