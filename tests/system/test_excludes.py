"""What is never part of the work. The agent is scripted."""

import shlex
import sys

import pytest

from tests.support.kills import KILLED_WHILE_WRITING
from tests.support.scripted import SOLVE, Scripted


def test_a_forced_file_is_work_in_a_folder_that_only_ends_like_a_cache(repo):
    repo.commit({".gitignore": "*.dat\n"})
    make = "mkdir node_modules fake_node_modules; touch node_modules/a.dat fake_node_modules/a.dat"
    record = Scripted(repo).cast(f"{make}; git add --force */a.dat; {SOLVE}").run()
    assert record["history"][0]["files_changed"] == ["answer", "fake_node_modules/a.dat"]


@pytest.mark.parametrize("gitignore", ["", "!.*\n"])
def test_what_a_killed_write_of_ours_leaves_is_not_work(repo, gitignore):
    """A plan's task gets a marked copy of the plan, which is written in its worktree."""
    repo.commit({".gitignore": gitignore})
    killed = shlex.join([sys.executable, "-c", KILLED_WHILE_WRITING, "Plans.md"])
    record = Scripted(repo).cast(f"{killed}; test -f .Plans.md.* && {SOLVE}").run()
    assert record["completed"], record["shown"]
    assert record["history"][0]["files_changed"] == ["answer"]
