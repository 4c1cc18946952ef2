"""The judges' steps. They work in the spare checkout, so they can run tests and change nothing."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from tilldone.engine.steps.calling import call, log_folder
from tilldone.engine.steps.prompts import judge_prompt
from tilldone.errors import SetupFailed
from tilldone.rules import events as ev
from tilldone.rules.claims import unwrapped
from tilldone.rules.evidence import Review, Verdict
from tilldone.rules.stream import Role
from tilldone.rules.text import encodable, one_line

if TYPE_CHECKING:
    from tilldone.engine.loop import Loop

Answer = TypeVar("Answer", Review, Verdict)

ANSWER_LIMIT = 64 * 1024  # characters, counted from the end of the message
MOST_OBJECTS = 200
# Files and folders that instruct or configure an agent. A judge gets the base's.
INSTRUCTIONS = {
    "claude.md", "claude.local.md", "agents.md", "agents.override.md", "gemini.md", ".cursorrules",
    ".mcp.json", "opencode.json", "opencode.jsonc", ".claude", ".codex", ".cursor", ".gemini",
    ".opencode", ".agents", ".env",
}  # fmt: skip


def review(loop: "Loop") -> ev.Event:
    answer = _ask(loop, "verifier", Review)
    return ev.Reviewed(answer) if isinstance(answer, Review) else answer


def gate(loop: "Loop") -> ev.Event:
    answer = _ask(loop, "gate", Verdict)
    return ev.Gated(answer) if isinstance(answer, Verdict) else answer


def read_answer(message: str, kind: type[Answer], prompt: str = "") -> Answer:
    """The last JSON object in the message that is meant as the answer. Raises ValueError."""
    key, end_of_message = kind.__struct_fields__[0], message[-ANSWER_LIMIT:]
    for text in (end_of_message, unwrapped(end_of_message)):
        # An answer that the prompt holds, in the task or in verify's output, is not the judge's.
        found = [each for each in _objects(text, key) if text[each.start : each.end] not in prompt]
        if not found:
            continue
        last = found[-1]
        rest = text[last.end :]
        if re.search(rf'\{{\s*+"{key}"', rest) and rest.strip() not in prompt:
            raise ValueError("its last answer is not valid JSON")
        if re.search(r"\w", rest) and any(each.value[key] != last.value[key] for each in found):
            raise ValueError("it gave answers that disagree, and did not end with one")
        return msgspec.json.decode(encodable(json.dumps(last.value, ensure_ascii=False)), type=kind)
    raise ValueError(
        f"it said: {one_line(message[-300:], 300)}" if message.strip() else "no output"
    )


class _Found(NamedTuple):
    value: dict[str, Any]
    start: int
    end: int


def _objects(text: str, key: str) -> Iterator[_Found]:
    """The outermost JSON objects that have this key, among the last objects in the text."""
    end = 0
    for start in [brace.start() for brace in re.finditer(r'\{\s*+"', text)][-MOST_OBJECTS:]:
        if start >= end:
            with contextlib.suppress(ValueError, RecursionError):
                value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
                value = value.get("structured_output", value)
                if isinstance(value, dict) and key in value:
                    yield _Found(value, start, end)


def schema_of(kind: type[Answer]) -> dict[str, Any]:
    schema = msgspec.json.schema(kind)["$defs"][kind.__name__]
    # Strict structured output wants a type on every key, an enum included.
    keys: dict[str, Any] = {
        name: {"type": "string", **form} for name, form in schema["properties"].items()
    }
    return {
        "type": "object",
        "properties": keys,
        "required": [*keys],
        "additionalProperties": False,
    }


def _ask(loop: "Loop", role: Role, kind: type[Answer]) -> Answer | ev.Event:
    state, workspace = loop.state, loop.workspace
    put_back = [
        (change.path, change.old)
        for change in workspace.repo.changes(state.base.tree, state.head.tree)
        if INSTRUCTIONS.intersection(PurePosixPath(change.path.lower()).parts)
    ]
    tree, folder = workspace.repo.with_entries(state.head.tree, put_back), log_folder(loop, role)
    prompt = judge_prompt(state, role, [path for path, _ in put_back])
    try:
        workdir = workspace.clean_workdir(tree, state.head.commit, [folder])
    except SetupFailed as failure:  # the work broke it, and that is for the judge to weigh
        workdir = workspace.spare_workdir([folder])
        prompt += f"\nSetting this checkout up failed: {one_line(str(failure), 600)}\n"
    if state.stretch.unanswered and state.stretch.unanswered[-1].role == role:
        prompt += "\nThe last answer could not be used. Keep exactly to those keys and types.\n"
    agent, turn, out_of_budget = call(loop, role, workdir, folder, prompt, schema=schema_of(kind))
    if out_of_budget:
        return ev.Unanswered(role, "the budget ran out", out_of_budget=True)
    if turn.fault and turn.fault.kind != "overflow":
        return ev.Faulted(agent, turn.fault)
    if not turn.finished:
        crash = f"exit status {turn.exit.code}. {one_line(turn.error[-300:], 300)}".strip()
        return ev.Unanswered(role, "it ran out of time" if turn.exit.timed_out else crash)
    try:
        return read_answer(turn.message, kind, prompt)
    except ValueError as error:
        return ev.Unanswered(role, str(error))
