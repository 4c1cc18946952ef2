"""The hook's entry point on damaged payloads, inside a loop whose check fails."""

import io
import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.editor.scripted_editor import DONE, START, prepare
from tilldone.editor import hook
from tilldone.editor.binding import binding_in
from tilldone.journal.store import Store
from tilldone.system.repository import Repository

ODD = st.sampled_from([None, True, -1, 1e308, "", "\0", "\ud800", [], [None], {}, {"a": []}])
PAYLOAD = {
    "prompt": "Go on",
    "tool_name": "Edit",
    "tool_input": {"file_path": "answer.txt"},
    "tool_response": "ok",
    "file_path": "answer.txt",
    "content": "0",
    "error": None,
    "text": DONE,
    "last_assistant_message": DONE,
    "status": "completed",
    "transcript_path": "answer.txt",
    "context_window": {"context_window_size": 200_000},
}


@pytest.fixture
def fire(repo, monkeypatch, capsys):
    monkeypatch.chdir(repo.root)

    def fire(editor, event, data):
        monkeypatch.setattr(sys, "argv", ["hook", editor, event])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        hook.main()
        return json.loads(capsys.readouterr().out or "{}")

    return fire


def payload(**fields):
    return json.dumps({"session_id": "one", "conversation_id": "one", **PAYLOAD, **fields}).encode()


@pytest.mark.parametrize("editor", hook.EVENTS)
def test_no_payload_goes_unanswered_or_completes_failing_work(repo, fire, editor):
    prepare(repo)
    events = list(hook.EVENTS[editor])
    names = st.sampled_from([*PAYLOAD, "cwd", "workspace_roots", "background_tasks"])
    payloads = st.dictionaries(names, ODD, min_size=1).map(lambda odd: payload(**odd))

    @settings(max_examples=30)
    @given(st.sampled_from(events), payloads | st.binary(max_size=9))
    def send(event, data):
        if not binding_in(str(repo.root)):
            fire(editor, events[0], payload(prompt=START))
        assert binding_in(str(repo.root))
        assert hook.GO_ON.get(event, {}).items() <= fire(editor, event, data).items()

    send()
    assert not any(run.state().completed for run in Store(Repository.around(repo.root)).runs())


def test_a_payload_over_the_limit_does_nothing(repo, fire, monkeypatch):
    prepare(repo)
    data = payload(prompt=START)
    monkeypatch.setattr(hook, "PAYLOAD_LIMIT", len(data) - 1)
    assert fire("cursor", "beforeSubmitPrompt", data) == {"continue": True}
    assert not binding_in(str(repo.root))
