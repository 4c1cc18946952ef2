"""The rules of revising and of taking a part, as tables and as properties."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.simulation import APPROVED, REJECTED, Simulation, solved
from tilldone.rules import events as ev
from tilldone.rules import revising, taking
from tilldone.rules.plan_state import PlanState
from tilldone.rules.settings import Settings
from tilldone.rules.task import Task

BASE = ev.Version("base", "base")
PLACE = ev.Place(root="/", subdir="", base=BASE, branch="b", worktree="/")


def plan_of(*tasks, **settings):
    start = ev.PlanStarted(
        format=1, id="R", tasks=tasks, settings=Settings(**settings), place=PLACE
    )
    return PlanState(start)


def land(plan, task):
    plan.apply(ev.Merged(task, ev.Version(task, task)))
    plan.apply(ev.Landed(0))


def resume(plan, **settings):
    plan.apply(ev.Resumed(replace(plan.settings, **settings)))


@given(
    settings=st.fixed_dictionaries(
        {"fierce": st.booleans(), "no_gate": st.booleans(), "max_iterations": st.integers(1, 3)}
    ),
    criteria=st.sampled_from([(), ("It works",)]),
    rounds=st.lists(st.tuples(st.sampled_from("ab"), st.booleans()), min_size=1, max_size=4),
)
def test_each_request_gets_a_worker_and_a_verdict_of_its_own(settings, criteria, rounds):
    run = Simulation(criteria=criteria, **settings).play(solved(tree="a"))
    for number, (tree, approves) in enumerate(rounds):
        assert revising.why_not(run.state) is None
        run.record(revising.request(run.state, f"Request {number}", None, None, None))
        assert not run.state.completed
        assert f"Request {number}" in run.resume().prompt()
        run.steps.clear()
        run.play(solved(tree=tree, verdict=APPROVED if approves else REJECTED))
        assert (run.steps.count("work"), run.steps.count("gate")) == (1, 1)
        assert run.state.completed == approves
        if not approves:
            assert "not finished" in revising.why_not(run.state)
            return


@given(st.data())
def test_every_task_is_taken_once_and_never_before_what_it_needs(data):
    names = "abcdef"
    tasks = []
    for index, name in enumerate(names):
        needs = [each for each in names[:index] if data.draw(st.booleans())]
        tasks.append(Task(goal="", id=name, depends=tuple(needs)))
    plan = plan_of(*tasks)
    order = []

    def accept(named):
        chosen = taking.chosen(plan, named)
        assert set(named) <= {*chosen, *plan.taken}
        allowed = {*named, *taking.needs_of(plan, named)}
        assert not named or all(
            {t, plan.owner_of(t)} & allowed or needed(t, chosen) for t in chosen
        )
        if chosen:
            plan.apply(ev.Accepted("commit", tasks=dict.fromkeys(chosen, "commit")))
            assert bool(plan.accepted) == (not plan.to_take)
        assert not [change for change in plan.to_take if plan.owner_of(change) in chosen]
        order.extend(chosen)

    def needed(task, chosen):
        return task in taking.needs_of(plan, chosen)

    for _ in range(12):
        action = data.draw(st.sampled_from(["land", "land", "revise", "accept"]))
        ready = plan.schedule().take(9)
        if action == "land" and ready:
            resume(plan)
            land(plan, data.draw(st.sampled_from(ready)))
        elif action == "revise" and plan.merged:
            task = data.draw(st.sampled_from([None, *plan.merged]))
            if revising.why_not(plan, task) is None:
                revised = revising.request(plan, "More", task, None, None)
                assert revised.tasks and not set(revised.tasks) & set(plan.taken)
                plan.apply(revised)
        elif action == "accept" and plan.merged:
            accept([data.draw(st.sampled_from(list(plan.merged)))])
    while ready := plan.schedule().take(1):
        land(plan, ready[0])
    accept([])

    assert sorted(order) == sorted(plan.tasks)
    for position, task in enumerate(order):
        assert set(plan.tasks[task].depends) <= set(order[:position])


@pytest.mark.parametrize(
    ("at_start", "on_resume", "caps"),
    [
        (None, None, [1, 10, 30]),
        (None, 2, [2, 10, 30]),
        (None, 20, [20, 20, 30]),
        (5, 3, [3, 3, 3]),
    ],
)
def test_a_resume_cuts_no_cap_unless_the_plan_has_one_cap_for_all(at_start, on_resume, caps):
    own = {"a": 1, "b": None, "c": 30}
    tasks = [Task(goal="", id=name, max_iterations=cap) for name, cap in own.items()]
    plan = plan_of(*tasks, max_iterations=at_start)
    resume(plan, max_iterations=on_resume)
    assert [plan.settings_of(name).iteration_limit for name in own] == caps


def test_a_resume_after_a_kill_does_not_promise_the_tasks_that_failed():
    plan = plan_of(
        Task(goal="", id="a"), Task(goal="", id="b", depends=("a",)), Task(goal="", id="c")
    )
    plan.apply(ev.TaskStopped("a", "stuck"))
    resume(plan)
    assert [task.id for task in plan.still_to_run] == ["c"]


def test_a_paused_plans_clock_runs_until_its_tasks_rest():
    plan = plan_of(Task(goal="", id="a"))
    plan.apply(ev.Asked("pause", at=10))
    plan.apply(ev.Progress(activity="Finishing", at=20))
    plan.apply(ev.Progress(at=30))
    plan.apply(ev.Asked("go_on", at=500))
    assert plan.seconds == 20
