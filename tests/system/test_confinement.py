import os
import tempfile
from pathlib import Path

import pytest

from tests.support.outside import need
from tilldone.errors import BrokenEnvironment
from tilldone.system import sandbox, sandbox_programs
from tilldone.system.holdout import holdout_paths
from tilldone.system.process import Guardian
from tilldone.system.workdir import Workdir, shell

HOLDOUT = "cat $DEEP/held.sh $DEEP/held/test && test ! -e ../journal"


@pytest.fixture
def run(repo, tmp_path):
    """Run a command confined to state/run/work, and give its output, or None if it fails."""
    need(sandbox_programs.PROGRAM)
    state = tmp_path / "deep/state"
    for name in ("run/journal", "run/prompt/text", "../held/test", "../held.sh"):
        (state / name).parent.mkdir(parents=True, exist_ok=True)
        (state / name).write_text(name)
    repo.git("clone", "-q", "--shared", ".", str(state / "run/work"))
    held = [state / "../held", state / "../held.sh", state / "../never-made"]
    options = {"hidden": [state], "readable": [state / "run/prompt"], "source": repo.root}
    with Guardian(tmp_path) as guardian:

        def confined(command, writable=(), root=state / "run/work"):
            confine = sandbox.confiner(root, holdout=sandbox.Holdout(HOLDOUT, held), **options)
            env = {**os.environ, "SOURCE": str(repo.root), "DEEP": str(state.parent)}
            workdir, log = Workdir(root, root, env, guardian, confine), state / "log"
            done = workdir.run(shell(command), stdout=log, timeout=200, writable=writable)
            print(log.read_text())
            return None if done.code else log.read_text()

        yield confined


def test_work_can_be_done_and_committed(run):
    commit = "git -c user.name=a -c user.email=a@b commit -qam x"
    assert (
        run(f"echo x > README.md; {commit}; rm $(mktemp); cat ../prompt/text") == "run/prompt/text"
    )


@pytest.mark.parametrize(
    "command",
    [
        "touch $SOURCE/new",
        "touch $SOURCE/.git/objects/new",
        "touch ~/new",
        "touch ../prompt/text",
        "touch ../new",
        "cat ../journal",
        "cat $DEEP/held/test",
        "grep held $DEEP/held.sh",
        "mv $DEEP $DEEP.moved",
        f"kill -0 {os.getpid()}",
    ],
    ids=lambda command: command.rstrip("0123456789"),
)
def test_what_is_not_the_workers_is_out_of_reach(run, command):
    assert run("cat $SOURCE/README.md") == "A project.\n"
    assert run(command) is None


def test_only_the_holdout_reads_its_files(run):
    assert run(HOLDOUT) == "../held.sh../held/test"
    assert run(f"{HOLDOUT} # by a worker") is None


def test_the_agents_state_is_writable_even_before_it_exists(run, repo):
    state = [Path.home() / ".agent", Path.home() / ".agent.json", repo.root / "inside"]
    assert run("touch ~/.agent/a && echo 1 > ~/.agent.json && ! mkdir -p $SOURCE/inside", state)
    assert (Path.home() / ".agent.json").read_text() == "1\n"


def test_in_place_the_checkout_is_writable_but_not_its_hooks(run, repo, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert run("touch new && ! touch .git/hooks/pre-commit", root=repo.root)
    assert (repo.root / "new").exists()


@pytest.mark.parametrize(
    ("program", "command"),
    [
        ("cargo", "cargo init -q --lib --name a && cargo check -q"),
        ("go", "go mod init a && echo 'package a' > a.go && go build"),
        ("npm", "npm init -y && npm pack --offline"),
    ],
)
def test_toolchains_can_build(run, program, command):
    need(program)
    assert run(command) is not None


def test_a_machine_that_can_confine_is_accepted():
    need(sandbox_programs.PROGRAM)
    assert sandbox.require() is None


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (None, "not installed"),
        ("echo 'No permissions to create new namespace'; exit 1", "No permissions"),
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "not confined"),
    ],
)
def test_a_missing_or_useless_sandbox_is_refused(tmp_path, monkeypatch, script, said):
    monkeypatch.setattr(sandbox_programs.sys, "platform", "linux")
    monkeypatch.setattr(sandbox_programs, "PROGRAM", "bwrap")
    monkeypatch.setattr(sandbox, "PROGRAM", "bwrap")
    monkeypatch.setenv("PATH", str(tmp_path))
    if script:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(BrokenEnvironment, match=said):
        sandbox.require()


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("pytest -q ../held/a.py::test_one . >/dev/null", ["held/a.py"]),
        ("/bin/sh '../held/b c.sh'", ["held/b c.sh"]),
        ("PYTHONPATH=.:../held pytest --rootdir=.. /", ["held"]),
        ("sh -c 'cat $HELD/*.py|wc'", ["held/a.py"]),
        ("cd ../held&&make 'open", ["held"]),
    ],
)
def test_the_paths_that_a_holdout_names_are_found(repo, tmp_path, monkeypatch, command, named):
    repo.write({"../held/a.py": "", "../held/b c.sh": ""})
    monkeypatch.setenv("HELD", str(tmp_path / "held"))
    found = holdout_paths(command, repo.root, repo.root)
    assert found == [tmp_path.resolve() / name for name in named]
