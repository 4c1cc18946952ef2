"""Begin, resume, accept and discard the run of a plan."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from tilldone.agents.registry import adapter_for
from tilldone.engine.accepting import commit_message
from tilldone.engine.handover import Handover, Piece
from tilldone.engine.order import (
    Adapters,
    Order,
    changed,
    layered,
    require_installed,
    require_sound,
)
from tilldone.engine.plan_runner import PlanRunner, Watcher
from tilldone.engine.prompts import read_texts
from tilldone.engine.running import place_for
from tilldone.engine.working import GUARDRAILS
from tilldone.errors import BadInput, Refused
from tilldone.formats.guardrails import append_signs
from tilldone.journal import log
from tilldone.journal.follow import task_run
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.routing import Routing, route
from tilldone.rules.settings import Settings
from tilldone.rules.task import Plan
from tilldone.system.files import remove
from tilldone.system.process import end_leftovers
from tilldone.views.ralph_files import records_folder


def arrange(order: Order, plan: Plan) -> tuple[Routing, Settings]:
    """The tasks to run and the plan's settings. Bad input ends here, with nothing made."""
    from_plan = {"verify": plan.verify} if plan.verify else {}
    values = layered(order.saved, from_plan, order.given)
    # Only a flag's cap beats a task's own, so that of tilldone.toml goes into the tasks.
    settings = Settings(**{**values, "max_iterations": order.given.get("max_iterations")})
    if settings.in_place:
        raise BadInput("Each task of a plan needs a worktree of its own. Leave out --in-place.")
    routing = route(
        replace(plan, verify=settings.verify), order.picked, order.everything, settings.jobs
    )
    if routing.problems:
        raise BadInput("\n".join(f"{order.file}: {problem}" for problem in routing.problems[:20]))
    tasks = tuple(
        replace(
            task,
            max_iterations=task.max_iterations or order.saved.get("max_iterations"),
            promise=order.given.get("promise") or task.promise,
        )
        for task in routing.tasks
    )
    return routing._replace(tasks=tasks), settings


def start(
    order: Order, plan: Plan, watchers: Sequence[Watcher] = (), adapters: Adapters = adapter_for
) -> PlanState:
    routing, settings = arrange(order, plan)
    require_sound(settings, adapters)
    if routing.tasks:
        require_installed(settings, adapters)
    with (
        begun(order, routing, settings) as run,
        contextlib.closing(PlanRunner(run, watchers, adapters)) as runner,
    ):
        for watch in watchers:
            watch(runner.plan, runner.plan.start)
        return runner.advance()


@contextlib.contextmanager
def begun(
    order: Order, routing: Routing, settings: Settings, fleet: Mapping[str, str] | None = None
) -> Iterator[Run]:
    """A new run whose journal has its first line, with its lock held."""
    repo = order.repo
    texts = read_texts(settings, repo.root / repo.subdir)
    repo.require_recent_git()
    run = Store(repo).claim(records_folder(repo.root, settings))
    with run.lock():
        place, warnings = place_for(repo, run, settings, order.file)
        started = ev.PlanStarted(
            format=ev.FORMAT,
            id=run.id,
            tasks=routing.tasks,
            left_alone=tuple(replace(task, goal="") for task in routing.left_alone),
            groups=routing.groups,
            settings=settings,
            place=place,
            texts=texts,
            warnings=(*order.warnings, *warnings),
            fleet=dict(fleet or {}),
        )
        with contextlib.closing(log.Writer(run.journal)) as journal:
            journal.append(started)
        yield run


def resume(
    run: Run,
    options: Mapping[str, object],
    watchers: Sequence[Watcher] = (),
    adapters: Adapters = adapter_for,
) -> PlanState:
    with taken_over(run, watchers, adapters) as runner:
        plan = runner.plan
        if plan.start.fleet:
            raise Refused(f"{run.id} belongs to a fleet. Go on with `tilldone resume {run.id}`.")
        return runner.advance() if reopen(runner, options, adapters) else plan


def reopen(
    runner: PlanRunner, options: Mapping[str, object], adapters: Adapters = adapter_for
) -> bool:
    """Record that a run goes on with these options. False for one that has completed."""
    plan = runner.plan
    settings = changed(plan.settings, options)
    if plan.completed:
        return False
    if plan.accepted or plan.discarded:
        fate = "accepted" if plan.accepted else "discarded"
        raise Refused(f"{plan.id} was {fate}. Start a new run with `tilldone run`.")
    require_sound(settings, adapters)
    if not plan.start.fleet:
        require_installed(settings, adapters)
    runner.workspace.repo.require_own_branch(plan.place.branch, plan.base.commit)
    runner.record(ev.Resumed(settings))
    return True


@contextlib.contextmanager
def taken_over(
    run: Run, watchers: Sequence[Watcher] = (), adapters: Adapters = adapter_for
) -> Iterator[PlanRunner]:
    """An earlier run, with its lock held and none of its old processes left."""
    with run.lock(), contextlib.closing(PlanRunner(run, watchers, adapters)) as runner:
        if runner.plan.start.fleet and not runner.plan.stop:
            raise Refused(f"{run.id} is going on, on its fleet. End it with `tilldone stop`.")
        end_leftovers(run.folder, run.checkouts)
        for task in runner.plan.running:
            if (folder := task_run(run, runner.plan.numbers[task]).folder).is_dir():
                end_leftovers(folder)
        yield runner


def accept(run: Run, *, no_commit: bool = False) -> PlanState:
    """Take the tasks that landed, a commit each. The others keep their worktrees and branches."""
    with taken_over(run) as runner, Store(runner.workspace.repo).checkout_lock():
        plan, repo = runner.plan, runner.workspace.repo
        if plan.accepted:
            return plan
        if plan.discarded or not plan.landed:
            why = "was discarded" if plan.discarded else "has landed no task"
            raise Refused(f"{run.id} {why}, so there is nothing to accept.")
        pieces = pieces_of(plan)
        handover = Handover(
            repo=repo,
            run_id=run.id,
            pieces=pieces,
            scratch=run.checkouts / "snapshot",
            kept_out=runner.workspace.borrowed,
            objections=lambda _, commit: runner.queue.objections(commit),
            announce=lambda commit: runner.record(ev.Accepting(commit)),
        )
        commit = plan.accepting.commit if plan.accepting else None
        if not (commit and repo.is_ancestor(commit, "HEAD")):  # else only the record is missing
            commit = None if no_commit else handover.commit()
            if no_commit:
                handover.apply_to_files()
        if commit:
            made = repo.git.split("log", "-z", f"-{len(pieces)}", "--format=%H %B", commit)
            by_message = {text.strip(): name for name, text in (x.split(" ", 1) for x in made)}
            tasks = zip(plan.landings, pieces, strict=True)
            runner.marks.done({m.task: by_message.get(p.message, commit) for m, p in tasks})
        with contextlib.suppress(BadInput):
            signs = (sign for each in plan.landings for sign in plan.states[each.task].signs)
            append_signs(Path(plan.place.root, GUARDRAILS), signs)
        if not plan.stop:
            runner.record(ev.Stopped("interrupted"))
        runner.record(ev.Accepted(commit, plan.completed))
        remove(run.checkouts if plan.completed else run.checkouts / "spare")
        return plan


def pieces_of(plan: PlanState) -> list[Piece]:
    trees = [plan.base.tree, *(each.version.tree for each in plan.landings)]
    return [
        Piece(before, each.version.tree, commit_message(plan.states[each.task]))
        for before, each in zip(trees, plan.landings, strict=False)
    ]


def discard(run: Run) -> PlanState:
    with taken_over(run) as runner:
        plan, repo = runner.plan, runner.workspace.repo
        branches = {state.place.branch: state.base for state in plan.states.values()}
        branches[plan.place.branch] = plan.base
        for branch, base in branches.items():
            repo.require_own_branch(branch, base.commit)
        if not plan.stop:
            runner.record(ev.Stopped("interrupted"))
        if not (plan.discarded or plan.accepted):
            runner.record(ev.Discarded())
        refs = [f"refs/heads/{branch}" for branch in branches]
        refs += [f"refs/tilldone/{state.id}" for state in plan.states.values()]
        if key := plan.start.fleet.get("key"):
            refs += repo.git("for-each-ref", "--format=%(refname)", f"refs/tilldone/{key}/").split()
        repo.git("update-ref", "--stdin", stdin="".join(f"delete {r}\n" for r in refs).encode())
        remove(run.checkouts)
        return plan
