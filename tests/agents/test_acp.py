"""The corners of the Agent Client Protocol, with a scripted agent behind the real bridge."""

import json
import sys

import pytest

from tests.agents import scripted_acp
from tests.agents.attending import here
from tilldone.rules.stream import Text
from tilldone.rules.usage import Usage

PROMISE = "<promise>COMPLETE</promise>"


@pytest.fixture
def play(repo):
    def play(script, **options):
        args = [sys.executable, scripted_acp.__file__, json.dumps(script)]
        return here("acp", repo.root, args=args, **options)

    return play


def test_the_only_way_to_log_in_is_taken(play):
    assert play({"methods": ["key"]}).turn.message == "Logged in with key."


def test_among_several_ways_to_log_in_the_user_chooses(play, monkeypatch):
    script = {"methods": ["browser", "key"]}
    fault = play(script).turn.fault
    assert fault.kind == "fatal"
    assert "set TILLDONE_ACP_AUTH to browser or key" in fault.message

    monkeypatch.setenv("TILLDONE_ACP_AUTH", "key")
    assert play(script).turn.message == "Logged in with key."


def test_another_version_of_the_protocol_is_fatal(play):
    fault = play({"version": 9}).turn.fault
    assert (fault.kind, "version 9" in fault.message) == ("fatal", True)


def test_the_final_message_is_the_last_one_and_a_budget_comes_with_a_warning(play):
    chunks = [("a", "Nearly"), ("a", " there."), ("b", PROMISE[:5]), ("b", PROMISE[5:])]
    seen = play({"chunks": chunks}, budgeted=True)

    assert seen.turn.message == PROMISE
    assert seen.all(Text)[0] == Text("Nearly there.")
    assert ["budget" in note for note in seen.turn.notes] == [True]


@pytest.mark.parametrize(
    ("stop", "kind"),
    [("refusal", "fatal"), ("max_tokens", "overflow"), ("max_turn_requests", "overflow")],
)
def test_a_stop_that_is_no_normal_end_claims_nothing(play, stop, kind):
    turn = play({"chunks": [("a", PROMISE)], "stop": stop}).turn
    assert (turn.fault.kind, turn.finished, turn.message) == (kind, False, "")


@pytest.mark.parametrize("given", [100, 5600], ids=["cache apart", "cache within"])
@pytest.mark.parametrize("output", [200, 1000], ids=["thoughts apart", "thoughts within"])
def test_each_token_is_counted_once_however_the_agent_sums_them(play, given, output):
    figures = {"inputTokens": given, "cachedReadTokens": 5000, "cachedWriteTokens": 500}
    figures |= {"outputTokens": output, "thoughtTokens": 800, "totalTokens": 6600}
    spent = Usage(input=100, cache_read=5000, cache_write=500, output=1000)
    assert play({"usage": figures}).turn.usage == spent


def test_a_bare_total_counts_against_the_budget(play):
    assert play({"usage": {"totalTokens": 6600}}).turn.usage.tokens == 6600
