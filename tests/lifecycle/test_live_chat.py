"""Between its hooks a chat has no process and holds no lock, but the checkout is still its own."""

import pytest

from tests.lifecycle.drivers import SOLVE, ChatDriver, Refusal, commit_only
from tests.support.scripted import TRY, VERIFY, outcome
from tests.support.watching import belongings

command_line_and_api = pytest.mark.parametrize("driver", ["task", "api"], indirect=True)


@pytest.fixture
def chat(repo, agent):
    commit_only(repo, {"tilldone.toml": f'verify = "{VERIFY}"\n'})
    return ChatDriver(repo, agent)


def assert_the_chat_can_finish(chat, prompt, run_id):
    chat.agent.cast(SOLVE)
    chat.work(prompt)
    assert outcome(chat.repo.record("status", run_id)) == ("completed", 1)


@command_line_and_api
def test_no_run_starts_in_place_over_a_live_chat(driver, chat, repo, agent):
    prompt = chat.ask_for_a_loop()
    with pytest.raises(Refusal, match="chat has RALPH-001"):
        driver.start(TRY, in_place=True, max_iter=1)
    assert (agent.calls, repo.read("answer")) == ([], "0\n")
    assert driver.status()["id"] == "RALPH-001"
    assert_the_chat_can_finish(chat, prompt, "RALPH-001")


@command_line_and_api
def test_no_other_run_resumes_in_place_over_a_live_chat(driver, chat, repo, agent):
    driver.start(TRY, in_place=True, max_iter=1)
    prompt = chat.ask_for_a_loop()
    before = belongings(repo)
    with pytest.raises(Refusal, match="chat has RALPH-002"):
        driver.resume(SOLVE)
    assert agent.calls == ["worker-1"]
    assert belongings(repo) == before
    assert_the_chat_can_finish(chat, prompt, "RALPH-002")


@command_line_and_api
def test_the_chats_own_run_can_be_taken_from_it(driver, chat, repo, agent):
    commit_only(repo, {"tilldone.toml": f'verify = "{VERIFY}"\nagent_cmd = "{agent.command}"\n'})
    chat.ask_for_a_loop()
    record = driver.resume(SOLVE)
    assert (record["id"], record["completed"]) == ("RALPH-001", True)


@pytest.mark.parametrize("driver", ["task", "plan", "api"], indirect=True)
def test_a_run_in_a_worktree_goes_on_beside_a_live_chat(driver, chat, repo):
    chat.ask_for_a_loop()
    record = driver.start(SOLVE)
    assert (record["id"], record["completed"]) == ("RALPH-002", True)
    assert repo.read("answer") == "0\n"
