from hypothesis import given
from hypothesis import strategies as st

from tilldone.rules.schedule import Schedule
from tilldone.rules.task import Plan, Task
from tilldone.rules.task_selection import select_tasks


@st.composite
def graphs(draw):
    names = [f"t{n}" for n in range(draw(st.integers(1, 10)))]
    needs = {
        name: draw(st.lists(st.sampled_from(names[:index]), max_size=3)) if index else []
        for index, name in enumerate(names)
    }
    return {name: needs[name] for name in draw(st.permutations(names))}


@given(graphs(), st.integers(1, 4), st.randoms())
def test_exactly_the_tasks_whose_needs_merged_run_and_no_slot_idles(needs, jobs, random):
    schedule, running, merged, failed = Schedule(needs), [], set(), set()
    setbacks = 5
    while running := running + schedule.take(jobs):
        assert len(running) == len(set(running)) == schedule.running <= jobs
        ready = {task for task in needs if set(needs[task]) <= merged} - merged - failed
        assert len(running) == jobs or ready <= set(running)
        task = running.pop(random.randrange(len(running)))
        outcome = random.choice(["merged", "merged", "failed", *["again"] * bool(setbacks)])
        assert set(needs[task]) <= merged and task not in merged | failed
        schedule.settle(task, outcome)
        setbacks -= outcome == "again"
        {"merged": merged, "failed": failed, "again": set()}[outcome].add(task)
    assert all(not set(needs[task]) <= merged for task in needs.keys() - merged - failed)


def test_a_task_that_is_rolled_back_holds_its_dependents_again():
    schedule = Schedule({"a": [], "b": ["a"]})
    assert schedule.take(2) == ["a"]
    schedule.settle("a", "merged")
    schedule.settle("a", "again")
    assert schedule.take(2) == ["a"]
    schedule.settle("a", "merged")
    assert schedule.take(2) == ["b"]


def test_a_group_waits_for_the_one_before_it_to_end_however_it_ends():
    schedule = Schedule({"a": [], "b": [], "c": []}, [["a", "b"], ["c"]])
    assert schedule.take(9) == ["a", "b"]
    schedule.settle("a", "merged")
    assert schedule.take(9) == []
    schedule.settle("b", "failed")
    assert schedule.take(9) == ["c"]


def test_jobs_lift_a_checklists_order_unless_it_names_its_own_groups():
    tasks = tuple(Task(goal=name, id=name) for name in "abc")
    plain, grouped = (("a",), ("b",), ("c",)), (("a", "b"), ("c",))
    assert select_tasks(Plan(tasks=tasks, order=plain), (), False, 1).groups == plain
    assert select_tasks(Plan(tasks=tasks, order=plain), (), False, 4).groups == ()
    assert select_tasks(Plan(tasks=tasks, order=grouped), (), False, 4).groups == grouped
