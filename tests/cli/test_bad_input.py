"""Bad input exits 2 with the cause and the fix, before anything is created."""

import json
import os
from pathlib import Path

import pytest

AGENT = ["--agent-cmd", "touch ~/called"]
RUN = ["run", "Fix it", *AGENT]
# What was typed, files that are there, and what the message must hold.
CASES = {
    "no goal": (["run", *AGENT], {}, "Try: tilldone run"),
    "a blank goal": (["run", " ", *AGENT], {}, "no goal"),
    "a missing file": (["run", "TASK.md", *AGENT], {}, "no file TASK.md"),
    "an empty task file": (["run", *AGENT], {"RALPH_TASK.md": "\n"}, "RALPH_TASK.md"),
    "a misspelt flag": ([*RUN, "--max-itr=3"], {}, "--max-iter"),
    "an unknown agent": (["run", "Fix it", "--agent", "cluade"], {}, "claude"),
    "an unknown judge": ([*RUN, "--judge", "nobody"], {}, "nobody"),
    "two agents": ([*RUN, "--agent", "claude"], {}, "not both"),
    "a bad number": ([*RUN, "--max-iter", "0"], {}, "from 1 up"),
    "a bad budget": ([*RUN, "--budget", "lots"], {}, "+500k"),
    "a verify that is a comment": ([*RUN, "--verify", "# later"], {}, "pass any work"),
    "a limit that cannot be measured": ([*RUN, "--max-cost", "5"], {}, "--budget"),
    "a broken settings file": (RUN, {"tilldone.toml": "verify = make"}, "line 1"),
    "an unknown setting": (RUN, {"tilldone.toml": "max_iters = 3"}, "Did you mean"),
    "a missing persona": ([*RUN, "--worker-persona", "me.md"], {}, "--worker-persona"),
    "an unknown value in a template": ([*RUN, "--prompts", "p"], {"p/gate.md": "$gaol"}, "goal"),
    "a file where records should go": ([*RUN, "--runs-dir", "README.md"], {}, "--runs-dir"),
    "no run to resume": (["resume"], {}, "no runs yet"),
}


def everything(repo):
    return sorted([*repo.root.rglob("*"), *Path(os.environ["HOME"]).rglob("*")])


@pytest.mark.parametrize(("words", "files", "cause"), CASES.values(), ids=CASES)
def test_bad_input_exits_2_and_creates_nothing(repo, words, files, cause):
    repo.write(files)
    before = everything(repo)
    done = repo.tilldone(*words, "--json")
    assert done.returncode == 2, done.stderr
    assert done.stderr == f"Error: {json.loads(done.stdout)['error']}\n"
    assert cause in done.stderr
    assert everything(repo) == before


def test_outside_a_repository_the_fix_is_named_on_stderr(repo):
    done = repo.tilldone(*RUN, cwd="..")
    assert (done.returncode, done.stdout) == (2, "")
    assert "git init" in done.stderr


def test_a_mistyped_verify_costs_no_token_and_leaves_no_run(repo):
    done = repo.tilldone(*RUN, "--verify", "pytets -q")
    assert done.returncode == 2
    assert "pytets" in done.stderr
    assert not Path(os.environ["HOME"], "called").exists()
    assert repo.git("status", "--porcelain", "--ignored") + repo.git("branch") == "* main"


def test_a_dry_run_shows_what_would_run_and_creates_nothing(repo):
    before = everything(repo)
    done = repo.tilldone(*RUN, "--verify", "touch ~/verified", "--budget", "+50k", "--dry-run")
    assert done.returncode == 0
    for shown in ("touch ~/called", "touch ~/verified", "10 iterations, 50k tokens", "your rights"):
        assert shown in done.stdout
    assert everything(repo) == before
