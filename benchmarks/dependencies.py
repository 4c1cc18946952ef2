"""What a big dependency folder costs a plan, in time and on the disk, beside a shell loop.

Run from the project's root: python -m benchmarks.dependencies

The same plan runs with and without a `node_modules`. The difference is given in plain copies: the
time of one `cp -a` of that folder, taken between the runs. Processor time counts every process that
was waited for, and says more than the clock does on a busy machine. The shell loop gives each task
a worktree with one copy, and proves nothing.
"""

import os
import resource
import shutil
import time
from statistics import median
from typing import NamedTuple

from benchmarks import rig, runners
from tests.support.plans import row, table

PARTS = ("time", "disk")
FOLDER = "node_modules"
FILES_IN_A_PACKAGE = 20  # half of them in a subfolder
WORK = f'[[ $TILLDONE_TASK_ID = F* ]] || echo made > "$TILLDONE_TASK_ID.txt"; {rig.CLAIM}'
SHELL_LOOP = f"""for task; do
  git worktree add -q --detach "$HOME/$task" || exit
  [ ! -d {FOLDER} ] || cp -a {FOLDER} "$HOME/$task"
  (cd "$HOME/$task" && TILLDONE_TASK_ID=$task claude -p <<< "Make $task" && test -f "$task.txt" &&
    git add -A && git commit -qm "$task") || exit
  git merge -q "$(git -C "$HOME/$task" rev-parse HEAD)" && git worktree remove -f "$HOME/$task"
done"""


class Took(NamedTuple):
    processor: float
    clock: float


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(scratch, argv):
    processor = processor_seconds()
    began = time.monotonic()
    ran = scratch.run(argv)
    assert ran.code == 0, ran.output
    return Took(processor_seconds() - processor, time.monotonic() - began)


def middle(samples):
    return Took(*map(median, zip(*samples, strict=True)))


def write_packages(folder, files):
    for number in range(files):
        package, place = divmod(number, FILES_IN_A_PACKAGE)
        parent = folder / f"package-{package}"
        if place % 2:
            parent /= "lib"
        parent.mkdir(parents=True, exist_ok=True)
        (parent / f"part-{place}.js").write_text(f"exports.value = {number};\n" * 50)


def copies_under(folder):
    """Count the dependency folders, whole or not. One that moves meanwhile counts once."""
    found = set()
    for parent, names, _ in os.walk(folder):
        if FOLDER in names:
            found.add(os.stat(f"{parent}/{FOLDER}").st_ino)
        names[:] = [name for name in names if name not in (FOLDER, ".git", "runs")]
    return len(found)


class Dependencies:
    """Each part prints its figures, and gives its rows for the table of targets."""

    def __init__(self, options, folder):
        self.options = options
        self.scratch = rig.Scratch(folder / "plan", {".gitignore": f"{FOLDER}\n"})
        self.packages = folder / FOLDER
        self.installed = self.scratch.repo.root / FOLDER
        self.program = runners.Tilldone(options.python).program
        write_packages(self.packages, options.files)

    def time(self):
        tasks = [f"T{number}" for number in range(self.options.tasks)]
        commands = {"shell loop": ["bash", "-c", SHELL_LOOP, "loop", *tasks]}
        for jobs in self.options.jobs:
            commands[f"tilldone, --jobs {jobs}"] = self.run_plan(jobs)
        units = []
        added = {name: [] for name in commands}
        for _ in range(self.options.rounds):
            for name, argv in commands.items():
                self.start_over(tasks)
                bare = timed(self.scratch, argv)
                self.start_over(tasks)
                units.append(timed(self.scratch, ["cp", "-a", self.packages, self.installed]))
                laden = timed(self.scratch, argv)
                added[name].append(Took(laden.processor - bare.processor, laden.clock - bare.clock))

        unit = middle(units)
        rows = [("one `cp -a`", *(f"{seconds:.2f} s" for seconds in unit))]
        targets = []
        for name, samples in added.items():
            took = middle(samples)
            pairs = zip(took, unit, strict=True)
            rows.append((name, *(f"{all_ / one:.1f} copies ({all_:.2f} s)" for all_, one in pairs)))
            if name != "shell loop":
                what = f"Processor time that the files add to {len(tasks)} tasks: {name}"
                targets.append(rig.at_most(what, took.processor / unit.processor, 10, " copies"))
        rig.print_table((f"{self.options.files:,} files add", "Processor", "Clock"), rows)
        return targets

    def disk(self):
        """Every second task fails."""
        tasks = [f"{'TF'[number % 2]}{number}" for number in range(self.options.tasks)]
        for jobs in self.options.jobs:
            self.start_over(tasks)
            shutil.copytree(self.packages, self.installed)
            what = f"Copies on disk at once, with half of {len(tasks)} tasks failing: --jobs {jobs}"
            yield rig.at_most(what, self.most_copies(jobs, len(tasks)), jobs + 2, " copies")

    def most_copies(self, jobs, tasks):
        home = self.scratch.folder / "home"
        counts = []
        ran = self.scratch.run(self.run_plan(jobs), lambda _: counts.append(copies_under(home)))
        assert self.scratch.repo.read("Plans.md").count("blocked") == tasks // 2, ran.output
        return max(*counts, copies_under(home))

    def start_over(self, tasks):
        self.scratch.reset(WORK, {"Plans.md": table(*(row(task, cap=1) for task in tasks))})

    def run_plan(self, jobs):
        return [*self.program, "run", "Plans.md", "--agent", "claude", "--jobs", jobs]


def main(argv=None):
    parser = rig.parser(__doc__, PARTS)
    parser.add_argument("--files", type=int, default=15_000, help="in the dependency folder")
    parser.add_argument("--tasks", type=int, default=8, help="in the plan")
    parser.add_argument("--jobs", type=int, nargs="+", default=[1, 4], help="tasks at once")
    parser.add_argument("--rounds", type=int, default=3, help="of each timing; the median counts")
    options = parser.parse_args(argv)
    with rig.workshop(options) as folder:
        measures = Dependencies(options, folder)
        rig.print_targets([row for part in options.parts for row in getattr(measures, part)()])


if __name__ == "__main__":
    main()
