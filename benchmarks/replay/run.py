"""Play a repository's last commits as a scripted worker, and count how many tilldone accepts.

Run from the project's root: python -m benchmarks.replay.run REPOSITORY --verify COMMAND
"""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

AGENT = Path(__file__).with_name("scripted_agent.sh")
MOST_ITERATIONS = 2  # the worker has nothing more to try
UNCOUNTED = ("empty", "red before", "red after")


class CannotReplay(Exception):
    """The repository or a command is not usable. The message says why."""


@dataclass(frozen=True)
class Change:
    """The work to be played: a commit, or all that lies between two tags."""

    name: str
    before: str
    after: str
    goal: str


@dataclass(frozen=True)
class Result:
    outcome: str  # "completed", one of UNCOUNTED, or a stop reason or "ERROR" in capitals
    iterations: int = 0
    gate_calls: int = 0
    amendments: tuple[str, ...] = ()  # the kind of each
    detail: str = ""

    @property
    def at_once(self):
        return self.outcome == "completed" and self.iterations == 1


class Clone:
    """A scratch clone, in which everything happens. The given repository is only read."""

    def __init__(self, source, folder, options):
        self.folder = folder
        self.root = folder / "project"
        self.options = options
        self.env = {name: text for name, text in os.environ.items() if not name.startswith("GIT_")}
        self.kept = []  # what --prepare made
        self.passes = {}  # whether the suite passes, by commit
        self.root.mkdir()
        self.tip = self.git("-C", source, "rev-parse", "--verify", f"{options.until}^{{commit}}")
        self.git("clone", "--quiet", "--no-hardlinks", "--no-checkout", source, ".")
        self.git("remote", "remove", "origin")
        self.git("config", "user.name", "Replay")
        self.git("config", "user.email", "replay@example.invalid")
        self.check_out(self.tip)

    def git(self, *args):
        done = subprocess.run(
            ["git", *args], cwd=self.root, env=self.env, capture_output=True, check=False
        )
        if done.returncode:
            raise CannotReplay(f"git {shlex.join(args)}: {os.fsdecode(done.stderr).strip()}")
        return done.stdout.decode(errors="replace").rstrip("\n")

    def run(self, argv, log, timeout=None):
        """Return the exit status, or None for a timeout. Errors go to a file beside `log`."""
        with log.open("wb") as output, log.with_suffix(".err").open("wb") as errors:
            process = subprocess.Popen(
                argv,
                cwd=self.root,
                env=self.env,
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
            )
        try:
            return process.wait(timeout)
        except subprocess.TimeoutExpired:
            return None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def prepare(self, command):
        """Install the dependencies once, and keep them for every commit."""
        log = self.folder / "prepare.log"
        if self.run(["bash", "-c", command], log) != 0:
            raise CannotReplay(f"--prepare failed: {last_errors(log)}")
        made = self.git("ls-files", "--others", "--directory", "-z").split("\0")
        self.kept = [f"/{path}" for path in made if path]
        exclude = self.root / ".git/info/exclude"
        exclude.parent.mkdir(exist_ok=True)
        exclude.write_text("".join(f"{path}\n" for path in self.kept))

    def check_out(self, commit):
        self.git("checkout", "--quiet", "--force", "-B", "replay", commit)
        self.git("clean", "-qffdx", *(f"--exclude={path}" for path in self.kept))

    def is_green(self, commit):
        """Whether the suite passes when it is run by hand, with no part of tilldone."""
        if commit not in self.passes:
            self.check_out(commit)
            log = self.folder / f"suite-{commit[:10]}.log"
            code = self.run(["bash", "-c", self.options.verify], log, self.options.timeout)
            self.passes[commit] = code == 0
        return self.passes[commit]


def last_errors(log):
    return log.with_suffix(".err").read_text(errors="replace")[-600:].strip()


def last_commits(clone, count):
    """Follow first parents, so that a merged branch is one change."""
    lines = clone.git("rev-list", "--first-parent", "--parents", f"--max-count={count}", clone.tip)
    for line in lines.splitlines():
        commit, *parents = line.split()
        if parents:
            subject = clone.git("log", "-1", "--format=%s", commit)
            yield Change(commit[:10], parents[0], commit, f"Make this change: {subject}")


def last_releases(clone, count):
    newer = nearest_tag(clone, clone.tip)
    for _ in range(count):
        if not newer:
            return
        older = nearest_tag(clone, f"refs/tags/{newer}^")
        if older:
            before = clone.git("rev-parse", f"refs/tags/{older}^{{commit}}")
            after = clone.git("rev-parse", f"refs/tags/{newer}^{{commit}}")
            yield Change(f"{older}..{newer}", before, after, f"Make the release {newer}")
        newer = older


def nearest_tag(clone, revision):
    try:
        return clone.git("describe", "--tags", "--abbrev=0", revision)
    except CannotReplay:  # there is no earlier tag
        return None


def replay(clone, change):
    if not clone.git("diff-tree", "--name-only", change.before, change.after):
        return Result("empty")
    if not clone.is_green(change.after):
        return Result("red after")
    if not clone.is_green(change.before):
        return Result("red before")

    folder = Path(tempfile.mkdtemp(prefix=f"{change.after[:10]}-", dir=clone.folder))
    patch = folder / "work.patch"
    clone.git("diff-tree", "--binary", f"--output={patch}", change.before, change.after)
    clone.check_out(change.before)
    clone.env["TILLDONE_STATE_DIR"] = str(folder / "state")
    argv = [
        *(clone.options.python, "-P", "-m", "tilldone", "run", change.goal, "--json"),
        *("--verify", clone.options.verify),
        *("--verify-timeout", f"{clone.options.timeout}s"),
        *("--agent-cmd", shlex.join(["bash", str(AGENT), str(folder)])),
        *("--max-iter", str(MOST_ITERATIONS)),
    ]
    clone.run(argv, folder / "record.json")
    result = read_result(clone, change, folder)
    if result.at_once or not clone.options.keep:
        shutil.rmtree(folder, ignore_errors=True)
    return result


def read_result(clone, change, folder):
    try:
        record = json.loads((folder / "record.json").read_text())
        proof = record["proof"]
        roles = (folder / "calls").read_text().split()
    except (ValueError, KeyError, FileNotFoundError):
        return Result("ERROR", detail=last_errors(folder / "record.json"))

    if not record["completed"]:
        outcome = record["stop_reason"].upper()
        detail = " ".join(proof["objections"]) or record["detail"] or ""
    elif differing := clone.git("diff-tree", "-r", "--name-only", change.after, record["commit"]):
        outcome = "ERROR"  # a success with other files than the commit's proves nothing
        detail = f"What was handed over differs from the commit in: {differing}"
    else:
        outcome = "completed"
        detail = ""
    kinds = tuple(amendment["kind"] for amendment in proof.get("amendments", ()))
    return Result(outcome, record["iterations"], roles.count("gate"), kinds, detail)


def print_result(change, result):
    line = f"{change.name:12} {result.outcome:14}"
    if result.outcome not in UNCOUNTED:
        line += f" iterations {result.iterations}, gate calls {result.gate_calls}"
        line += f", amendments {len(result.amendments)}"
    if result.amendments:
        kinds = sorted(Counter(result.amendments).items())
        line += f" ({', '.join(f'{count} {kind}' for kind, count in kinds)})"
    print(line.rstrip(), flush=True)
    if result.detail:
        print(f"    {result.detail[:600]!r}", flush=True)


def print_totals(title, results):
    counted = [result for result in results if result.outcome not in UNCOUNTED]
    outcomes = Counter(result.outcome for result in results)
    print(f"\n{title} counted: {len(counted)}")
    print(f"  completed in one iteration: {sum(result.at_once for result in counted)}")
    print(f"  asked the gate: {sum(result.gate_calls > 0 for result in counted)}")
    print(f"  amended the checks: {sum(bool(result.amendments) for result in counted)}")
    print(f"  not counted: {', '.join(f'{outcomes[name]} {name}' for name in UNCOUNTED)}\n")


def replay_all(clone, title, changes):
    results = []
    for change in changes:
        results.append(replay(clone, change))
        print_result(change, results[-1])
    if results:
        print_totals(title, results)
    return results


def parse(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("repository", type=Path)
    add("--verify", required=True, metavar="CMD", help="its test command")
    add("--prepare", metavar="CMD", help="installs its dependencies, once, in the clone")
    add("--commits", type=int, default=10, metavar="N", help="how many commits (default: 10)")
    add("--releases", type=int, default=0, metavar="N", help="how many spans between tags")
    add("--until", default="HEAD", metavar="REV", help="the newest commit to play")
    add("--timeout", type=int, default=600, metavar="SECONDS", help="for one run of the suite")
    add("--python", type=os.path.abspath, default=sys.executable, help="use this one's tilldone")
    add("--keep", action="store_true", help="keep the clone, and the runs that did not complete")
    return parser.parse_args(argv)


def main(argv=None):
    """Return 0 if every counted change completed at once, 1 if not, and 2 if none was counted."""
    options = parse(argv)
    folder = Path(tempfile.mkdtemp(prefix="replay-")).resolve()
    print("The worker and the gate are scripted. The gate approves everything.\n", flush=True)
    try:
        clone = Clone(str(options.repository.resolve()), folder, options)
        if options.prepare:
            clone.prepare(options.prepare)
        results = replay_all(clone, "Commits", last_commits(clone, options.commits))
        results += replay_all(clone, "Releases", last_releases(clone, options.releases))
    except CannotReplay as error:
        print(error, file=sys.stderr)
        return 2
    finally:
        if options.keep:
            print(f"Kept in {folder}")
        else:
            shutil.rmtree(folder, ignore_errors=True)

    counted = [result for result in results if result.outcome not in UNCOUNTED]
    if not counted:
        print("Nothing was counted. Use --keep to read the suite's output.", file=sys.stderr)
        return 2
    return int(not all(result.at_once for result in counted))


if __name__ == "__main__":
    sys.exit(main())
