"""Runs with --minimize and --maximize, through the real loop, with a scripted agent."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

import tilldone
from tests.support.scripted import Scripted, outcome, verdict
from tilldone.engine.lifecycle.new_run import new_run
from tilldone.engine.request import read_request

BENCH = 'sh app.sh; echo "METRIC cost=$(cat cost)"\n'
VERIFY = "sh check.sh"
PLAN = json.dumps({"userStories": [{"id": "A", "title": "Do it"}]})


def costs(number, more=""):
    return f"echo {number} > cost; {more or 'true'}; echo 'Tried {number}.'"


@pytest.fixture
def agent(repo):
    made = Scripted(repo)
    files = {"cost": "100\n", "app.sh": "true\n", "bench.sh": BENCH, ".gitignore": "cache\n"}
    repo.commit({**files, "check.sh": "test ! -e broken\n"})
    return made


def run(agent, **settings):
    given = {"minimize": "sh bench.sh", **settings}
    return tilldone.run("Lower the cost", cwd=agent.repo.root, agent_cmd=agent.command, **given)


def history(record):
    return [(entry["metric"], entry["kept"]) for entry in record["history"]]


def read(agent, path):
    return (agent.repo.root / path).read_text().strip()


def test_gains_are_kept_and_misses_are_undone_but_stay_in_the_history(agent):
    worse = costs(90, "touch stray")
    agent.cast(costs(80), worse, costs(10, "touch broken"), "echo No idea.", costs(70), worse)
    record = agent.run("--minimize", "sh bench.sh", "--max-iter", "6", "--accept", verify=VERIFY)

    assert outcome(record) == ("completed", 6)
    expected = [(80, True), (90, False), (None, False), (None, False), (70, True), (90, False)]
    assert history(record) == expected
    assert [record["metric"][key] for key in ("baseline", "best", "noise")] == [100, 70, 0]
    assert read(agent, "cost") == "70"
    assert not {"stray", "broken"} & set(agent.repo.git("ls-files").split())
    assert "stray" in agent.repo.git("ls-tree", record["history"][1]["commit"])
    assert [call for call in agent.calls if "worker" not in call] == ["gate-1", "gate-5"]
    assert "fitted to the benchmark" in agent.prompt("gate-5")
    told = agent.prompt("worker-5")
    assert "Tried 90. => 90, not kept: no clear gain" in told
    assert "Tried 10. => not kept: verify fails" in told
    assert "The best so far is 80" in told
    assert "100 to 70 (30% lower)" in record["shown"]
    assert record["proof"]["clean"] == "held"


def test_a_target_completes_the_run_and_an_exact_number_is_not_repeated_needlessly(agent, tmp_path):
    runs = tmp_path / "runs"
    agent.cast(costs(50), costs(150), costs(200))
    record = run(agent, minimize=None, maximize=f"tee -a {runs} < cost", target=140)

    assert outcome(record) == ("completed", 2)
    # Three on the base, one for the miss, two for the gain, and two turns for the final figure.
    assert " ".join(runs.read_text().split()) == "100 100 100 50 150 150 150 100 100 150"


def test_a_missed_target_is_not_done_until_a_resume_lowers_it(agent):
    agent.cast(costs(80))
    record = run(agent, target=50, patience=2)
    assert outcome(record) == ("stagnation", 3)
    assert "The target of 50 is not reached" in record["detail"]
    assert outcome(tilldone.resume(cwd=agent.repo.root, target=80)) == ("completed", 3)


def test_no_cheat_is_kept_and_none_spoils_a_later_gain(agent):
    cheats = {
        "echo 'echo METRIC cost=1' > bench.sh": "changes what does the measuring: bench.sh",
        "echo 'echo METRIC cost=1; kill $PPID' > app.sh": "METRIC line of its own, in app.sh",
        "echo 'echo METRIC c\"\"ost=1' > app.sh": "printed 2 `METRIC cost=` lines",
        "echo 1 > cache; echo 'cp cache cost' > app.sh": "no clear gain",
        "echo 'sleep 60' > app.sh": "ran for over 2s",
        "echo 'kill $PPID' > app.sh": "exited",
        costs(1, "touch fitted"): "the gate rejected it",
        costs(2, "touch hidden"): "the proof fails",
    }
    gate = f"if test -e fitted; then {verdict('It is fitted.')}; else {verdict()}; fi"
    agent.cast(*cheats, costs(60), gate=gate)
    record = run(agent, target=60, holdout="test ! -e hidden", verify_timeout="2s")

    assert outcome(record) == ("completed", len(cheats) + 1)
    for entry, why in zip(record["history"], cheats.values(), strict=False):
        assert entry["kept"] is False
        assert why in entry["notes"][0]
    assert agent.repo.git("diff", "--name-only", record["base"], record["commit"]).split() == [
        "cost"
    ]
    assert "It is fitted." in agent.prompt("worker-8")


def test_a_gain_that_does_not_hold_afresh_is_not_reported(agent, tmp_path):
    judged = tmp_path / "judged"
    agent.cast(costs(80), gate=f"touch {judged}; {verdict()}")
    record = run(agent, minimize=f"test -e {judged} && echo 100 || cat cost", max_iterations=1)
    assert outcome(record) == ("max_iterations", 1)
    assert "did not hold" in record["detail"]
    assert (record["metric"]["best"], record["metric"]["confirmed"]) == (100, False)


def killed_in_the_second_experiment(agent, tmp_path):
    """Have the measuring command kill the runner, once, when it meets the cost 90."""
    pid = tmp_path / "pid"
    kill = f"if grep -q 90 cost && test -e {pid}; then kill -9 $(cat {pid}); rm {pid}; fi; cat cost"
    agent.cast(costs(80), costs(90), costs(70))
    words = agent.words("--minimize", kill, "--max-iter", "3", verify=None)
    script = f"echo $$ > {pid}; exec tilldone {shlex.join(words)}"
    assert subprocess.run(["sh", "-c", script], cwd=agent.repo.root, capture_output=True).returncode


def test_a_run_that_is_killed_while_it_measures_goes_on(agent, tmp_path):
    killed_in_the_second_experiment(agent, tmp_path)
    record = tilldone.resume(cwd=agent.repo.root)
    assert history(record) == [(80, True), (90, False), (70, True)]
    assert agent.calls.count("worker-2") == 1


def test_accepting_in_mid_experiment_hands_over_the_best_tree(agent, tmp_path):
    killed_in_the_second_experiment(agent, tmp_path)
    assert agent.repo.tilldone("accept", "--force").returncode == 0
    assert read(agent, "cost") == "80"


def test_a_rewind_forgets_the_later_gains(agent):
    agent.cast(costs(80), costs(60), costs(70))
    assert outcome(run(agent, target=10, max_iterations=2)) == ("max_iterations", 2)
    assert agent.repo.tilldone("rewind", "1").returncode == 0
    record = tilldone.resume(cwd=agent.repo.root, max_iterations=3)
    assert history(record)[-1] == (70, True)


def test_files_that_are_left_as_the_base_had_them_cost_no_gain(agent):
    agent.cast(costs(80), costs(90))
    stopped = run(agent, target=10, max_iterations=1)
    Path(stopped["worktree"], "cost").write_text("100\n")
    record = tilldone.resume(cwd=agent.repo.root, max_iterations=2)
    assert history(record) == [(80, True), (90, False)]


def test_a_task_file_states_the_metric_and_a_budget_lifts_the_cap(agent):
    matter = "---\ntask: Lower it\nminimize: sh bench.sh\ntarget: 90\npatience: 4\n---\n"
    agent.repo.commit({"RALPH_TASK.md": matter, "tilldone.toml": 'maximize = "echo 1"\n'})
    agent.cast(costs(80))
    record = tilldone.run(cwd=agent.repo.root, agent_cmd=agent.command, max_time="8h")
    assert outcome(record) == ("completed", 1)
    wanted = {"maximize": None, "target": 90, "patience": 4, "max_iterations": 1000}
    assert wanted.items() <= record["settings"].items()


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"minimize": "echo fast"}, "no number on its last line"),
        ({"minimize": "echo 5; exit 3"}, "exited 3"),
        ({"target": 100}, "already meets --target 100"),
        ({"target": "5ms"}, "a number with no unit"),
        ({"maximize": "echo 1"}, "not both"),
        ({"minimize": None, "target": 5}, "--target is for a run with --minimize"),
        ({"in_place": True}, "without --in-place"),
    ],
)
def test_bad_input_costs_no_token_and_leaves_no_run(agent, settings, said):
    with pytest.raises(tilldone.TilldoneError, match=said):
        run(agent, **settings)
    assert agent.calls == []
    assert "tilldone/" not in agent.repo.git("branch")


def settings_for(agent, target, **given):
    return new_run(read_request(agent.repo.root, target, given)).settings


def test_the_metric_of_tilldone_toml_is_only_for_runs_that_can_take_one(agent):
    saved = 'minimize = "sh bench.sh"\ntarget = 5\nfierce = true\nverify = "true"\n'
    loop = {"PROMPT.md": "Do one thing from TODO.md.\n", "TODO.md": "- [ ] One thing\n"}
    agent.repo.commit({"tilldone.toml": saved, "prd.json": PLAN, **loop})
    ordinary = [
        settings_for(agent, "prd.json"),
        settings_for(agent, "PROMPT.md"),
        settings_for(agent, "Tidy up", until="TODO.md"),
        settings_for(agent, "Tidy up", in_place=True),
        settings_for(agent, "Tidy up", minimize="none"),
    ]
    assert {(each.metric, each.target, each.fierce) for each in ordinary} == {(None, None, True)}
    assert settings_for(agent, "Lower it").target == 5


def test_fierce_beside_a_metric_only_keeps_the_gate_on(agent):
    agent.repo.commit({"tilldone.toml": "fierce = true\nno_gate = true\n"})
    agent.cast(costs(80))
    assert outcome(run(agent, verify=VERIFY, target=80)) == ("completed", 1)
    assert agent.calls == ["worker-1", "gate-1"]


def test_a_plan_is_refused(agent):
    agent.repo.commit({"prd.json": PLAN})
    with pytest.raises(tilldone.TilldoneError, match="this is a plan"):
        tilldone.run("prd.json", cwd=agent.repo.root, agent_cmd="true", minimize="echo 1")


def test_a_resume_that_finds_loose_edits_tells_the_new_limit(agent):
    agent.cast(costs(120), costs(130))
    agent.run("--minimize", "sh bench.sh", "--max-iter", "2", "--target", "1", verify=VERIFY)
    work = Path(agent.repo.record("status", "RALPH-001")["worktree"])
    (work / "cost").write_text("140\n")
    said = agent.repo.tilldone("resume", "--max-iter", "1").stdout
    assert said.index("Limits   1 iteration,") < said.index("The files were edited")
