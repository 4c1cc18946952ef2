"""Plans on a real Temporal server, with real workers and git, and a scripted agent."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.fleet import Fleet, Server, free_port, temporal_program, wait_for, words_of
from tests.support.outside import unavailable
from tests.support.plans import meet, row, scripted_agent, table
from tests.support.repos import Repo
from tests.support.scripted import verdict


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not temporal_program():
        unavailable("temporal is not installed")
    server = Server(tmp_path_factory.mktemp("server"))
    server.start()
    yield server
    server.kill()


@pytest.fixture
def fleet(server, tmp_path, repo):
    fleet = Fleet(server, tmp_path, repo)
    yield fleet
    fleet.close()


@pytest.fixture
def calls(tmp_path):
    (path := tmp_path / "calls").touch()
    return path


def until(path):
    return f"for _ in $(seq 2400); do [ -e {path} ] && break; sleep 0.1; done"


def text_of(path):
    return wait_for(lambda: path.exists() and path.read_text().strip())


def landed(repo):
    return repo.git("log", "--reverse", "--format=%s", "main..tilldone/RALPH-001").splitlines()


def ended(process):
    output = process.communicate(timeout=200)[0]
    assert "Traceback" not in output
    return output


def scripted_claude(folder, script):
    """An environment whose `claude` is this script."""
    (agent := folder / "bin/claude").parent.mkdir()
    agent.write_text(f"""#!/bin/bash
T=$TILLDONE_TASK_ID; cat > /dev/null
{script}
echo '{{"type": "result", "result": "<promise>'$TILLDONE_PROMISE'</promise>"}}'
""")
    agent.chmod(0o755)
    return {"PATH": f"{agent.parent}:{os.environ['PATH']}"}


def test_a_plan_runs_across_workers_and_is_accepted(fleet, repo, calls, tmp_path):
    plan = table(
        row("a1", verify="grep -q a1 list"),
        row("b1", verify="grep -q b1 list"),
        row("c1", depends="a1, b1"),
    )
    repo.commit({"Plans.md": plan, "list": "start\n"})
    repo.write({"uncommitted": "mine\n", ".ralph/guardrails.md": "Mind the gap.\n"})
    edit = (
        f"{meet(tmp_path / 'met', 2)}; case $I in 1) echo $T >> list;; "
        "*) sed -i.bak '/^[<=>]/d' list; rm list.bak;; esac"
    )
    last = f"cat > {tmp_path}/prompt; echo $PWD > {tmp_path}/where; cat list uncommitted > c1.txt"
    fleet.worker(), fleet.worker()  # one slot each, so both are needed and both are busy
    agent = scripted_agent(calls, default=edit, c1=last)
    record = repo.record("run", *fleet.flags, "--agent-cmd", agent, "--no-gate")
    assert record["completed"] and sorted(landed(repo)[1:]) == ["Make a1", "Make b1", "Make c1"]
    assert len(calls.read_text().split()) == 4  # the conflict cost one iteration
    assert "Mind the gap." in (tmp_path / "prompt").read_text()
    assert re.match(rf"{tmp_path}/w\d/state/", (tmp_path / "where").read_text())
    assert repo.read("Plans.md").count("cc:done") == 3
    assert json.loads(repo.read(".ralph/runs/RALPH-001.json"))["completed"]
    state = Path(os.environ["TILLDONE_STATE_DIR"])
    (transcript,) = state.glob("runs/*/RALPH-001/tasks/3/logs/0001/worker/transcript.log")
    assert "<promise>" in transcript.read_text()
    assert repo.tilldone("accept").returncode == 0
    assert sorted(repo.read("c1.txt").split()) == ["a1", "b1", "mine", "start"]
    refs = repo.git("ls-remote", str(fleet.remote)).splitlines()
    assert len(refs) == 4 and all("\trefs/tilldone/" in ref for ref in refs)
    wait_for(lambda: not fleet.relays())


def test_a_plan_is_accepted_in_part_and_revised_on_its_fleet(fleet, repo, calls):
    repo.commit({"Plans.md": table(row("a1"), row("b1"))})
    worker = scripted_agent(calls, **{"b1-change-1": "echo changed > b1.txt"})
    agent = f'if [ "$TILLDONE_ROLE" = worker ]; then {worker}; else {verdict()}; fi'
    fleet.worker()
    assert repo.record("run", *fleet.flags, "--agent-cmd", agent)["completed"]
    assert repo.tilldone("accept", "--task", "a1").returncode == 0
    assert repo.record("revise", "Say changed", "--accept")["status"] == "accepted"
    assert repo.git("log", "-3", "--format=%s").splitlines()[:2] == ["Make b1", "Make a1"]
    assert repo.git("show", "HEAD:b1.txt") == "changed"


def test_each_task_lands_once_whatever_is_killed(fleet, repo, calls, tmp_path):
    repo.commit({"Plans.md": table(row("a1"), row("b1", depends="a1"), row("c1", depends="b1"))})
    hangs = f"if mkdir {tmp_path}/once; then echo $WORKER > {tmp_path}/a1; sleep 240; fi"
    waits = f"echo $WORKER > {tmp_path}/$T; {until(f'{tmp_path}/$T-go')}; touch $T.txt"
    first = f"if [ $I = 1 ]; then echo kept > step; else {hangs}; cp step a1.txt; fi"
    victim = fleet.worker()
    submitter = fleet.submit("--agent-cmd", scripted_agent(calls, default=waits, a1=first))
    assert text_of(tmp_path / "a1") == victim.name
    victim.kill()
    fleet.worker()

    text_of(tmp_path / "b1")
    submitter.kill()
    for relay in fleet.relays():
        relay.kill()
    (tmp_path / "b1-go").touch()

    text_of(tmp_path / "c1")  # with nothing left of the submitter
    fleet.server.kill()
    try:
        seen = repo.tilldone("status")
        assert "is running: 2 of 3 tasks landed" in seen.stdout
        wait_for(lambda: "last known state" in repo.tilldone("status").stderr)
    finally:
        fleet.server.start()
    (tmp_path / "c1-go").touch()

    assert repo.record("resume")["completed"]
    assert landed(repo) == ["Make a1", "Make b1", "Make c1"]
    assert calls.read_text().split()[:5] == ["a1:1", "a1:2", "a1:2", "b1:1", "c1:1"]
    assert repo.git("show", "tilldone/RALPH-001:a1.txt") == "kept"
    assert repo.read("Plans.md").count("cc:done") == 3


def test_a_worker_back_from_the_dead_changes_nothing(fleet, repo, calls, tmp_path):
    """It is frozen in b1's loop and in a1's landing, and wakes while the other is at both."""
    hold = f"touch {tmp_path}/$WHAT-$WORKER; {until(f'{tmp_path}/go-$WORKER')}"
    check = f"case $PWD in */queue/*) WHAT=land; {hold};; esac; test -f z1.txt -o ! -f a1.txt"
    (script := tmp_path / "check.sh").write_text(check)
    plan = table(row("z1", verify=f"sh {script} && test -f z1.txt"), row("a1", depends="z1"))
    repo.commit({"Plans.md": plan + row("b1")})
    zombie = fleet.worker(slots=2)
    agent = scripted_agent(calls, b1=f"WHAT=work; {hold}; echo $WORKER > b1.txt")
    submitter = fleet.submit("--agent-cmd", agent)
    wait_for(lambda: all((tmp_path / f"{x}-{zombie.name}").exists() for x in ("work", "land")))
    zombie.send_signal(signal.SIGSTOP)
    heir = fleet.worker(slots=2)
    wait_for(lambda: all((tmp_path / f"{x}-{heir.name}").exists() for x in ("work", "land")))
    (tmp_path / f"go-{zombie.name}").touch()
    zombie.send_signal(signal.SIGCONT)
    wait_for(lambda: len(set(re.findall(r"\w+ \d: given up", zombie.said.read_text()))) == 2)
    assert repo.record("status")["tasks"][1]["status"] == "running"
    (tmp_path / f"go-{heir.name}").touch()
    assert "is done" in ended(submitter)
    assert sorted(landed(repo)) == ["Make a1", "Make b1", "Make z1"]
    assert repo.git("show", "tilldone/RALPH-001:b1.txt") == heir.name
    assert "Traceback" not in zombie.said.read_text()


def test_steer_pause_and_stop_reach_the_workers(fleet, repo, calls, tmp_path):
    repo.commit({"Plans.md": table(row("a1"), row("b1", depends="a1"), row("c1", depends="b1"))})
    steered = f"echo on > {tmp_path}/a1; grep -q 'use teal' || sleep 240; touch a1.txt"
    slow = f"cat > {tmp_path}/prompt; mv {tmp_path}/prompt {tmp_path}/b$I; "
    slow += f"{until(f'{tmp_path}/go$I')}; touch step$I; [ $I -lt 3 ] || touch b1.txt"
    worker = fleet.worker()
    submitter = fleet.submit("--agent-cmd", scripted_agent(calls, a1=steered, b1=slow))
    text_of(tmp_path / "a1")
    submitter.send_signal(signal.SIGINT)
    assert "RALPH-001 goes on, on the fleet" in ended(submitter) and submitter.returncode == 130
    assert repo.tilldone("steer", "--now", "use teal").returncode == 0

    text_of(tmp_path / "b1")
    assert repo.tilldone("accept").returncode == 1
    assert repo.tilldone("pause").returncode == 0
    wait_for(lambda: "is pausing" in repo.tilldone("status").stdout)
    (tmp_path / "go1").touch()
    wait_for(lambda: repo.record("status", "RALPH-001.2")["status"] == "paused")
    assert calls.read_text().split() == ["a1:1", "a1:1", "b1:1"]

    assert repo.tilldone("steer", "use plum", "RALPH-001.2").returncode == 0
    assert repo.tilldone("steer", "For task c1 only: use lime").returncode == 0
    fleet.processes.append(attached := repo.start("resume"))
    heard = re.findall("use (teal|plum|lime)", text_of(tmp_path / "b2"))
    assert set(heard) == {"teal", "plum"}
    assert repo.tilldone("stop").returncode == 0
    wait_for(lambda: '"action":"stop"' in next(journals()).read_text())
    (tmp_path / "go2").touch()
    assert "Stopped as you asked" in ended(attached)
    assert calls.read_text().split()[3:] == ["b1:2"]
    assert "step2" in repo.git("ls-tree", "--name-only", "tilldone/RALPH-001.2")
    assert repo.tilldone("accept").returncode == 0
    assert (repo.root / "a1.txt").exists() and not (repo.root / "step1").exists()
    worker.terminate()
    assert worker.wait(60) == 0


def journals():
    return Path(os.environ["TILLDONE_STATE_DIR"]).glob("runs/*/RALPH-001/journal.jsonl")


def test_a_failed_batch_is_put_right_with_the_submitter_away(fleet, repo, calls, tmp_path):
    """A checklist's order holds too, and a worker that is told to end hands its task back."""
    steps = (f"- [ ] T{n} step\n  Verify: test -f T{n}.txt -a ! -f no{n}\n" for n in range(1, 6))
    repo.commit({"fix_plan.md": "".join(steps)})
    hangs = f"if mkdir {tmp_path}/once; then echo $$ > {tmp_path}/pid; sleep 240; fi; touch T1.txt"
    spoils = "touch T4.txt no2; [ $I = 1 ] || rm no2"
    agent = scripted_agent(calls, T1=hangs, T4=spoils)
    first = fleet.worker(slots=3)
    submitter = fleet.submit("fix_plan.md", "--agent-cmd", agent, "--recheck-time", "0.000001")
    pid = int(text_of(tmp_path / "pid"))
    for process in (submitter, *fleet.relays()):
        process.kill()
    first.terminate()
    assert first.wait(60) == 0 and not psutil.pid_exists(pid)
    second = fleet.worker(slots=3)
    latest = f"refs/tilldone/{fleet.workflow_id().split('-')[1]}/plan:journal"
    wait_for(lambda: '"stopped"' in repo.git("-C", str(fleet.remote), "show", latest))
    assert repo.tilldone("accept").returncode == 0, second.said.read_text()
    assert calls.read_text().split() == ["T1:1", "T1:1", "T2:1", "T3:1", "T4:1", "T5:1", "T4:2"]
    assert '"rolled_back"' in next(journals()).read_text()
    assert repo.read("fix_plan.md").count("[x]") == 5 and not (repo.root / "no2").exists()
    assert "no2" in repo.tilldone("diff", "1", "RALPH-001.4").stdout
    assert "COMPLETE" in repo.tilldone("logs", "RALPH-001.4").stdout


def test_the_runs_verify_guards_the_merges_of_a_fleet(fleet, repo, calls):
    repo.commit({"Plans.md": table(row("a1"))})
    fleet.worker()
    agent = scripted_agent(calls, a1="touch a1.txt poison; [ $I = 1 ] || rm poison")
    flags = ("--agent-cmd", agent, "--verify", "test ! -f poison", "--no-gate")
    record = repo.record("run", *fleet.flags, *flags)
    assert record["completed"] and calls.read_text().split() == ["a1:1", "a1:2"]
    assert "poison" not in repo.git("ls-tree", "--name-only", record["branch"])


def test_one_budget_covers_all_workers(fleet, repo, calls, tmp_path):
    repo.commit({"Plans.md": table(*(row(f"t{n}") for n in range(1, 7)))})
    agent = scripted_agent(calls, default=f"{meet(tmp_path / 'met', 2)}; touch $T.txt; seq 3000")
    fleet.worker(), fleet.worker()
    record = repo.record("run", *fleet.flags, "--agent-cmd", agent, "--budget", "10k")
    assert record["stop_reason"] == "budget_exhausted"
    assert 2 <= len(calls.read_text().split()) <= 4  # each worker alone could afford three
    assert repo.record("resume", "--budget", "100k")["completed"]
    assert len(landed(repo)) == 6


def test_workers_use_their_own_agent_and_share_its_rate_limit(fleet, repo, tmp_path, monkeypatch):
    limited = {"type": "assistant", "error": "rate_limit", "message": {"content": []}}
    failed = {"type": "result", "is_error": True, "result": "API Error: Request rejected (429)"}
    env = scripted_claude(
        tmp_path,
        f"""{meet(tmp_path / "met", 2)}
if [ $T = a1 ] && [ ! -e {tmp_path}/heard ]; then
  echo '{json.dumps(limited)}'; echo '{json.dumps(failed)}'; exit 1
fi
if [ $T = b1 ]; then
  until grep -rqs '"waiting"' $TILLDONE_STATE_DIR/workers/*/*/runs; do sleep 0.1; done
  touch {tmp_path}/heard
fi
touch $T.txt""",
    )
    repo.commit({"Plans.md": table(row("a1"), row("b1"))})
    fleet.worker(**env), fleet.worker(**env)
    (codex := tmp_path / "own/codex").parent.mkdir()  # the submitter's, which no worker has
    codex.symlink_to("/bin/sh")
    monkeypatch.setenv("PATH", f"{codex.parent}:{os.environ['PATH']}")
    output = ended(fleet.submit())
    assert "is done" in output and re.search(r"\[b1\] +Waiting", output)


def test_no_secret_enters_the_history_or_an_agents_environment(fleet, repo, calls, tmp_path):
    """The user's git settings turn the URL, password and all, into the bare repository's path."""
    url = f"http://me:SECRET-password@127.0.0.1:{free_port()}/remote.git"
    (settings := tmp_path / "gitconfig").write_text(f'[url "{fleet.remote}"]\ninsteadOf = {url}\n')
    env = {"GIT_CONFIG_GLOBAL": str(settings), "TEMPORAL_NAMESPACE": "team"}
    env |= {"TEMPORAL_API_KEY": "SECRET-key", "TEMPORAL_TLS": "false"}
    failing = "echo SECRET-output; false"
    repo.commit({"Plans.md": table(row("SECRET1"), row("SECRET2", verify=failing, cap=1))})
    fleet.worker(allow=url, **env)
    agent = scripted_agent(calls, default=f"env > {tmp_path}/env; touch $T.txt; echo SECRET-said")
    flags = [*fleet.where, "--remote", url, "--agent-cmd", agent]
    flags += ["--notify", f"json://127.0.0.1:{free_port()}/SECRET-hook"]
    record = repo.record("run", *flags, env={**os.environ, **env})
    assert [task["status"] for task in record["tasks"]] == ["landed", "failed"]
    words = "".join(map(words_of, fleet.server.histories(fleet.workflow_id(), "team")))
    assert "merged" in words and "SECRET" not in words and str(tmp_path) not in words
    assert "SECRET-key" not in (tmp_path / "env").read_text()
    pushed = repo.git("--git-dir", str(fleet.remote), "log", "--all", "-p", "--first-parent")
    assert "plan_started" in pushed and not re.search("SECRET-(password|key|hook)", pushed)
    assert repo.tilldone("discard").returncode == 0
    assert repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_a_remote_that_is_not_allowed_is_refused(fleet, repo, calls, tmp_path):
    repo.commit({"Plans.md": table(row("a1"))})
    fleet.worker(allow=tmp_path / "remote.git/../other.git")
    record = repo.record("run", *fleet.flags, "--agent-cmd", scripted_agent(calls))
    assert "--allow-remote" in record["detail"] and not record["completed"]
    assert not calls.read_text() and not list(tmp_path.glob("w0/state/**/clone"))


def test_two_users_first_runs_do_not_collide_and_jobs_bounds_a_run(fleet, repo, calls, tmp_path):
    other = Repo.create(tmp_path / "other")
    other.commit({"Plans.md": table(row("x1"))})
    repo.commit({"Plans.md": table(row("a1"), row("b1"))})
    fleet.worker(slots=3)
    agent = scripted_agent(calls, default=f"{meet(tmp_path / 'met', 2)}; ls > $T.txt")
    submitter = fleet.submit("--agent-cmd", agent, "--jobs", "1")
    assert other.record("run", *fleet.flags, "--agent-cmd", agent)["completed"]
    assert "is done" in ended(submitter)
    assert landed(repo) == ["Make a1", "Make b1"] and landed(other) == ["Make x1"]
    assert "a1.txt" in repo.git("show", "tilldone/RALPH-001:b1.txt")


def test_a_run_with_no_worker_says_so_and_can_be_stopped(fleet, repo):
    repo.commit({"Plans.md": table(row("a1"))})
    submitter = fleet.submit("--agent-cmd", "true")
    wait_for(lambda: "Waiting for a free worker" in repo.tilldone("status").stderr)
    fleet.remote.rename(away := fleet.remote.with_name("away"))
    wait_for(lambda: "last known state" in repo.tilldone("status").stderr)
    assert repo.record("status")["status"] == "running"
    assert repo.tilldone("stop").returncode == 0
    away.rename(fleet.remote)
    assert "Stopped as you asked" in ended(submitter)


def test_a_bad_submission_is_named_and_leaves_nothing(fleet, repo):
    repo.commit({"Plans.md": table(row("a1"))})
    (hook := fleet.remote / "hooks/pre-receive").write_text("#!/bin/sh\necho Read only; exit 1\n")
    hook.chmod(0o755)
    for flags, said in [
        (fleet.where, "both --temporal HOST:PORT and --remote"),
        (["a goal", *fleet.flags], "runs plans"),
        ([*fleet.flags, "--temporal", f"127.0.0.1:{free_port()}"], "cannot be used"),
        ([*fleet.flags, "--namespace", "missing"], "missing"),
        ([*fleet.flags, "--remote", "nowhere"], "nowhere"),
        ([*fleet.flags, "--remote=--help"], "not a git remote"),
        (fleet.flags, "Read only"),
    ]:
        assert said in repo.record("run", *flags)["error"]
    assert "no runs yet" in repo.tilldone("status").stdout


@pytest.mark.parametrize("command", ["run --remote r --temporal t", "worker --allow-remote r"])
def test_without_the_extra_the_fleet_names_it(repo, command):
    repo.commit({"Plans.md": table(row("a1"))})
    code = (
        "import sys; sys.modules['temporalio'] = None; from tilldone.__main__ import main; main()"
    )
    argv = [sys.executable, "-c", code, *command.split()]
    done = subprocess.run(argv, cwd=repo.root, capture_output=True, text=True)
    assert done.returncode == 3 and "tilldone[temporal]" in done.stderr
