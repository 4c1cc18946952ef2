"""What the benchmarks share: an installed tilldone, a sealed scratch repository, and tables."""

import argparse
import contextlib
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.real_agents import unshare
from tests.support.repos import Repo

PROJECT = Path(__file__).parents[1]
CLAIM = r'say="It is done.\n\n<promise>${TILLDONE_PROMISE:-COMPLETE}</promise>"'
PATIENCE = 900  # seconds, for any one command


class Call(NamedTuple):
    at: float
    prompt_size: int
    parent: int


@dataclass
class Ran:
    code: int
    output: str
    began: float
    ended: float
    calls: list[Call]


class Scratch:
    """A repository whose commands get no network, no key, a new home and a scripted `claude`."""

    def __init__(self, folder, files):
        self.folder = folder
        self.repo = Repo.create(folder / "project")
        self.repo.git("config", "gc.auto", "0")  # it would pack in the background, mid-measurement
        self.start = self.repo.commit(files)
        self.repo.git("gc", "--quiet")
        (folder / "bin").mkdir()
        shutil.copy(Path(__file__).with_name("scripted_claude.sh"), folder / "bin/claude")
        for name in filter(shutil.which, ("git", "node")):
            (folder / "bin" / name).symlink_to(shutil.which(name))
        self.env = {
            "PATH": f"{folder}/bin:/usr/bin:/bin",
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder / "home"),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "BENCH": str(folder),
        }
        self.reset()

    def reset(self, work="", files=None):
        """Back to the start, with `files` committed. `work` is what the agent does, in bash."""
        self.repo.git("checkout", "--quiet", "--force", "-B", "main", self.start)
        self.repo.git("clean", "-qffdx")
        refs = self.repo.git("for-each-ref", "--format=delete %(refname)").splitlines()
        self.update_refs(line for line in refs if line != "delete refs/heads/main")
        shutil.rmtree(self.folder / "home", ignore_errors=True)
        (self.folder / "home").mkdir()
        (self.folder / "work.sh").write_text(work)
        if files:
            self.repo.commit(files)

    def update_refs(self, orders):
        words, given = ["git", "update-ref", "--stdin"], "".join(f"{line}\n" for line in orders)
        subprocess.run(words, cwd=self.repo.root, input=given, text=True, check=True)

    def run(self, argv, watch=None):
        """`watch` is given the process, many times a second. Its group ends when it does."""
        (self.folder / "count").write_text("0\n")
        (self.folder / "calls").write_text("")
        with tempfile.TemporaryFile() as log:
            words, began = [*unshare(), *map(str, argv)], time.time()
            process = subprocess.Popen(
                words, cwd=self.repo.root, env=self.env, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip
            try:
                while process.poll() is None and time.time() < began + PATIENCE:
                    with contextlib.suppress(psutil.Error, OSError):
                        watch and watch(psutil.Process(process.pid))
                    time.sleep(0.05 if watch else 0.005)
                ended = time.time()
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            log.seek(0)
            output = log.read().decode(errors="replace")
        lines = map(str.split, (self.folder / "calls").read_text().splitlines())
        calls = [Call(float(at), int(size), int(parent)) for at, size, parent in lines]
        return Ran(process.wait(), output, began, ended, calls)


def parser(description, parts=()):
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    made.add_argument("--python", type=Path, help="use this Python's tilldone; install none")
    if parts:
        made.add_argument("--parts", nargs="+", choices=parts, default=parts, help="what to run")
    return made


@contextlib.contextmanager
def workshop(options):
    """A temporary folder. It sets `options.python`, installing the checkout as a user would."""
    if not unshare():
        sys.exit("This needs Linux, and `unshare` with the right to make a network namespace.")
    print(f"{hardware()} Every agent is scripted.\n", flush=True)
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        folder = Path(name).resolve()
        if not options.python:
            options.python = pip_install(folder / "venv", PROJECT)
        options.python = options.python.absolute()
        yield folder


def pip_install(venv, requirement):
    """Into a new environment, with bytecode compiled. Returns its Python."""
    python = venv / "bin/python"
    for words in (
        ["venv", "--clear", "--without-pip", venv],
        ["pip", "--python", python, "install", "--quiet", "--compile", requirement],
    ):
        subprocess.run([sys.executable, "-m", *words], check=True, capture_output=True)
    return python


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    git = subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.strip()
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB; Linux {platform.release()}, "
        f"Python {platform.python_version()}, {git}. Load: {os.getloadavg()[0]:.1f}."
    )


def at_most(what, figure, limit, unit="×", detail=""):
    """A row of the table of targets."""
    shown = f"{figure:.2f}{unit}" + (f" ({detail})" if detail else "")
    return what, f"at most {limit:g}{unit}", shown, verdict(figure <= limit)


def verdict(met):
    return "met" if met else "**missed**"


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, cells)), "|")
    print(flush=True)


def print_targets(rows):
    print_table(("Measure", "Target", "Figure", "Result"), rows)
