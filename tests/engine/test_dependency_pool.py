"""A plan's tasks share few copies of the dependencies. Every agent is scripted."""

import pytest

from benchmarks.dependencies import copies_under
from tests.support.plans import meet, row, scripted_agent, table
from tests.support.scripted import PROMISE, SOLVE, VERIFY, Scripted
from tilldone.engine.dependency_pool import DependencyPool
from tilldone.journal.follow import task_run
from tilldone.journal.homes import checkouts_home
from tilldone.journal.store import Run
from tilldone.project.copies import Copies

LIBRARY = "node_modules/lib/index.js"
MAKE = 'echo made > "$T.txt"'
GIVE_UP = "echo '<blocked>needs a person</blocked>'; exit"
# It keeps the file's size and mtime.
PATCH = (
    f"touch -r {LIBRARY} .git/time; printf fake > {LIBRARY}; touch -r .git/time {LIBRARY}; "
    "mkdir node_modules/.cache; touch node_modules/.cache/left node_modules/lib/left"
)
IS_TRUE = f'[ "$(find node_modules -type f)" = {LIBRARY} ] && grep -q real {LIBRARY}'


@pytest.fixture(autouse=True)
def installed(repo):
    repo.commit({".gitignore": "node_modules\n"})
    repo.write({LIBRARY: "real"})


def run_plan(repo, rows, *flags, **snippets):
    repo.commit({"Plans.md": table(*rows)})
    agent = scripted_agent(repo.root.parent / "calls", **snippets)
    return repo.record("run", "Plans.md", "--agent-cmd", agent, *flags)


def landed(record):
    return [task["task_id"] for task in record["tasks"] if task["status"] == "landed"]


def test_a_plan_makes_a_copy_for_each_job_and_one_for_its_queue(repo, tmp_path):
    seen = tmp_path / "seen"
    note = f"ls -i {LIBRARY} >> {seen}"
    rows = [row(name, verify=f"{note}; test -f {name}.txt") for name in "abcdef"]
    together = f"{meet(tmp_path / 'met', 2)}; {MAKE}"
    record = run_plan(repo, rows, "--jobs", "2", default=GIVE_UP, a=together, b=together, e=MAKE)
    assert sorted(landed(record)) == ["a", "b", "e"]
    # No copy is removed before the run is, so what is there now is the most that there was.
    assert 2 <= copies_under(checkouts_home()) <= 3
    assert 2 <= len(set(seen.read_text().splitlines())) <= 3
    assert repo.tilldone("discard").returncode == 0
    assert copies_under(checkouts_home()) == 0


def test_a_patched_copy_reaches_no_proof_and_no_other_task(repo):
    rows = [row("a", verify=f"grep -q fake {LIBRARY}", cap=1), row("b"), row("c")]
    honest = f"{IS_TRUE} && {MAKE}"
    record = run_plan(repo, rows, a=f"{PATCH}; {MAKE}", b=f"{honest}; {PATCH}", c=honest)
    assert landed(record) == ["b", "c"]
    assert repo.read(LIBRARY) == "real"


def test_a_stopped_task_is_set_up_again_when_it_gets_a_copy_back(repo, tmp_path):
    rows = [row("a", verify="test -f a.txt -a -f node_modules/built"), row("b")]
    first = f"[ -e {tmp_path}/mended ] || {{ {GIVE_UP}; }}; test -f node_modules/built && {MAKE}"
    record = run_plan(repo, rows, "--setup", "touch node_modules/built", a=first)
    assert landed(record) == ["b"]
    assert not list(checkouts_home().glob("*/*/tasks/1/work/node_modules"))
    (tmp_path / "mended").touch()
    assert sorted(landed(repo.record("resume"))) == ["a", "b"]


@pytest.fixture
def task(repo, tmp_path):
    """Gives the pool of a plan's task, as a newly started process has it, and its folder."""
    plan = Run("RALPH-001", tmp_path / "run", tmp_path / "checkouts")

    def task(number):
        run = task_run(plan, number)
        for name in ("work", "work-git", "spare"):
            (run.checkouts / name).mkdir(parents=True, exist_ok=True)
        return DependencyPool(run, repo.root, ["node_modules"]), run.checkouts

    return task


def test_a_worker_keeps_what_it_installed_through_a_proof(task):
    pool, folder = task(1)
    pool.supply_worker()
    (folder / "work/node_modules/new").touch()
    pool.supply_spare(after_setup=False)
    pool.resupply_worker()
    assert (folder / "work/node_modules/new").exists()
    assert not (folder / "spare/node_modules/new").exists()


def test_a_stopped_task_has_its_copy_until_another_needs_it(task):
    pool, folder = task(1)
    with pool.in_use(lambda: False):
        pool.supply_worker()
        pool.supply_spare(after_setup=False)
        assert not (folder / "work" / LIBRARY).exists()
    assert (folder / "work" / LIBRARY).exists()
    task(2)[0].supply_worker()
    assert not (folder / "work" / LIBRARY).exists()


def test_a_task_starts_with_what_the_user_has_installed_by_then(repo, task):
    pool, _ = task(1)
    with pool.in_use(lambda: True):
        pool.supply_worker()
    repo.write({"node_modules/lib/new.js": ""})
    pool, folder = task(2)
    pool.supply_worker()
    assert (folder / "work/node_modules/lib/new.js").exists()


def test_a_kill_between_moving_a_copy_and_mending_it_hands_no_patch_on(task, monkeypatch):
    pool, folder = task(1)
    with pool.in_use(lambda: True):
        pool.supply_worker()
        (folder / "work" / LIBRARY).write_text("fake")

    def killed(*_, **__):
        raise KeyboardInterrupt

    pool, folder = task(2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Copies, "bring", killed)
        pool.resupply_worker()
    assert (folder / "work" / LIBRARY).read_text() == "fake"
    task(2)[0].resupply_worker()
    assert (folder / "work" / LIBRARY).read_text() == "real"


def test_what_the_user_installs_before_a_resume_reaches_the_proof_too(repo):
    agent = Scripted(repo).cast(PROMISE, SOLVE)
    verify = f"{VERIFY} && test -f node_modules/new.js"
    assert not agent.run("--max-iter", "1", verify=verify)["completed"]
    repo.write({"node_modules/new.js": ""})
    assert agent.tilldone("resume", "--max-iter", "2")["completed"]


def test_a_resume_renews_the_spare_copy_as_well_as_the_workers(repo, task):
    pool, folder = task(1)
    pool.supply_worker()
    (folder / "work/node_modules/own").touch()  # so the spare checkout gets another copy
    pool.supply_spare(after_setup=False)
    repo.write({"node_modules/.cache/left": ""})
    task(1)[0].catch_up_worker()
    assert (folder / "work/node_modules/own").exists()

    repo.write({"node_modules/new.js": ""})
    pool, _ = task(1)
    pool.catch_up_worker()
    pool.supply_spare(after_setup=False)
    assert pool.was_released
    assert all((folder / name / "node_modules/new.js").exists() for name in ("work", "spare"))
