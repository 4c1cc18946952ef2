"""What must be put right in a plan before any of its tasks runs."""

from collections.abc import Iterable, Iterator

from tilldone.rules.commands import is_blank
from tilldone.rules.task import Plan, Task


def problems(plan: Plan, to_run_ids: Iterable[str]) -> list[str]:
    """Duplicate ids, unknown dependencies, blank verify commands and cycles, each with its line.

    Only tasks to run count: a finished task may depend on a row that was archived.
    """
    wanted = set(to_run_ids)
    first: dict[str, Task] = {}
    to_run: dict[str, Task] = {}
    found = []
    for task in plan.tasks:
        if (other := first.setdefault(task.id, task)) is not task and task.id in wanted:
            found.append(
                f"line {task.line}: duplicate id {task.id}, also on line {other.line}. "
                "Give each task its own."
            )
        if task.id in wanted and (task.id not in to_run or to_run[task.id].status == "done"):
            to_run[task.id] = task
    for task in to_run.values():
        found += [
            f"line {task.line}: task {task.id} has the unknown dependency {name}. "
            "Correct it, or remove it if that task was archived."
            for name in task.depends
            if name not in first
        ]
        verify = plan.verify if task.verify is None else task.verify
        if verify is not None and is_blank(verify):
            found.append(
                f"line {task.line}: the verify command of task {task.id} is empty or only a "
                f"comment ({verify[:60]!r}), so it would always pass. Write a real one."
            )
    for cycle in _cycles(to_run):
        steps = " -> ".join(f"{name} (line {to_run[name].line})" for name in cycle)
        found.append(
            f"line {to_run[cycle[0]].line}: dependency cycle: {steps} -> {cycle[0]}. "
            "Remove one of these dependencies."
        )
    return found


def _cycles(tasks: dict[str, Task]) -> Iterator[list[str]]:
    """Cycles that share no task, so that the report is never longer than the plan."""
    seen: set[str] = set()
    for root in tasks:
        path: list[str] = []
        depth: dict[str, int] = {}  # of the tasks on the path
        pending = [iter([root])]
        reported = 0  # the path above this depth leads into a cycle already named
        while pending:
            name = next(pending[-1], None)
            if name is None:
                pending.pop()
                if path:
                    del depth[path.pop()]
                reported = min(reported, len(path))
            elif depth.get(name, -1) >= reported:
                yield path[depth[name] :]
                reported = len(path)
            elif name in tasks and name not in seen:
                seen.add(name)
                depth[name] = len(path)
                path.append(name)
                pending.append(iter(tasks[name].depends))
