"""How near a plan comes to the ideal time, and how reading and scheduling grow with its length.

Run from the project's root: python -m benchmarks.plans
"""

import json
import math
import time

from benchmarks import rig, runners
from tests.support.plans import row, table
from tilldone.formats.reader import read_file
from tilldone.rules.schedule import Schedule
from tilldone.rules.task_selection import select_tasks

PARTS = ("parallel", "growth")


def needs(n):
    """Tasks are numbered from 1, and each needs up to two earlier ones."""
    return [f"T{other}" for other in sorted({n // 2, n // 3} - {0})]


def plans_md(numbers):
    return table(*(row(f"T{n}", depends=", ".join(needs(n)) or "-") for n in numbers))


def prd_json(numbers):
    stories = [
        {"id": f"T{n}", "title": f"Make part {n}", "dependsOn": needs(n), "passes": False}
        for n in numbers
    ]
    return json.dumps({"userStories": stories}, indent=2)


def checklist(numbers):
    return "# Plan\n\n" + "".join(
        f"- [ ] Make part {n} <!-- group: {n // 8} -->\n" for n in numbers
    )


FORMATS = {"Plans.md": plans_md, "prd.json": prd_json, "fix_plan.md": checklist}


def read_and_schedule(path, size, jobs):
    """The processor time that it takes to read the file and see every task through."""
    began = time.process_time()
    selection = select_tasks(read_file(path).plan, (), False, jobs)
    schedule = Schedule({task.id: task.depends for task in selection.tasks}, selection.groups)
    running, merged = schedule.take(jobs), 0
    while running:
        schedule.settle(running.pop(0), "merged")
        running += schedule.take(jobs)
        merged += 1
    took = time.process_time() - began
    assert merged == size and not selection.problems, (merged, selection.problems)
    return took


def growth(options, folder):
    sizes = options.size, options.size * 10
    for name, write in FORMATS.items():
        paths = {size: folder / str(size) / name for size in sizes}
        for size, path in paths.items():
            path.parent.mkdir(exist_ok=True)
            path.write_text(write(range(1, size + 1)))
        turns = [
            [read_and_schedule(path, size, options.jobs) for size, path in paths.items()]
            for _ in range(options.samples)
        ]
        short, long = map(min, zip(*turns, strict=True))
        what = f"Reading and scheduling {sizes[1]:,} tasks against {sizes[0]:,}: {name}"
        yield rig.at_most(what, long / short, 12, detail=f"{long * 1e3:.0f}, {short * 1e3:.0f} ms")


def parallel(options, folder):
    plan = table(*(row(f"T{n}") for n in range(options.tasks)))
    scratch = rig.Scratch(folder / "parallel", {"Plans.md": plan})
    scratch.reset(f'sleep {options.seconds}; echo made > "$TILLDONE_TASK_ID.txt"; {rig.CLAIM}')
    words = ["run", "Plans.md", "--agent", "claude", "--jobs", options.jobs]
    ran = scratch.run([*runners.Tilldone(options.python).program, *words])
    landed = scratch.repo.read("Plans.md").count("cc:done")
    assert ran.code == 0 and landed == len(ran.calls) == options.tasks, ran.output
    took, ideal = ran.ended - ran.began, math.ceil(options.tasks / options.jobs) * options.seconds
    what = (
        f"{options.tasks} tasks of {options.seconds:g} s, {options.jobs} at once, against the ideal"
    )
    yield rig.at_most(what, took / ideal, 1.25, detail=f"{took:.1f}, {ideal:g} s")


def main(argv=None):
    parser = rig.parser(__doc__, PARTS)
    parser.add_argument("--tasks", type=int, default=32, help="in the plan that is run")
    parser.add_argument("--seconds", type=float, default=15, help="that each agent waits")
    parser.add_argument("--jobs", type=int, default=8, help="tasks at once")
    parser.add_argument("--size", type=int, default=1000, help="of the shorter plan that is read")
    parser.add_argument("--samples", type=int, default=7, help="of each reading; the best counts")
    options = parser.parse_args(argv)
    parts = {"parallel": parallel, "growth": growth}
    with rig.workshop(options) as folder:
        rig.print_targets([row for part in options.parts for row in parts[part](options, folder)])


if __name__ == "__main__":
    main()
