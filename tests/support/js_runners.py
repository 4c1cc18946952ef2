"""Pinned jest, mocha and vitest, installed on first use. Run as a module to install them ahead."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.outside import need, unavailable

PROJECT = Path(__file__).parents[2]
MANIFEST = PROJECT / "tests/proof/package.json"
FOLDER = PROJECT / ".tools/js-runners"
ENVIRONMENT = dict(os.environ)  # before a test swaps HOME, where npm's settings are


def node_modules():
    npm = need("npm")
    FOLDER.mkdir(parents=True, exist_ok=True)
    installed = FOLDER / "installed.json"
    with open(FOLDER / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.read_text() != MANIFEST.read_text():
            shutil.copy(MANIFEST, FOLDER)
            command = [npm, "install", "--no-audit", "--no-fund", "--ignore-scripts"]
            done = subprocess.run(
                command, cwd=FOLDER, env=ENVIRONMENT, capture_output=True, text=True
            )
            if done.returncode:
                unavailable(f"The JavaScript runners could not be installed: {done.stderr[-500:]}")
            shutil.copy(MANIFEST, installed)
    return FOLDER / "node_modules"


if __name__ == "__main__":
    print(node_modules())
