"""What editors run: `python -m tilldone.editor.hook EDITOR EVENT`, with the payload on stdin.

It runs on every read and edit in every chat, so until a loop has something to decide it uses
only the cheapest parts of the standard library. It always answers, and always exits 0.
"""

from __future__ import annotations

import json
import os
import sys

from tilldone.editor.binding import Binding, binding_in

TYPE_CHECKING = False  # importing `typing` would slow every hook
if TYPE_CHECKING:
    from typing import Any

    from tilldone.editor.reply import HookReply

PAYLOAD_LIMIT = 64 * 2**20
# For each editor, its name for an event and ours.
EVENTS = {
    "claude": {
        "UserPromptSubmit": "prompt",
        "PostToolUse": "tool",
        "PostToolUseFailure": "tool",
        "Stop": "stop",
        "StopFailure": "failed",  # in place of Stop, after an error of the service or a limit
        "SessionEnd": "closed",
    },
    "cursor": {
        "beforeSubmitPrompt": "prompt",
        "beforeReadFile": "read",
        "afterFileEdit": "edit",
        "postToolUse": "brief",  # the first event of a turn that is documented to add context
        "afterAgentResponse": "said",  # Cursor's stop does not carry the final message
        "stop": "stop",
    },
}
# What Cursor must be told in order to carry on as if there were no hook.
GO_ON: dict[str, dict[str, object]] = {
    "beforeSubmitPrompt": {"continue": True},
    "beforeReadFile": {"permission": "allow"},
}
CONVERSATION_KEYS = {"claude": "session_id", "cursor": "conversation_id"}


def main() -> None:
    editor, event = [*sys.argv[1:], "", ""][:2]
    answer = GO_ON.get(event, {})
    try:
        payload = json.loads(sys.stdin.buffer.read(PAYLOAD_LIMIT))
        reply = handle(editor, event, payload)
        if reply:
            answer = answer | _worded(editor, event, reply)
    except Exception as error:
        print(f"tilldone: the {event} hook did nothing: {error!r}", file=sys.stderr)
    if answer or editor == "cursor":
        print(json.dumps(answer))


def handle(editor: str, event: str, payload: dict[str, Any]) -> HookReply | None:
    """Note the event, or pass it to the loop. None when there is nothing to say."""
    conversation = payload.get(CONVERSATION_KEYS[editor])
    if not conversation or not _is_from_a_users_chat(editor, payload):
        return None
    kind = EVENTS[editor][event]
    folder = _folder(editor, payload)
    binding = _own_binding(folder, editor, conversation)
    if kind == "brief":
        return _briefing(binding)
    if binding:
        from tilldone.editor.observing import OBSERVED, observe

        if kind in OBSERVED:
            observe(binding, kind, payload, folder)
            return None
    command = None
    if kind == "prompt":
        from tilldone.editor.chat_commands import command_in

        command = command_in(str(payload.get("prompt", "")), in_loop=binding is not None)
    if not binding and not command:
        return None
    from tilldone.editor.chat import Chat

    return Chat(editor, conversation, folder, payload).answer(kind, command)


def _briefing(binding: Binding | None) -> HookReply | None:
    """Give a first turn its prompt, with the signs, after the first tool that it uses."""
    text = binding.take_briefing() if binding else ""
    if not text:
        return None
    from tilldone.editor.reply import HookReply

    return HookReply("", text)


def _is_from_a_users_chat(editor: str, payload: dict[str, Any]) -> bool:
    if os.environ.get("TILLDONE_ROLE"):  # an agent that a run started
        return False
    if editor != "claude":
        return True
    # Cursor runs Claude Code's hooks too, and a subagent has a context of its own.
    return "cursor_version" not in payload and not payload.get("agent_id")


def _folder(editor: str, payload: dict[str, Any]) -> str:
    """Of the folders that the editor has open, the one with a loop, or else the first."""
    folders: list[str] | None = payload.get("workspace_roots")
    if folders:
        return next(filter(binding_in, folders), folders[0])
    project = os.environ.get("CLAUDE_PROJECT_DIR")
    if editor == "claude" and project:  # its `cwd` follows its shell's
        return project
    return payload.get("cwd") or os.getcwd()


def _own_binding(folder: str, editor: str, conversation: str) -> Binding | None:
    """The folder's binding, if its loop belongs to this conversation."""
    binding = binding_in(folder)
    if binding and binding.editor == editor and binding.conversation == conversation:
        return binding
    return None


def _worded(editor: str, event: str, reply: HookReply) -> dict[str, object]:
    from tilldone.editor.reply import for_claude, for_cursor

    if editor == "cursor":
        return for_cursor(event, reply)
    return for_claude(event, reply)


if __name__ == "__main__":
    main()
