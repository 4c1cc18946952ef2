"""Every test gets its own home and state folder, and sees no agent or key of the machine's."""

import os
import re
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.repos import Repo

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

AGENT_PROGRAMS = ("claude", "codex", "gemini", "opencode", "cursor-agent", "agent", "gh")
AGENT_PROGRAMS += ("copilot", "qwen", "bd")
FOREIGN = re.compile(
    r"^(GIT_(?!SSL)|GITHUB_|GH_|XDG_|TILLDONE_|TEMPORAL_|ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE"
    r"|CURSOR|OPENCODE|COPILOT|QWEN|PYTEST_ADDOPTS|VIRTUAL_ENV|NO_COLOR)|KEY$|TOKEN|SECRET|PASSWORD"
)
REAL_HOME = Path.home()


@pytest.fixture(scope="session")
def agentless_path(tmp_path_factory):
    """PATH, with each folder that holds an agent replaced by links to its other programs."""
    folders = [Path(sys.executable).parent]
    for folder in map(Path, os.environ["PATH"].split(os.pathsep)):
        if any((folder / name).exists() for name in AGENT_PROGRAMS):
            links = tmp_path_factory.mktemp("path")
            for program in folder.iterdir():
                if program.name not in AGENT_PROGRAMS:
                    (links / program.name).symlink_to(program)
            folder = links
        folders.append(folder)
    return os.pathsep.join(map(str, folders))


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch, agentless_path):
    home = tmp_path_factory.mktemp("home")
    for name in filter(FOREIGN.search, list(os.environ)):
        monkeypatch.delenv(name)
    for name, folder in (("RUSTUP_HOME", ".rustup"), ("GOCACHE", ".cache/go-build")):
        monkeypatch.setenv(name, os.environ.get(name, str(REAL_HOME / folder)))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("TILLDONE_STATE_DIR", str(home / "state"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PATH", agentless_path)
    # The test projects use none of our own pytest plugins, which take half a second to load.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.fixture
def repo(tmp_path):
    """A real git repository with one commit."""
    made = Repo.create(tmp_path / "project")
    made.commit({"README.md": "A project.\n"})
    return made
