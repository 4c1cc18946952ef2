"""Measure solve rate and cost per solved task with a real agent. This spends your money.

Run from the project's root: python -m benchmarks.live.run --agent claude --max-cost 5
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path

import tilldone
from benchmarks import rig
from tests.support.repos import Repo
from tilldone.agents.adapter import Request
from tilldone.agents.process import run_agent
from tilldone.agents.registry import NAMES, adapter_for
from tilldone.rules.stream import Spent
from tilldone.system.process import Guardian
from tilldone.system.workdir import Workdir, shell

PROMISE = "<promise>COMPLETE</promise>"
PROMPT = "{goal}\n\nCheck your work with `{verify}`. When all is done, end with " + PROMISE + "\n"
AGENT_SECONDS, CHECK_SECONDS = 1800, 600  # tilldone's own defaults


class Unmeasurable(Exception):
    """Going on would spend money on figures that say nothing of the work."""


@dataclass
class Task:
    folder: Path
    goal: str
    verify: str
    judge: str


@dataclass
class Result:
    solved: bool
    said_done: bool
    cost: float
    calls: int
    seconds: float


def read_tasks(folder):
    for path in sorted(folder.glob("*/task.toml")):
        try:
            task = Task(path.parent.resolve(), **tomllib.loads(path.read_text()))
        except (TypeError, ValueError) as error:
            raise Unmeasurable(f"{path} must give goal, verify and judge: {error}") from None
        if not all((task.folder / part).is_dir() for part in ("project", "hidden")):
            raise Unmeasurable(f"{task.folder} must hold the folders project and hidden.")
        if is_solved(task, task.folder / "project"):
            raise Unmeasurable(f"The hidden tests of {task.folder} pass before any work.")
        yield task


def passes(command, root, logs):
    with Guardian(logs) as guardian:
        workdir = Workdir(root, root, os.environ, guardian)
        return workdir.run(shell(command), stdout=logs / "check", timeout=CHECK_SECONDS).code == 0


def is_solved(task, work):
    """The hidden tests are laid over a copy, so that they are never in an agent's checkout."""
    with tempfile.TemporaryDirectory() as name:
        copy = Path(name) / "project"
        shutil.copytree(work, copy, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(task.folder / "hidden", copy, dirs_exist_ok=True)
        return passes(task.judge, copy, copy.parent)


def bare_loop(task, repo, options, share, cap=None):
    """The same prompt to a fresh agent, until the promise is there and verify passes."""
    logs, cost, prompt = repo.root.parent, 0.0, PROMPT.format(**vars(task))
    (logs / "prompt").write_text(prompt)
    for calls in range(1, (cap or options.max_iter) + 1):
        left = share - cost
        request = Request(
            role="worker", prompt=prompt, prompt_file=logs / "prompt", root=repo.root,
            cwd=repo.root, iteration=calls, model=options.model, max_cost=left,
        )  # fmt: skip

        def overspent(events, left=left):
            return any(isinstance(e, Spent) and (e.usage.cost or 0) >= left for e in events)

        with Guardian(logs) as guardian:
            workdir = Workdir(repo.root, repo.root, os.environ, guardian)
            adapter = adapter_for(options.agent)(request)
            turn = run_agent(adapter, workdir, logs / f"call-{calls}", AGENT_SECONDS, overspent)
        if turn.fault and turn.fault.kind != "overflow":
            raise Unmeasurable(turn.fault.message)
        if turn.usage.cost is None:
            raise Unmeasurable(f"A call gave no cost, so the cap cannot be kept. {turn.error}")
        cost += turn.usage.cost
        done = PROMISE in turn.message and passes(task.verify, repo.root, logs)
        if done or cost >= share:
            break
    return done, cost, calls


def single_attempt(task, repo, options, share):
    return bare_loop(task, repo, options, share, cap=1)


def with_tilldone(task, repo, options, share):
    goal = repo.root.parent / "PROMPT.md"  # a typed goal would be cut if it were long
    goal.write_text(task.goal)
    record = tilldone.run(
        goal, cwd=repo.root, agent=options.agent, verify=task.verify,
        max_cost=round(share, 6), max_iterations=options.max_iter,
        **({"model": options.model} if options.model else {}),
    )  # fmt: skip
    if record["stop_reason"] in ("agent_error", "interrupted"):
        raise Unmeasurable(record["detail"])
    repo.git("read-tree", "--reset", "-u", record["commit"])  # finished or not, like the others
    return record["completed"], record["usage"]["cost"] or 0, record["iterations"]


WAYS = {"single attempt": single_attempt, "bare loop": bare_loop, "tilldone": with_tilldone}


def attempt(way, task, options, share):
    with tempfile.TemporaryDirectory(prefix="live-") as name:
        os.environ["TILLDONE_STATE_DIR"] = f"{name}/state"
        repo = Repo.create(Path(name) / "project")
        shutil.copytree(task.folder / "project", repo.root, symlinks=True, dirs_exist_ok=True)
        repo.commit({})
        began = time.monotonic()
        said_done, cost, calls = WAYS[way](task, repo, options, share)
        seconds = time.monotonic() - began
        return Result(is_solved(task, repo.root), said_done, cost, calls, seconds)


def measure(options, rounds):
    """Adds to `rounds` only a task that every way has tried, so that they stay comparable."""
    tasks = list(read_tasks(options.tasks)) * options.repeat
    if not tasks:
        raise Unmeasurable(f"No folder in {options.tasks} has a task.toml.")
    share, spent = options.max_cost / len(tasks) / len(WAYS), 0.0
    print(f"{len(tasks) * len(WAYS)} trials, each with ${share:.2f} to spend.", file=sys.stderr)
    for task in tasks:
        results = {}
        for way in WAYS:
            if spent >= options.max_cost:
                raise Unmeasurable(f"${spent:.2f} is spent, which reaches --max-cost.")
            results[way] = attempt(way, task, options, min(share, options.max_cost - spent))
            spent += results[way].cost
            print(f"{task.folder.name}, {way}: {results[way]}", file=sys.stderr)
        rounds.append(results)


def summary(results):
    solved, cost = sum(r.solved for r in results), sum(r.cost for r in results)
    return (
        f"{solved} of {len(results)}",
        sum(r.said_done and not r.solved for r in results),
        sum(r.calls for r in results),
        f"${cost:.2f}",
        f"${cost / solved:.3f}" if solved else "none solved",
        f"{sum(r.seconds for r in results):.0f} s",
    )


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", required=True, choices=NAMES, help="it uses its own login")
    parser.add_argument("--max-cost", required=True, type=float, metavar="USD", help="in all")
    parser.add_argument("--model")
    parser.add_argument("--tasks", type=Path, default=Path(__file__).with_name("tasks"))
    parser.add_argument("--max-iter", type=int, default=10, help="for both loops")
    parser.add_argument("--repeat", type=int, default=1, help="trials of each task, each way")
    options, rounds, problem = parser.parse_args(argv), [], None
    if not (0 < options.max_cost < float("inf") and min(options.max_iter, options.repeat) > 0):
        parser.error("--max-cost, --max-iter and --repeat must be numbers above 0")
    if not adapter_for(options.agent).measures_cost(options.model):
        parser.error(f"the cost of {options.agent} cannot be measured; try another --model")
    try:
        measure(options, rounds)
    except (Unmeasurable, tilldone.TilldoneError, KeyboardInterrupt) as error:
        problem = f"Stopped early. {error}"
    if rounds:
        print(f"{options.agent}, {options.model or 'its default model'}. {rig.hardware()}\n")
        header = "", "Solved", "Falsely done", "Worker calls", "Cost", "Cost per solved", "Time"
        rig.print_table(header, [(way, *summary([r[way] for r in rounds])) for way in WAYS])
    return problem


if __name__ == "__main__":
    sys.exit(main())
