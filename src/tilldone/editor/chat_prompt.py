"""Hand an iteration to a chat: give it the prompt, and bind the run to it for the coming turn."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilldone.editor.binding import Binding, append, path_for
from tilldone.editor.chat_commands import OURS
from tilldone.editor.chat_request import why_no_judge
from tilldone.editor.chat_runs import fresh_chat_advised
from tilldone.editor.turn import ChatTurn, transcript_end
from tilldone.engine.loop import Loop
from tilldone.engine.steps import working
from tilldone.journal.store import Run
from tilldone.rules.state import State
from tilldone.rules.text import encodable
from tilldone.system.files import write_atomic
from tilldone.views import ralph_files

CLAUDE_TEXT_LIMIT = 9500  # it cuts what a hook says at 10,000 characters
GO_ON = 'say "Continue the Ralph loop"'


def prompt_file(run: Run, state: State) -> Path:
    return run.logs(state.number) / "worker" / "prompt.md"


def write_prompt(loop: Loop) -> str:
    """Build the worker's prompt, and keep it with the iteration's logs."""
    prompt = encodable(working.prompt_for(loop.state, loop.workspace))
    file = prompt_file(loop.run, loop.state)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(prompt, "utf-8")
    return prompt


def message_for_agent(loop: Loop, editor: str, prompt: str, warnings: list[str]) -> str:
    """Put the warnings before the prompt. One that the editor would cut goes into a file."""
    lead = f"{OURS} {loop.state.id}\n"
    for warning in warnings:
        lead += f"Tell the user: {warning}\n"
    if editor == "claude" and len((lead + prompt).encode()) > CLAUDE_TEXT_LIMIT:
        file = loop.workspace.notes_file.with_name(f"{loop.state.id}-prompt.md")
        write_atomic(file, prompt.encode(), sync=False)
        prompt = f"Your instructions for this iteration are in {file}. Read all of it first."
    return f"{lead}\n{prompt}"


def warnings_for_user(loop: Loop, last_turn: ChatTurn | None) -> list[str]:
    """Warn of a judge that is missing, and of a conversation that has become a burden."""
    state = loop.state
    warnings = []
    missing = why_no_judge(state.settings) if state.gate_on else None
    if missing:
        warnings.append(
            f"This task needs a judge before it can count as done, and none can run. {missing} "
            "Or stop, set `agent` or `no_gate = true` in tilldone.toml, and start again."
        )
    why = _why_a_fresh_chat(state, last_turn) if last_turn else None
    if why:
        fresh_chat_advised(loop.run).touch()
        warnings.append(
            f"A fresh conversation is recommended, because {why}. "
            f"Open a new conversation and {GO_ON}; the work and the notes carry over."
        )
    return warnings


def bind(
    loop: Loop,
    *,
    editor: str,
    conversation: str,
    payload: Mapping[str, Any],
    last_turn: ChatTurn | None,
    prompt: str,
    message: str,
) -> None:
    """Write down that this conversation has the run, for the hooks of the coming turn to find.

    `message` is what the chat is sent: the prompt, or where to read it.
    """
    state = loop.state
    root = Path(state.place.root)
    ralph_files.write_pages(root, ralph_files.pages_of(state))
    binding = Binding(
        editor=editor,
        conversation=conversation,
        run=state.id,
        resumes=len(state.resumes),
        seen=str(loop.run.chat),
        context_log=_context_log(root),
        transcript_offset=last_turn.transcript_offset if last_turn else transcript_end(payload),
        tokens=last_turn.tokens if last_turn else 0,
        # Cursor has no documented way to add to the user's first message.
        briefed=editor == "claude" or last_turn is not None,
    )
    loop.run.chat.write_text("")
    if not binding.briefed:
        write_atomic(Path(binding.briefing_file), message.encode(), sync=False)
    binding.note({"kind": "read", "target": "the prompt", "size": len(prompt.encode())})
    append(binding.context_log, f"\n## Iteration {state.number}, so far\n\n")
    write_atomic(Path(path_for(str(root))), json.dumps(vars(binding)).encode(), sync=False)


def _why_a_fresh_chat(state: State, turn: ChatTurn) -> str | None:
    if turn.full:
        return "its context is nearly full"
    decision = state.last.decision if state.last else None
    if turn.gutter or (decision and decision.new_approach):
        return "it is going in circles"
    return None


def _context_log(root: Path) -> str:
    """Find our context log, which is in a subfolder if the user has a file of that name."""
    for folder in (root / ".ralph" / "tilldone", root / ".ralph"):
        if (folder / "context-log.md").exists():
            return str(folder / "context-log.md")
    return ""
