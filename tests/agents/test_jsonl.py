"""No event, however odd, crashes an adapter or yields a value of the wrong type."""

import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilldone.agents.adapter import Request
from tilldone.agents.lines import Lines
from tilldone.agents.meter import Meter
from tilldone.agents.prices import price, rates
from tilldone.agents.registry import NAMES, adapter_for
from tilldone.rules.usage import Usage

NOWHERE = Path("nowhere")
REQUEST = Request(role="worker", prompt="", prompt_file=NOWHERE, root=NOWHERE, cwd=NOWHERE)
TEXT = {"type": "text", "text": "x"}
EVENTS = {
    "claude": [
        {"type": "system", "subtype": "init", "model": "m"},
        {"type": "system", "subtype": "api_retry", "error_status": 429, "retry_delay_ms": 1e6},
        {"type": "assistant", "error": "rate_limit", "message": {"content": [TEXT]}},
        {"type": "assistant", "message": {"usage": {"input_tokens": 1}, "content": [TEXT]}},
        {"type": "user", "message": {"content": [{"type": "tool_result", "content": [TEXT]}]}},
        {"type": "result", "result": "x", "total_cost_usd": 1, "modelUsage": {"m": {}}},
    ],
    "codex": [
        {"type": "thread.started", "thread_id": "x"},
        {"type": "item.completed", "item": {"type": "file_change", "changes": [{"path": "x"}]}},
        {"type": "item.started", "item": {"type": "command_execution", "command": "sh -c 'x"}},
        {"type": "turn.failed", "error": {"message": "x"}},
        {"type": "turn.completed", "usage": {"input_tokens": 1}},
    ],
    "cursor": [
        {"type": "assistant", "message": {"content": [TEXT]}},
        {"type": "tool_call", "tool_call": {"shellToolCall": {"result": {"failure": {}}}}},
        {"type": "result", "result": "x", "usage": {"inputTokens": 1}},
    ],
    "gemini": [
        {"type": "init", "session_id": "x"},
        {"type": "tool_use", "tool_name": "replace", "parameters": {"file_path": "x"}},
        {"type": "tool_result", "tool_id": "x", "error": {"type": "x", "message": "x"}},
        {"type": "result", "status": "success", "stats": {"models": {"m": {}}, "cached": 1}},
    ],
    "opencode": [
        {"type": "tool_use", "part": {"tool": "bash", "state": {"input": {"command": "x"}}}},
        {"type": "step_finish", "part": {"tokens": {"input": 1, "cache": {}}, "cost": 1}},
        {"type": "error", "error": {"name": "x", "data": {"statusCode": 429}}},
    ],
    "copilot": [
        {"type": "assistant.message", "data": {"content": "x"}},
        {"type": "tool.execution_start", "data": {"toolCallId": "x", "toolName": "bash"}},
        {"type": "tool.execution_complete", "data": {"toolCallId": "x", "error": {"code": "x"}}},
        {"type": "session.error", "data": {"message": "x", "statusCode": 429}},
        {"type": "result", "exitCode": 0},
    ],
    "qwen": [
        {"type": "system", "subtype": "init", "session_id": "x", "model": "m"},
        {"type": "assistant", "message": {"content": [TEXT]}},
        {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "x"}]}},
        {"type": "result", "usage": {"total_tokens": 1}, "permission_denials": [{"tool_name": 1}]},
    ],
    "acp": [
        {"type": "tool_call", "toolCallId": "x", "status": "failed", "kind": "edit", "content": []},
        {"type": "usage_update", "used": 1, "size": 1, "cost": {"currency": "USD", "amount": 1}},
        {"type": "result", "usage": {"inputTokens": 1}},
        {"type": "error", "code": 429, "message": "x"},
    ],
}
ODD = st.sampled_from([None, True, -1, 1e308, 10**30, "", "\ud800", [], [None], {}, {"a": []}])


def damaged(value):
    if isinstance(value, dict):
        same = st.fixed_dictionaries({key: damaged(part) for key, part in value.items()})
    else:
        same = st.tuples(*map(damaged, value)) if isinstance(value, list) else st.just(value)
    return st.integers(0, 4).flatmap(lambda die: ODD if die == 4 else same)


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=60)
@given(data=st.data())
def test_damaged_events_are_passed_over(name, data):
    lines = st.one_of(*map(damaged, EVENTS[name])).map(lambda event: json.dumps(event).encode())
    stream = b"\n".join(data.draw(st.lists(lines | st.binary(max_size=5), min_size=4, max_size=9)))
    adapter = adapter_for(name)(REQUEST)

    events = [*adapter.feed(stream), *adapter.poll(), *adapter.finish(1, "")]

    for event in Meter(adapter).measure(events):
        assert msgspec.json.decode(msgspec.json.encode(event), type=type(event)) == event


@given(st.lists(st.dictionaries(st.text(), st.text(), min_size=1)), st.integers(1, 40))
def test_a_stream_may_be_cut_anywhere(events, size):
    stream = "".join(f"{json.dumps(event, ensure_ascii=False)}\r\n" for event in events).encode()
    lines, pieces = Lines(), (stream[n : n + size] for n in range(0, len(stream), size))
    assert [event for piece in pieces for event in lines.feed(piece)] == events


def test_a_total_is_priced_as_many_small_requests():
    usage = Usage(input=10**6, cache_write=10**6, output=10**6, cache_read=10**6)
    assert price(usage, "anthropic/claude-sonnet-4-5") == pytest.approx(3 + 3.75 + 15 + 0.3)


def test_a_model_newer_than_the_price_list_costs_what_its_family_does():
    assert rates("claude-opus-99-1") is not None
    assert rates("home-made") is None
