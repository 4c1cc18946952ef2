"""What editors run: `python -m tilldone.editor.hook EDITOR EVENT`, with the payload on stdin.

It runs on every read and edit in every chat, so until a loop has something to decide it uses
only the cheapest parts of the standard library. It always answers, and always exits 0.
"""

from __future__ import annotations

import json
import os
import sys

from tilldone.editor.binding import Binding, append, binding_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tilldone.editor.chat import HookReply

PAYLOAD_LIMIT = 64 * 2**20
EVENTS = {
    "claude": {
        "UserPromptSubmit": "prompt",
        "PostToolUse": "tool",
        "PostToolUseFailure": "tool",
        "Stop": "stop",
        "SessionEnd": "closed",
    },
    "cursor": {
        "beforeSubmitPrompt": "prompt",
        "beforeReadFile": "read",
        "afterFileEdit": "edit",
        "afterAgentResponse": "said",  # Cursor's stop does not carry the final message
        "stop": "stop",
    },
}
GO_ON: dict[str, dict[str, object]] = {
    "beforeSubmitPrompt": {"continue": True},
    "beforeReadFile": {"permission": "allow"},
}
CLAUDE_EDITS = ("Write", "Edit", "MultiEdit", "NotebookEdit")


def main() -> None:
    editor, event = [*sys.argv[1:], "", ""][:2]
    answer = GO_ON.get(event, {})
    try:
        if reply := hear(editor, event, json.loads(sys.stdin.buffer.read(PAYLOAD_LIMIT))):
            answer = answer | worded(editor, event, reply)
    except Exception as error:
        print(f"tilldone: the {event} hook did nothing: {error!r}", file=sys.stderr)
    if answer or editor == "cursor":
        print(json.dumps(answer))


def hear(editor: str, event: str, payload: dict[str, Any]) -> HookReply | None:
    conversation = payload.get("conversation_id" if editor == "cursor" else "session_id")
    # Cursor runs Claude Code's hooks too, and a subagent has a context of its own.
    foreign = editor == "claude" and ("cursor_version" in payload or payload.get("agent_id"))
    if foreign or not conversation or os.environ.get("TILLDONE_ROLE"):
        return None
    kind, folders = EVENTS[editor][event], _folders(editor, payload)
    folder = next(filter(binding_in, folders), folders[0])
    bound = binding_in(folder)
    mine = bound if bound and (bound.editor, bound.conversation) == (editor, conversation) else None
    command = None
    if kind == "prompt":
        from tilldone.editor.chat_commands import wish_in

        command = wish_in(str(payload.get("prompt", "")), in_loop=mine is not None)
    if mine and kind in ("tool", "read", "edit", "said"):
        _observe(mine, kind, payload, folder)
    elif mine or command:
        from tilldone.editor.chat import Chat

        return Chat(editor, conversation, folder, payload).answer(kind, command)
    return None


def worded(editor: str, event: str, reply: HookReply) -> dict[str, object]:
    """A reply in the editor's own terms."""
    at_prompt = EVENTS[editor][event] == "prompt"
    answer: dict[str, object]
    if editor == "cursor" and at_prompt:
        answer = {"continue": not reply.refused, "user_message": reply.to_user}
        return answer | ({"additional_context": reply.to_agent} if reply.to_agent else {})
    if editor == "cursor":
        print(reply.to_user, file=sys.stderr)
        return {"followup_message": reply.to_agent} if reply.to_agent else {}
    if reply.refused:
        return {"decision": "block", "reason": reply.to_user}
    answer = {"systemMessage": reply.to_user}
    if reply.to_agent and at_prompt:
        answer["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": reply.to_agent}
    elif reply.to_agent:
        answer |= {"decision": "block", "reason": reply.to_agent}
    return answer


def _folders(editor: str, payload: dict[str, Any]) -> list[str]:
    """The folders that the editor has open. Claude Code's `cwd` follows its shell's."""
    project = os.environ.get("CLAUDE_PROJECT_DIR") if editor == "claude" else None
    return payload.get("workspace_roots") or [project or payload.get("cwd") or os.getcwd()]


def _observe(mine: Binding, kind: str, payload: dict[str, Any], folder: str) -> None:
    if kind == "said":
        mine.note({"said": str(payload.get("text", ""))[-100_000:]})
        return
    target, output, error = payload.get("file_path"), payload.get("content"), payload.get("error")
    if kind == "tool":
        name, given = payload["tool_name"], payload.get("tool_input") or {}
        kind = "edit" if name in CLAUDE_EDITS else "shell" if name == "Bash" else "read"
        target = given.get("file_path") or given.get("notebook_path") or given.get("command")
        target, output = target or name, error or _text_of(payload.get("tool_response"))
    path = os.path.join(folder, str(target))
    name = str(target)[:2000].removeprefix(os.path.join(folder, ""))
    if output is None and kind == "read":
        size = os.path.getsize(path)
    else:
        size = len(str(output or "").encode(errors="replace"))
    content = _checksum(path) if kind == "edit" else 0
    failure = str(error or "")[-2000:]
    mine.note({"kind": kind, "target": name, "size": size, "failure": failure, "content": content})
    if kind == "read":
        shown = "".join(letter if letter.isprintable() else " " for letter in name[:200])
        append(mine.context_log, f"- {shown}: {size:,} bytes\n")


def _text_of(response: object) -> str:
    """What the model was given of a tool's response. An image costs far less than its bytes."""
    match response:
        case {"file": {"content": str(text)}} | str(text):
            return text
        case {"stdout": str(out), "stderr": str(errors)}:
            return out + errors
        case {"file": {"base64": _}} | None:
            return ""
    return str(response)


def _checksum(path: str) -> int:
    import zlib

    if not os.path.isfile(path):
        return 0
    with open(path, "rb") as file:
        return zlib.crc32(file.read(2**24))


if __name__ == "__main__":
    main()
