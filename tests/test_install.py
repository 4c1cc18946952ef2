"""The package as a user gets it: built, installed elsewhere, and run from another folder."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.repos import Repo

PROJECT = Path(__file__).parents[1]


def pip(*words):
    """Offline: the dependencies and the build backend are those that the tests run with."""
    asked = [sys.executable, "-m", "pip", *map(str, words)]
    done = subprocess.run(
        [*asked, "--no-deps", "--no-index", "--no-build-isolation"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(tmp_path, source):
    copy = Repo.create(tmp_path / "source")
    shutil.copytree(PROJECT / "src", copy.root / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(PROJECT / name, copy.root)
    copy.commit({})
    wanted = f"git+{copy.root.as_uri()}"
    if source == "wheel":
        pip("wheel", "--wheel-dir", tmp_path / "dist", copy.root)
        (wanted,) = (tmp_path / "dist").iterdir()
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    # A plain path: the editable install of this checkout, which is a .pth there, stays unseen.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    pip("--python", venv / "bin/python", "install", "--ignore-installed", wanted)
    shutil.rmtree(copy.root)

    def installed(*words):
        env = {**os.environ, "TMPDIR": str(tmp_path)}
        return subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True)

    where = installed(venv / "bin/python", "-c", "import tilldone; print(tilldone.__file__)")
    assert where.stdout.startswith(str(venv))
    done = installed(venv / "bin/tilldone", "demo", "--json")
    record = json.loads(done.stdout)
    assert done.returncode == 0 and "scripted" in done.stderr
    assert (record["completed"], record["iterations"], record["status"]) == (True, 3, "accepted")
    assert record["history"][1]["verify_exit_code"] == 0 and record["history"][1]["objections"]
    assert installed(venv / "bin/tilldone", "help", "when-to-ralph").returncode == 0
