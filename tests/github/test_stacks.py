"""accept --pr-each, with the real `gh`, a stand-in for GitHub and a scripted agent."""

import random

from tests.support.plans import row, scripted_agent, table
from tests.support.scripted import verdict
from tests.support.steering import folder_of, ok, refused
from tilldone.rules.stacking import arrange, stack_of


def run_plan(repo, *rows, **snippets):
    repo.commit({"Plans.md": table(*rows)})
    agent = scripted_agent(repo.root.parent / "calls", **snippets)
    ok(repo, "run", "--agent-cmd", agent)


def stacks(github):
    """Map the title of each pull request to that of its base, or to the base's name."""
    titles = {pull["headRefName"]: pull["title"] for pull in github.pulls}
    return {p["title"]: titles.get(p["baseRefName"], p["baseRefName"]) for p in github.pulls}


def files(remote, pull):
    names = remote.git("ls-tree", "--name-only", pull["headRefName"]).split()
    return [name for name in names if name.endswith(".txt")]


def test_whatever_a_task_needs_lies_below_it_and_strangers_stay_apart():
    for seed in range(200):
        pick = random.Random(seed)
        groups = {f"t{number}": pick.choice("xy") for number in range(10)}
        order = list(groups)
        needs = {}
        for place, task in enumerate(order):
            kin = [each for each in order[:place] if groups[each] == groups[task]]
            needs[task] = [each for each in kin if pick.random() < 0.3]
        below = arrange(order, needs)
        for task in order:
            stack = stack_of(task, below)
            assert set(needs[task]) <= set(stack) and stack == sorted(stack)
            assert {groups[each] for each in stack} == {groups[task]}
    assert arrange("abc", {"a": "", "b": "a", "c": "a"}) == {"a": None, "b": "a", "c": "a"}


def test_tasks_are_stacked_proven_and_opened_once_whatever_fails_between(repo, github, tmp_path):
    seen = tmp_path / "seen"
    rows = []
    for name, depends in {"a": "-", "b": "-", "c": "a, b", "d": "-"}.items():
        verify = f"test -f {name}.txt && echo {name}: *.txt >> {seen}"
        rows.append(row(name, depends=depends, verify=verify))
    run_plan(repo, *rows)
    assert "Leave out" in refused(repo, 2, "accept", "--pr-each", "-m", "One")

    hook = repo.root / ".git/hooks/pre-push"
    hook.write_text("#!/bin/sh\n! grep -q make-b\n")
    hook.chmod(0o755)
    assert "accept RALPH-001 --pr-each" in refused(repo, 3, "accept", "--pr-each")
    hook.unlink()
    # As after a kill between opening the first request and its record.
    journal = folder_of() / "journal.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(line for line in lines if '"type":"published"' not in line))
    assert len(journal.read_text().splitlines()) == len(lines) - 1

    record = repo.record("accept", "--pr-each")
    assert record["pull_requests"] == [pull["url"] for pull in github.pulls]
    assert record["status"] == "accepted"
    expected = {"Make a": "main", "Make b": "Make a", "Make c": "Make b", "Make d": "main"}
    assert stacks(github) == expected and len(github.pulls) == 4
    held = [" ".join(files(github.origin, pull)) for pull in github.pulls]
    assert held == ["a.txt", "a.txt b.txt", "a.txt b.txt c.txt", "d.txt"]
    assert "d: d.txt" in seen.read_text().splitlines()  # a tree that only the accept has made
    assert github.pulls[1]["url"] in github.pulls[2]["body"]
    assert not any(pull["draft"] for pull in github.pulls)


def test_needs_that_the_plan_does_not_name_are_found(repo, github):
    repo.commit({"shared": "0\n"})
    rows = [
        row("a"),
        row("b"),
        row("c", verify="test -f c.txt -a -f b.txt"),
        row("e", verify="true"),
    ]
    shared = "touch $T.txt; echo $T > shared"
    gate = f"[ $TILLDONE_ROLE = worker ] || {{ {verdict()}; exit; }}"
    run_plan(repo, *rows, a=shared, b=shared, e=gate)
    assert "Task e changes nothing" in ok(repo, "accept", "--pr-each")
    assert stacks(github) == {"Make a": "main", "Make b": "Make a", "Make c": "Make b"}
    assert repo.record("status")["status"] == "accepted"


def test_from_a_fork_each_request_goes_upstream_and_closes_its_own_issue(repo, github):
    repo.git("remote", "rename", "origin", "upstream")
    fork = github.add_remote(repo, "origin", "mine")
    first = github.add_issue(1, "First")
    github.add_issue(2, "Second", blockers=[first])
    agent = scripted_agent(repo.root.parent / "calls")
    agent = f"[ $TILLDONE_ROLE = worker ] || {{ {verdict()}; exit; }}; {agent}"
    ok(repo, "run", "gh:label=ready", "--verify", "test -f 1.txt", "--agent-cmd", agent)
    assert "Left for `tilldone accept RALPH-001`: 2" in ok(
        repo, "accept", "--pr-each", "--task", "1"
    )
    ok(repo, "accept", "--pr-each")
    lower, upper = github.pulls
    assert stacks(github) == {"First": "main", "Second": "main"}
    assert upper["isCrossRepository"] and files(fork, upper) == ["1.txt", "2.txt"]
    assert lower["body"].startswith("Closes team/project#1\n") and "#2" not in lower["body"]
    assert f"builds on {lower['url']}" in upper["body"] and "Closes team/project#2" in upper["body"]


def test_a_request_for_part_of_a_plan_is_named_after_its_tasks(repo, github):
    run_plan(repo, row("a"), row("b", depends="a"), row("c"))
    ok(repo, "accept", "--pr", "--task", "b")
    ok(repo, "accept", "--pr")
    assert stacks(github) == {"Make a, and 1 more task": "main", "Make c": "main"}
    assert files(github.origin, github.pulls[1]) == ["c.txt"]
    assert "Make a" not in github.pulls[1]["body"]


def test_a_resume_that_lands_nothing_leaves_nothing_for_a_request(repo, github, tmp_path):
    repo.commit({"Plans.md": table(row("a"), row("b", cap=1))})
    repo.tilldone("run", "--agent-cmd", scripted_agent(tmp_path / "calls", b="touch draft"))
    ok(repo, "accept")
    repo.tilldone("resume")
    assert "was accepted before: the work is committed" in refused(repo, 1, "accept", "--pr")
    assert not github.pulls


def test_a_request_for_a_part_has_only_that_parts_evidence(repo, github):
    run_plan(repo, row("a"), row("b", depends="a"), row("c"))
    ok(repo, "accept", "--pr", "--task", "b")
    body = github.pulls[0]["body"]
    assert "test -f a.txt" in body and "test -f b.txt" in body
    assert "test -f c.txt" not in body and "Make c" not in body


def test_the_branch_of_a_killed_accept_is_kept_for_its_own_task(repo, github):
    run_plan(repo, row("a"), row("b"))
    ok(repo, "accept", "--pr", "--task", "b")
    # As after a kill between making the branch and its record.
    journal = folder_of() / "journal.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    announced = next(place for place, line in enumerate(lines) if '"type":"accepting"' in line)
    journal.write_text("".join(lines[: announced + 1]))

    ok(repo, "accept", "--pr", "--task", "a")
    ok(repo, "accept", "--pr", "--task", "b")
    assert [files(github.origin, pull) for pull in github.pulls] == [["b.txt"], ["a.txt"]]
