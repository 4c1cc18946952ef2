"""`tilldone init` and `tilldone doctor`."""

import os
import re

from tilldone.formats.settings import read_file


def test_init_writes_the_projects_test_command_and_a_run_uses_it(repo):
    repo.commit({"Makefile": "test:\n\ttest -f done\n"})
    assert repo.tilldone("init").returncode == 0
    assert repo.record("run", "do it", "--agent-cmd", "true", "--dry-run")["verify"] == "make test"


def test_every_example_in_the_starting_file_is_a_setting(repo):
    repo.tilldone("init")
    repo.write({"tilldone.toml": re.sub(r"(?m)^# (?=\w+ = )", "", repo.read("tilldone.toml"))})
    assert read_file(repo.root / "tilldone.toml")["budget"] == 500_000


def test_init_keeps_an_existing_file(repo):
    repo.write({"tilldone.toml": "# mine\n"})
    assert repo.tilldone("init").returncode == 2 and repo.read("tilldone.toml") == "# mine\n"


def test_doctor_says_how_to_get_an_agent(repo):
    done = repo.tilldone("doctor")
    assert done.returncode == 3 and re.search(r"FAIL +agents .*npm", done.stdout)


def test_doctor_finds_an_agent_without_running_it_and_names_a_bad_setting(
    repo, tmp_path, monkeypatch
):
    (scripted := tmp_path / "bin/codex").parent.mkdir()
    scripted.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    scripted.chmod(0o755)
    monkeypatch.setenv("PATH", f"{scripted.parent}:{os.environ['PATH']}")
    done = repo.tilldone("doctor")
    assert done.returncode == 0 and "codex at" in done.stdout and not (tmp_path / "ran").exists()
    repo.write({"tilldone.toml": 'verfy = "true"\n'})
    done = repo.tilldone("doctor")
    assert done.returncode == 2 and "Did you mean verify?" in done.stdout
