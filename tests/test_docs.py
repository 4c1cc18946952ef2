"""The manual is true: its links lead somewhere, its examples run, and the reference is whole."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tilldone.cli.main import COMMANDS
from tilldone.formats.settings import READERS, flag, read_file

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", *PROJECT.glob("docs/*.md"), *PROJECT.glob("src/*/guides/*.md")]
PAGES += PROJECT.glob("benchmarks/**/README.md")
REFERENCE = (PROJECT / "docs/reference.md").read_text()
each_page = pytest.mark.parametrize(
    "page", sorted(PAGES), ids=lambda page: str(page.relative_to(PROJECT))
)


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text())
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@each_page
def test_settings_examples_are_read(page, tmp_path):
    for block in blocks(page.read_text(), "toml"):
        if not re.search(r"(?m)^\[", block):  # one with tables is another tool's file
            (tmp_path / "tilldone.toml").write_text(block)
            assert read_file(tmp_path / "tilldone.toml")


def test_the_reference_names_every_command_setting_and_key_of_the_record(repo):
    record = repo.record("run", "idle", "--verify", "false", "--agent-cmd", "true")
    settings = [flag(name)[2:].replace("-", "_") for name in READERS]
    names = [*COMMANDS, *settings, *record, *record["usage"]]
    assert [name for name in names if not re.search(rf"`{name}[` ]", REFERENCE)] == []


@pytest.mark.parametrize("example", blocks(REFERENCE, "python"), ids=["run", "own agent"])
def test_the_python_examples_complete_a_run(repo, tmp_path, example):
    """Both agents here are scripted."""
    repo.commit({"test_it.py": "import os\n\ndef test_it():\n    assert os.path.exists('it')\n"})
    (tmp_path / "bin").mkdir()
    promise = "<promise>COMPLETE</promise>"
    for name, says in (
        ("my-agent", promise),
        ("claude", f'{{"type":"result","result":"{promise}"}}'),
    ):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\ntouch it; echo '{says}'\n")
        (tmp_path / "bin" / name).chmod(0o755)
    env = {**os.environ, "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    subprocess.run([sys.executable, "-c", example], cwd=repo.root, env=env, check=True)
    assert repo.record("status")["completed"]
