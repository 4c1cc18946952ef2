"""Journals on a real bare repository, and what the workflow is told of a plan."""

import dataclasses
import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.repos import Repo
from tilldone.fleet.mirror import LOG_END_BYTES, PLAN, Mirror, Superseded, new_logs
from tilldone.fleet.remote import Remote, Unreachable
from tilldone.fleet.workflow import ROUND_TASKS, board_of
from tilldone.journal import log
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.settings import Settings
from tilldone.rules.task import Task
from tilldone.system.repository import Repository


def start_of(needs):
    place = ev.Place(root="/", subdir="", base=ev.Version("", ""), branch="b", worktree="/")
    tasks = tuple(Task(goal="", id=name, depends=tuple(needed)) for name, needed in needs.items())
    return ev.PlanStarted(format=ev.FORMAT, id="R", tasks=tasks, settings=Settings(), place=place)


@pytest.fixture
def machine(repo, tmp_path):
    repo.git("init", "-q", "--bare", str(bare := tmp_path / "remote.git"))

    def machine(name):
        own = Repository.around(Repo.create(tmp_path / name / "clone").root)
        run = Run("R", tmp_path / name / "run", tmp_path / name)
        mirror = Mirror(own, Remote(str(bare)), "key", run, side="submitter")
        mirror.pull()
        return mirror

    machine("submitter").extend(PLAN, lambda: log.encode(start_of({"a": []})) + b"\n")
    return machine


def test_writers_who_do_not_know_of_each_other_lose_nothing(machine):
    one, two = machine("one"), machine("two")
    for number, mirror in enumerate([one, two, two, one]):
        mirror.record(ev.Steered(f"{number} \uffff\n"))
    assert [each.text[0] for each in machine("late").plan.steering] == list("0123")
    assert one.run.journal.read_bytes().startswith(two.run.journal.read_bytes())


def test_an_earlier_turn_can_write_no_more_though_it_has_not_heard(machine):
    zombie, heir = machine("zombie"), machine("heir")
    zombie.take_turn(PLAN, turn=1)
    heir.take_turn(PLAN, turn=2)
    machine("user").record(ev.Steered("keeps the turn"))
    with pytest.raises(Superseded):
        zombie.record(ev.Landed(0), turn=1)
    heir.record(ev.Stopped("interrupted"), turn=2)
    with pytest.raises(Superseded):
        zombie.record(ev.Steered("too late"))
    journal = machine("late").run.journal.read_text()
    assert "keeps the turn" in journal and "landed" not in journal and "too late" not in journal


def test_a_push_whose_answer_is_lost_counts_once(machine, tmp_path):
    mirror = machine("one")
    lossy = "sh -c 'git-receive-pack \"$0\"; exit 1'"
    mirror.repo.git("config", "remote.lossy.url", mirror.remote.url)
    mirror.repo.git("config", "remote.lossy.receivepack", lossy)
    mirror.remote = Remote("lossy")
    with pytest.raises(Unreachable):
        mirror.remote.git(mirror.repo.root, "push", "lossy", f"{mirror.ref(PLAN).tip}:refs/x/y")
    mirror.record(ev.Steered("once"))
    assert len(mirror.plan.steering) == len(machine("late").plan.steering) == 1


def test_a_long_log_arrives_as_its_start_and_its_end(machine, tmp_path):
    worker, user, sent = machine("worker"), machine("user"), {}
    (path := tmp_path / "task/logs/0001/verify.log").parent.mkdir(parents=True)
    (path.parent / "link.log").symlink_to(user.run.journal)
    copy, seen = user.run.folder / "tasks/1/logs/0001/verify.log", b""
    writes = [(b"start", "start"), (b"x" * 5 * LOG_END_BYTES, "start"), (b"end", "start_and_end")]
    for more, parts in writes:
        with open(path, "ab") as file:
            file.write(more)
        worker.extend("tasks/1", bytes, 1, files=new_logs(tmp_path / "task", sent, parts))
        user.pull()
        assert copy.read_bytes().startswith(seen) and copy.read_bytes() != seen
        seen = copy.read_bytes()
    assert seen.endswith(b"xend") and len(seen) < 2 * LOG_END_BYTES + 100
    assert list(copy.parent.iterdir()) == [copy]
    assert not new_logs(tmp_path / "task", sent, "start_and_end")


def test_a_silent_remote_is_given_up(repo):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        remote = Remote(f"git://127.0.0.1:{silent.getsockname()[1]}/x")
        with pytest.raises(Unreachable, match="no answer in time"):
            remote.git(repo.root, "ls-remote", remote.url, seconds=0.3)


def test_a_remote_is_the_same_whoever_logs_in_and_however(repo):
    repo.git("remote", "add", "origin", "git@host.invalid:team/app.git")
    same = ["origin", "https://me:p@ss@host.invalid/team/app", "ssh://host.invalid/team/app.git/"]
    others = ["https://host.invalid/team/app2", "https://host.invalid@else.invalid/team/app"]
    others += ["host.invalid/team/app", "https://host.invalid/team/app/../other"]
    digests = [Remote.named(name, repo.root).digest for name in (*same, *others)]
    assert len(set(digests[:3])) == 1 and len(set(digests)) == 1 + len(others)
    assert str(Remote(same[1])) == "https://host.invalid/team/app"
    paths = ["../r.git", f"file://{repo.root.parent}/r.git"]
    assert len({Remote.named(name, repo.root).digest for name in paths}) == 1


def test_the_densest_plan_fits_a_payload():
    names = [f"task-{n}" for n in range(1500)]
    plan = PlanState(start_of({name: names[:n] for n, name in enumerate(names)}))
    for name in names[:1000]:
        plan.apply(ev.Merged(name, plan.base))
    board = board_of(plan)
    assert len(board.needs) == ROUND_TASKS
    assert len(json.dumps(dataclasses.asdict(board))) < 2**20  # Temporal allows twice that


@given(st.lists(st.tuples(st.sets(st.integers(0, 11)), st.sampled_from("wmf")), max_size=12))
def test_a_round_holds_exactly_the_tasks_that_can_still_run(rows):
    needs = {f"t{n}": [f"t{d}" for d in deps if d < n] for n, (deps, _) in enumerate(rows)}
    plan, can_run = PlanState(start_of(dict(reversed(needs.items())))), set()
    for (name, needed), (_, fate) in zip(needs.items(), rows, strict=True):
        if fate != "w":
            plan.apply(ev.Merged(name, plan.base) if fate == "m" else ev.TaskStopped(name, "stuck"))
        elif all(each in can_run or each in plan.merged for each in needed):
            can_run.add(name)
    assert board_of(plan).needs == {
        str(plan.numbers[name]): [str(plan.numbers[d]) for d in needs[name] if d in can_run]
        for name in can_run
    }
