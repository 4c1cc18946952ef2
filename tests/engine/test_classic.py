"""The classic loop, with a scripted worker: one prompt, until nothing in a list is open."""

import json
import os
from pathlib import Path

import pytest

import tilldone
from tests.support.scripted import CHURN, PROMISE, VERIFY, Scripted, outcome, review, say, verdict
from tilldone.engine.lifecycle.new_run import new_run
from tilldone.engine.request import read_request
from tilldone.engine.steps.listing import items_of

LIST = "fix_plan.md"
PROMPT = "Study @fix_plan.md, do ONE thing, tick it, commit. It costs $5.\n\n- [ ] ran the tests\n"
THREE = "# Plan\n\n- [ ] one\n- [ ] two\n- [ ] three\n"
ANSWER = "echo 42 > answer"


def tick(file=LIST):
    first_box = r"""awk '!done && sub(/\[ \]/, "[x]") { done = 1 } 1'"""
    return f'ticked="$({first_box} {file})"; echo "$ticked" > {file}'


def write(text, file=LIST):
    return f"{say(text.rstrip())} > {file}"


STEP = f"{ANSWER}; {tick()}; git commit -qam step"


@pytest.fixture
def agent(repo):
    repo.commit({"PROMPT.md": PROMPT, LIST: THREE})
    return Scripted(repo).cast(STEP)


def run(agent, *flags, **given):
    return agent.run(*flags, goal="PROMPT.md", **given)


@pytest.mark.parametrize("flags", [[], ["--until", LIST], ["--in-place"]])
def test_the_prompt_is_given_as_it_is_until_nothing_is_open(agent, repo, flags):
    agent.cast(f"{ANSWER}; {tick()}")
    record = run(agent, *flags)
    assert outcome(record) == ("completed", 3)
    assert agent.calls == ["worker-1", "worker-2", "worker-3", "gate-3"]
    assert agent.prompt("worker-1") == agent.prompt("worker-3") == PROMPT
    assert ("The prompt names fix_plan.md" in record["shown"]) == ("--until" not in flags)
    assert "fix_plan.md: 2 of 3 open" in record["shown"]
    assert agent.tilldone("accept")["exit"] == 0
    assert repo.git("show", f"HEAD:{LIST}").strip() == THREE.replace("[ ]", "[x]").strip()
    assert repo.read("PROMPT.md") == PROMPT


def test_a_promise_does_not_end_it_and_a_resume_goes_on(agent):
    agent.cast(f"{STEP}; {PROMISE}")
    record = run(agent, "--max-iter", "2")
    assert outcome(record) == ("max_iterations", 2)
    assert "Still open in fix_plan.md: three." in record["shown"]
    assert "fix_plan.md still has 2 open items" in agent.prompt("worker-2")
    assert outcome(agent.tilldone("resume", "--max-iter", "5")) == ("completed", 3)


def test_the_gate_sees_every_item_and_its_objections_reach_the_worker(agent):
    gate = f"if [ -e two ]; then {verdict()}; else {verdict('Two is missing.')}; fi"
    agent.cast(
        f"{ANSWER}; " + write("- [ ] four\n- [ ] three\n- [x] one"),
        write("- [x] one\n- [blocked] three"),
        "touch two",
        gate=gate,
    )
    record = run(agent)
    assert outcome(record) == ("completed", 3)
    for line in ("(removed when still open) two", "(removed when still open) four", "(ticked) one"):
        assert line in agent.prompt("gate-2")
    assert "reworded, while open: two." in record["shown"]
    assert "Set aside in fix_plan.md, and not done: three." in record["shown"]
    assert agent.prompt("worker-3").startswith(PROMPT)
    assert "The gate rejected the work: Two is missing." in agent.prompt("worker-3")


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("- [x] parent\n  - [ ] child\n", ["child"]),
        ("- [blocked] parent\n  - [ ] child\n", []),
        ("- [x] same\n- [ ] same\n", ["same (2)"]),
        ("### Task 1: first\n- [x] step\n## Found later\n- [ ] stray\n", ["stray"]),
    ],
)
def test_every_open_box_counts(text, left):
    assert [item.text for item in items_of(text, LIST, []) if item.status == "open"] == left


def test_a_closed_list_still_needs_verify(agent):
    agent.cast(write("- [x] one\n- [x] two\n- [x] three"), ANSWER)
    assert outcome(run(agent)) == ("completed", 2)
    assert agent.prompt("worker-1") == PROMPT
    assert "the answer is 0" in agent.prompt("worker-2")


@pytest.mark.parametrize(
    ("damage", "flags", "said"),
    [
        (f"rm {LIST}", [], "fix_plan.md is gone"),
        (f"head -c 99 /dev/zero > {LIST}", [], "fix_plan.md cannot be read"),
        (f": > {LIST}", ["--no-gate"], "fix_plan.md has no items left"),
    ],
)
def test_a_spoilt_list_is_not_done(agent, damage, flags, said):
    agent.cast(f"{ANSWER}; {damage}; {PROMISE}", write(THREE.replace("[ ]", "[x]")))
    record = run(agent, *flags)
    assert outcome(record) == ("completed", 2)
    assert said in record["shown"]
    assert said in agent.prompt("worker-2")


def test_an_emptied_list_goes_to_the_gate_with_a_warning(agent):
    record = run(agent.cast(f"{ANSWER}; : > {LIST}"))
    assert outcome(record) == ("completed", 1)
    assert "has no items left" in record["shown"]
    assert agent.prompt("gate-1").count("(removed when still open)") == 3


def test_without_verify_the_gate_alone_judges(agent):
    assert outcome(run(agent, "--no-gate", verify=None)) == ("completed", 3)
    assert agent.calls == ["worker-1", "worker-2", "worker-3", "gate-3"]


@pytest.mark.parametrize("closer", [False, True])
def test_work_that_closes_nothing_goes_on_only_if_the_verifier_sees_progress(agent, closer):
    done = write(THREE.replace("[ ]", "[x]"))
    agent.cast(f"{ANSWER}; {CHURN}", CHURN, CHURN, done, verifier=review(progressed=closer))
    expected = ("completed", 4) if closer else ("stagnation", 3)
    assert outcome(run(agent)) == expected
    assert [call for call in agent.calls if "verifier" in call] == ["verifier-3"]


def test_the_default_cap_grows_with_the_list_and_one_failure_is_no_gutter(agent, repo):
    repo.commit({"TODO.md": "- [ ] one\n"})
    more = write("".join(f"- [ ] item {number}\n" for number in range(10)), "TODO.md")
    last = f"grep -qF '[ ]' TODO.md || {ANSWER}"
    record = run(agent.cast(more, f"{tick('TODO.md')}; {last}"), "--until", "TODO.md")
    assert outcome(record) == ("completed", 11)
    assert "Iteration 2 of 16" in record["shown"]
    assert "new sign" not in record["shown"]


def test_a_rewind_reopens_items_and_forgets_those_that_it_undid(agent, repo):
    agent.cast(STEP, f"{STEP}; echo '- [ ] stray' >> {LIST}", STEP)
    run(agent, "--max-iter", "2")
    assert repo.tilldone("rewind", "RALPH-001", "1").returncode == 0
    assert outcome(agent.tilldone("resume", "--max-iter", "9")) == ("completed", 4)
    assert "stray" not in agent.prompt("gate-4")


def test_a_list_in_the_ralph_folder_is_work_too(agent, repo):
    file = ".ralph/@fix_plan.md"
    repo.commit({file: "- [ ] one\n", "PROMPT.md": f"Follow {file}.\n"})
    agent.cast(f"{ANSWER}; rm {file}", write("- [x] one", file))
    assert outcome(run(agent)) == ("completed", 2)
    agent.tilldone("accept")
    assert repo.read(file) == "- [x] one\n"


def test_stories_by_the_api_and_by_the_setting(agent, repo):
    def stories(*passes):
        listed = [{"id": f"S{n}", "title": f"s{n}", "passes": p} for n, p in enumerate(passes)]
        return json.dumps({"userStories": listed})

    repo.commit({"prd.json": stories(False, False), "tilldone.toml": 'until = "prd.json"\n'})
    texts = (stories(True, False), "{", stories(True, True))
    agent.cast(*(f"{ANSWER}; {write(text, 'prd.json')}" for text in texts))
    assert outcome(run(agent)) == ("completed", 3)
    assert "prd.json cannot be read" in agent.prompt("worker-3")
    given = {"cwd": repo.root, "agent_cmd": agent.command, "verify": VERIFY}
    assert outcome(tilldone.run("Do one story", until="prd.json", **given)) == ("completed", 3)


@pytest.mark.parametrize(
    ("prompt", "until", "said", "is_classic"),
    [
        ("See fix_plan.md, spec.md, README.md and package.json.", None, "names fix_plan.md", True),
        ("See spec.md.", None, "names spec.md", True),
        ("See fix_plan.md and TODO.md.", None, "several lists", False),
        ("See ignored_plan.md.", None, "Git ignores", False),
        ("See README.md.", None, "", False),
        (PROMPT, "none", "", False),
    ],
)
def test_which_list_a_prompt_names(agent, repo, prompt, until, said, is_classic):
    repo.write(dict.fromkeys(["spec.md", "README.md", "TODO.md", "ignored_plan.md"], THREE))
    repo.write({"PROMPT.md": prompt, "package.json": '{"name": "a"}', ".gitignore": "ignored*"})
    new = new_run(read_request(repo.root, "PROMPT.md", {"until": until}))
    assert said in " ".join(new.request.warnings)
    assert (new.work.checklist is not None) == is_classic


@pytest.mark.parametrize(
    ("file", "said"),
    [("typo.md", "does not exist"), ("README.md", "has no items"), ("PROMPT.md", "is the prompt")],
)
def test_a_list_that_cannot_work_is_refused(agent, repo, file, said):
    done = repo.tilldone(*agent.words("--until", file, goal="PROMPT.md"))
    assert done.returncode == 2
    assert said in done.stderr
    assert not agent.calls


@pytest.mark.parametrize("lost", ["listed", "decided"])
def test_a_run_whose_journal_ends_at_a_kill_goes_on(agent, repo, lost):
    run(agent, "--max-iter", "1")
    (journal,) = Path(os.environ["TILLDONE_STATE_DIR"]).glob("runs/*/RALPH-001/journal.jsonl")
    lines = journal.read_text().splitlines(keepends=True)
    end = [json.loads(line)["type"] for line in lines].index(lost)
    journal.write_text("".join(lines[:end]))
    assert outcome(agent.tilldone("resume", "--max-iter", "5")) == ("completed", 3)
    assert agent.calls.count("worker-1") == 1
