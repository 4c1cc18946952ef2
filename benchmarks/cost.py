"""What the runner itself costs, beside a shell loop and the other runners, with an instant agent.

Run from the project's root: python -m benchmarks.cost

An iteration is the median time from the start of one agent to that of the next, so it holds no
start-up, checkout or proof. Only tilldone and the shell loop commit and check in every iteration;
ralphify runs the check, and the other peers do neither.
"""

import json
import shlex
import sys
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks import rig, runners

PARTS = ("iteration", "long", "memory", "help", "status", "hook")
CHECK = """read -r left < left.txt
[ "$left" = 0 ] || { echo "FAILED: $left parts are missing"; exit 1; }
"""
PROJECT = {"check.sh": CHECK, "left.txt": "all\n"}
# Timed inside the namespace, so that making it is no part of any figure.
STOPWATCH = """for command; do
  began=$EPOCHREALTIME; eval "$command" > /dev/null || exit; echo "took $began $EPOCHREALTIME"
done"""
SHOWN = 10  # iterations on each side of the one whose cost is wanted


def project(size):
    filler = range(size - len(PROJECT))
    return PROJECT | {f"src/{n // 100}/part_{n}.py": f"VALUE = {n}\n" * 20 for n in filler}


def work_through(runner, scratch, calls, first="", watch=None):
    """The agent changes one file a call, and the check fails differently until the last."""
    work = f"{first}\necho $(({calls} - N)) > left.txt; if ((N >= {calls})); then {rig.CLAIM}; fi"
    ran = runner.attempt(scratch, work, calls, calls, watch)
    if len(ran.calls) == calls and (runner.packages or ran.code == 0):
        return ran
    print(f"{runner.name} ended after {len(ran.calls)} of {calls} calls: {ran.output[-500:]}\n")
    return None if runner.packages else sys.exit(1)  # a peer is only left out


def gaps(calls):
    return [later.at - call.at for call, later in pairwise(calls)]


def ms(seconds):
    return f"{seconds * 1000:,.0f} ms"


class Memory:
    """Samples of a process and those below it, in MB."""

    def __init__(self):
        self.peak, self.parent, self.sizes = {}, {}, []

    def __call__(self, root):
        self.root = root.pid
        for process in (root, *root.children(recursive=True)):
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            facts = {words[0]: words[1] for words in map(str.split, lines) if words[1:]}
            if "VmHWM:" in facts:  # else it has just ended
                self.peak[process.pid] = int(facts["VmHWM:"]) / 1024
                self.parent[process.pid] = int(facts["PPid:"])
                if process is root:
                    self.sizes.append((time.time(), int(facts["VmRSS:"]) / 1024))

    def between(self, call):
        """The peaks of the processes between the runner and the agent."""
        pid, total = call.parent, 0
        while pid in self.parent and pid != self.root:
            pid, total = self.parent[pid], total + self.peak[pid]
        return total

    def size_at(self, call):
        return min(self.sizes, key=lambda sample: abs(sample[0] - call.at))[1]


class Cost:
    """Each part prints its figures, and gives its rows for the table of targets."""

    def __init__(self, options, folder):
        self.options, self.folder = options, folder
        self.ours, self.floor = runners.Tilldone(options.python), runners.Floor()
        self.peers = runners.peers(options.peers)
        self.bare = shlex.join([str(options.python), "-c", "pass"])
        self.small = rig.Scratch(folder / "small", project(min(options.files)))

    def iteration(self):
        for size in self.options.files:
            scratch, runs = rig.Scratch(self.folder / str(size), project(size)), defaultdict(list)
            for turn in range(self.options.rounds):  # the peers have no target, so one run will do
                for runner in (self.floor, self.ours, *([] if turn else self.peers)):
                    calls = self.options.iterations // (2 if runner.packages else 1)
                    if ran := work_through(runner, scratch, calls):
                        runs[runner.name].append(ran)
            each = {name: median(g for r in runs[name] for g in gaps(r.calls)) for name in runs}
            rows = [
                (
                    name,
                    ms(each[name]),
                    ms(median(run.calls[0].at - run.began for run in runs[name])),
                    ms(median(run.ended - run.calls[-1].at for run in runs[name])),
                )
                for name in runs
            ]
            header = f"{size:,} files", "An iteration", "Start to first agent", "Last agent to exit"
            rig.print_table(header, rows)
            ours, floor = each[self.ours.name], each[self.floor.name]
            what = f"An iteration on {size:,} files, against the shell loop"
            yield rig.at_most(what, ours / floor, 1.5, detail=f"{ms(ours)}, {ms(floor)}")

    def long(self):
        last, memory = self.options.long, Memory()
        calls = work_through(self.ours, self.small, last + SHOWN, watch=memory).calls
        measures = {
            "time": (lambda near: median(gaps(near)) * 1000, "ms"),
            "memory": (lambda near: median(map(memory.size_at, near)), "MB"),
            "prompt size": (lambda near: median(call.prompt_size for call in near), "characters"),
        }
        for name, (measure, unit) in measures.items():
            early, late = (measure(calls[n - SHOWN : n + SHOWN - 1]) for n in (10, last))
            what = f"Iteration {last:,} against iteration 10: {name}"
            yield rig.at_most(what, late / early, 1.2, detail=f"{late:,.0f}, {early:,.0f} {unit}")

    def memory(self):
        peaks = {}
        for runner in (self.ours, self.floor, *self.peers):
            memory = Memory()
            if ran := work_through(runner, self.small, 3, "sleep 0.3", memory):
                peaks[runner.name] = memory.peak[memory.root], max(map(memory.between, ran.calls))
        rows = [(name, *(f"{size:.0f} MB" for size in sizes)) for name, sizes in peaks.items()]
        rig.print_table(("Peak memory", "The runner", "Between it and the agent"), rows)
        runner, guardian = peaks[self.ours.name]
        apart = f"the runner {runner:.0f}, the guardian {guardian:.0f}"
        yield rig.at_most("A run's peak memory", runner + guardian, 60, " MB", apart)

    def help(self):
        commands = {r.name: self.line(r, "--help") for r in (self.ours, *self.peers)}
        self.small.reset()
        took = self.time(commands)
        rig.print_table(("`--help`", "Time"), [(name, ms(took[name])) for name in took])
        yield self.against_bare("`--help`", took, 6)
        if self.peers:
            best = min((peer.name for peer in self.peers), key=took.get)
            ours, theirs = took[self.ours.name], took[best]
            figure = f"{ms(ours)}; {best}: {ms(theirs)}"
            yield "`--help`", "faster than every peer", figure, rig.verdict(ours < theirs)

    def status(self):
        """One real run, with its journal, record and branch copied under the later numbers."""
        work_through(self.ours, self.small, 3)
        repo, names = self.small.repo, [f"RALPH-{n + 1:03}" for n in range(1, self.options.runs)]
        (journal,) = (self.small.folder / "home").glob("**/RALPH-001/journal.jsonl")
        record = repo.root / ".ralph/runs/RALPH-001.json"
        for name in names:
            for path in (journal, record):
                copy = Path(str(path).replace("RALPH-001", name))
                copy.parent.mkdir(exist_ok=True)
                copy.write_text(path.read_text().replace("RALPH-001", name))
        self.small.update_refs(f"create refs/heads/tilldone/{n} tilldone/RALPH-001" for n in names)
        shown = self.small.run([*self.ours.program, "status"]).output
        assert f"RALPH-{self.options.runs:03} is done" in shown, shown
        took = self.time({self.ours.name: self.line(self.ours, "status")})
        yield self.against_bare(f"`status` with {self.options.runs:,} past runs", took, 12)

    def hook(self):
        repo = self.small.repo
        self.small.reset(files={"RALPH_TASK.md": "---\ntest_command: sh check.sh\n---\n# Finish\n"})
        self.small.run([*self.ours.program, "hooks", "install", "claude"])
        hooks = json.loads(repo.read(".claude/settings.json"))["hooks"]

        def command(event, **payload):
            path = self.folder / f"{event}.json"
            path.write_text(json.dumps({"session_id": "chat", "cwd": str(repo.root), **payload}))
            return f"{{ {hooks[event][0]['hooks'][0]['command']}; }} < {shlex.quote(str(path))}"

        given, content = {"file_path": str(repo.root / "check.sh")}, "A line of text.\n" * 1000
        read = command("PostToolUse", tool_name="Read", tool_input=given, tool_response=content)
        yield self.against_bare("The read hook, with no loop", self.time({"tilldone": read}), 5)
        self.small.run(["bash", "-c", command("UserPromptSubmit", prompt="Start a Ralph loop")])
        took = self.time({"tilldone": read})
        assert "- check.sh: 16,000 bytes" in repo.read(".ralph/context-log.md")
        yield self.against_bare("The read hook, in a loop", took, 5)

    def line(self, runner, word):
        return shlex.join([*map(str, runner.program), word])

    def time(self, commands):
        """The median of each, taking turns with a bare Python start, after one turn to warm up."""
        commands = {"bare Python": self.bare, **commands}
        turns = [*commands.values()] * (1 + self.options.samples)
        ran = self.small.run(["bash", "-c", STOPWATCH, "stopwatch", *turns])
        assert ran.code == 0, ran.output
        laps = [line.split() for line in ran.output.splitlines() if line.startswith("took ")]
        took = [float(ended) - float(began) for _, began, ended in laps][len(commands) :]
        return {name: median(took[n :: len(commands)]) for n, name in enumerate(commands)}

    def against_bare(self, what, took, limit):
        ours, bare = took[self.ours.name], took["bare Python"]
        what += ", against a bare Python start"
        return rig.at_most(what, ours / bare, limit, detail=f"{ms(ours)}, {ms(bare)}")


def main(argv=None):
    parser = rig.parser(__doc__, PARTS)
    runners.add_option(parser)
    parser.add_argument("--files", type=int, nargs="+", default=[1000, 50_000], help="in the tree")
    parser.add_argument("--iterations", type=int, default=12, help="in a run; half for a peer")
    parser.add_argument("--rounds", type=int, default=2, help="runs at each size")
    parser.add_argument("--long", type=int, default=1000, help="the late iteration")
    parser.add_argument("--runs", type=int, default=1000, help="past runs, for `status`")
    parser.add_argument("--samples", type=int, default=7, help="of each short command")
    options = parser.parse_args(argv)
    if options.iterations < 4 or options.long < SHOWN:
        parser.error(f"give at least 4 --iterations, and a --long of at least {SHOWN}")
    with rig.workshop(options) as folder:
        cost = Cost(options, folder)
        rig.print_targets([row for part in options.parts for row in getattr(cost, part)()])


if __name__ == "__main__":
    main()
