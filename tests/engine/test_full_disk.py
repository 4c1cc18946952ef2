"""A disk that fills up while a scripted agent works."""

import json
import os
import resource
import shlex
import subprocess

import pytest

from tests.support.outside import need, unavailable
from tests.support.repos import TILLDONE
from tests.support.watching import scripted

STEP = "echo $TILLDONE_ITERATION > part$TILLDONE_ITERATION"
HISTORY = [["part1"], ["part2"], ["part3"]]


def own_mounts():
    for flags in ("-m", "-rm"):
        command = [need("unshare"), flags, "sh", "-c"]
        if subprocess.run([*command, "mount -t tmpfs x /tmp"], capture_output=True).returncode == 0:
            return command
    return unavailable("a private tmpfs cannot be mounted here")


def assert_clear(code, said):
    assert (code, "Traceback" in said) == (3, False), said
    assert "The disk is full" in said and "tilldone resume" in said


@pytest.mark.parametrize("filled_by", ["agent", "verify"])
@pytest.mark.parametrize("full", ["state", "repository"])
def test_a_full_disk_is_a_clear_error_and_costs_no_iteration(repo, tmp_path, full, filled_by):
    disk = tmp_path / "disk"
    disk.mkdir()
    fill = f"test -f part2 && mkdir {tmp_path}/once && cat /dev/zero > {disk}/filler"
    agent = f"{STEP}; {fill if filled_by == 'agent' else ':'}"
    verify = f"{fill if filled_by == 'verify' else ':'}; test -f part3"
    place = f"export TILLDONE_STATE_DIR={disk}" if full == "state" else f"cp -a . {disk}; cd {disk}"
    script = f"""mount -t tmpfs -o size=4m small {disk}; {place}
        echo filler >> .git/info/exclude
        {shlex.join([*TILLDONE, *scripted(agent, verify)])} 2> {tmp_path}/said >&2; echo $?
        {shlex.join([*TILLDONE, "resume"])} 2> {tmp_path}/said-again >&2; echo $?
        rm {disk}/filler; {shlex.join([*TILLDONE, "resume", "--json"])}"""
    done = subprocess.run([*own_mounts(), script], cwd=repo.root, capture_output=True, text=True)
    code, again, record = done.stdout.split("\n", 2)
    assert_clear(int(code), (tmp_path / "said").read_text())
    assert_clear(int(again), (tmp_path / "said-again").read_text())
    record = json.loads(record)
    assert record["completed"]
    assert [it["files_changed"] for it in record["history"]] == HISTORY


@pytest.mark.parametrize("too_big", ["journal", "transcript"])
def test_a_limit_on_file_size_is_a_full_disk_too(repo, too_big):
    size = 3000 if too_big == "journal" else 100_000
    agent = STEP + "; test -f part2 && head -c 200000 /dev/zero" * (too_big == "transcript")
    done = repo.tilldone(
        *scripted(agent, "test -f part3"),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # Python would cache half a module
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
    )
    assert_clear(done.returncode, done.stderr)
    record = repo.record("resume")
    assert [it["files_changed"] for it in record["history"]] == HISTORY
    assert {it["worker"] for it in record["history"]} == {"finished"}
