import subprocess

from tests.support import plans
from tests.support.repos import TILLDONE
from tests.support.steering import Turnstile, counting, ok, refused, running


def test_logs_and_diff_show_any_iteration(repo):
    repo.record(*counting(2, first=r"printf '\033]0;title\007aside\n' >&2"))
    latest, first = ok(repo, "logs"), ok(repo, "logs", "RALPH-001", "1")
    assert all(text in latest for text in ("Count up", "Wrote 2.", "has: 1.txt 2.txt", "aside"))
    assert "Wrote 1." in first and "has: 1.txt\n" in first and "2.txt\n" not in first
    assert "\x1b" not in latest
    assert "Count up" not in ok(repo, "logs", "--verify")
    assert "has: *.txt" in ok(repo, "logs", "0")
    assert "from 0 to 2" in refused(repo, 2, "logs", "3")
    assert "+++ b/1.txt" in ok(repo, "diff") and "+++ b/2.txt" in ok(repo, "diff")
    assert "1.txt" not in ok(repo, "diff", "2", "--stat")
    assert "no iteration 3" in refused(repo, 2, "diff", "3")


def test_a_piped_diff_is_a_patch_that_applies(repo):
    repo.record(*counting(1, first=r"printf 'a\r\n\xe9\n' > odd; printf '\0\1' > binary"))
    patch = subprocess.check_output([*TILLDONE, "diff"], cwd=repo.root)
    subprocess.run(["git", "apply"], input=patch, cwd=repo.root, check=True, capture_output=True)
    assert (repo.root / "odd").read_bytes() == b"a\r\n\xe9\n"
    assert (repo.root / "binary").read_bytes() == b"\0\1"


def test_diff_and_logs_show_a_worker_that_is_still_running(repo, tmp_path):
    gate = Turnstile(tmp_path)
    with running(
        repo, *counting(1, first=f"echo Starting; echo new > early; {gate.snippet}")
    ) as run:
        gate.prompt(1)
        assert "+new" in ok(repo, "diff")
        assert "Starting" in ok(repo, "logs", "--transcript")
        gate.let()
        assert run.wait() == 0
    assert repo.record("status")["history"][0]["files_changed"] == ["1.txt", "early"]


def test_a_plan_shows_all_its_tasks_or_the_one_named(repo, tmp_path):
    repo.commit({"Plans.md": plans.table(plans.row("a"), plans.row("b"))})
    repo.record("run", "--agent-cmd", plans.scripted_agent(tmp_path / "calls"))
    for command, of_a, of_b in (("logs", "a is made", "b is made"), ("diff", "a.txt", "b.txt")):
        whole, one = ok(repo, command), ok(repo, command, "RALPH-001.2")
        assert of_a in whole and of_b in whole and of_b in one and of_a not in one
