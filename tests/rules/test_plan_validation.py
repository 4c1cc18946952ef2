import graphlib

from hypothesis import given
from hypothesis import strategies as st

from tilldone.rules.plan_validation import problems
from tilldone.rules.task import Plan, Task


def plan(*rows, verify=None):
    """Each row is an id, then the ids it depends on."""
    tasks = [
        Task(goal="g", id=row.split()[0], depends=tuple(row.split()[1:]), line=line)
        for line, row in enumerate(rows, 1)
    ]
    return Plan(tasks=tuple(tasks), verify=verify)


def test_a_cycle_is_named_with_the_line_of_each_task():
    (problem,) = problems(plan("a b", "b c", "c b"), "abc")
    assert problem.startswith("line 2: dependency cycle: b (line 2) -> c (line 3) -> b.")


def test_unknown_dependencies_and_duplicates_are_named_with_their_lines():
    duplicate, unknown = problems(plan("a z", "b", "b"), "ab")
    assert duplicate.startswith("line 3: duplicate id b, also on line 2")
    assert unknown.startswith("line 1: task a has the unknown dependency z")


def test_a_verify_that_is_only_a_comment_is_a_problem_for_the_tasks_that_use_it():
    tasks = (Task(goal="g", id="a", line=1, verify="make"), Task(goal="g", id="b", line=2))
    (problem,) = problems(Plan(tasks=tasks, verify="# TODO"), "ab")
    assert problem.startswith("line 2: the verify command of task b")


def test_tasks_that_will_not_run_have_no_problems():
    assert problems(plan("a z", "b b", "c", "c", "d a b"), "d") == []


def test_a_long_chain_needs_no_recursion_and_its_report_stays_short():
    rows = [f"{n} {n + 1} 0" for n in range(10_000)]
    assert len(problems(plan(*rows, "10000"), map(str, range(10_001)))) == 1


@given(st.fixed_dictionaries({n: st.sets(st.sampled_from("abcde"), max_size=2) for n in "abcde"}))
def test_a_cycle_is_reported_exactly_when_the_tasks_cannot_be_sorted(graph):
    found = problems(plan(*(" ".join([name, *sorted(graph[name])]) for name in graph)), graph)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError:
        assert found
    else:
        assert not found
