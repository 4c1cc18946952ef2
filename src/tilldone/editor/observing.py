"""Note what a chat reads, edits, runs and says, for `ChatTurn` to read when the turn ends.

This runs after every tool call of a chat that is in a loop, so it imports little.
"""

from __future__ import annotations

import os

from tilldone.editor.binding import Binding, append

TYPE_CHECKING = False  # importing `typing` would slow every hook
if TYPE_CHECKING:
    from typing import Any

OBSERVED = ("tool", "read", "edit", "said")  # the kinds of event that `observe` takes
CLAUDE_TOOL_KINDS = {
    "Write": "edit",
    "Edit": "edit",
    "MultiEdit": "edit",
    "NotebookEdit": "edit",
    "Bash": "shell",
}


def observe(binding: Binding, kind: str, payload: dict[str, Any], folder: str) -> None:
    """Append the event to the turn's notes, and a read to the context log as well."""
    if kind == "said":
        binding.note({"said": str(payload.get("text", ""))[-100_000:]})
        return
    if kind == "tool":
        kind, target, output = _claude_tool_call(payload)
    else:
        target = str(payload.get("file_path"))
        output = payload.get("content")
    path = os.path.join(folder, target)
    name = target[:2000].removeprefix(os.path.join(folder, ""))
    if output is None and kind == "read":
        size = os.path.getsize(path)
    else:
        size = len(str(output or "").encode(errors="replace"))
    content = 0
    if kind == "edit":
        content = _checksum(path)
    failure = str(payload.get("error") or "")[-2000:]
    binding.note(
        {"kind": kind, "target": name, "size": size, "failure": failure, "content": content}
    )
    if kind == "read":
        append(binding.context_log, f"- {_printable(name[:200])}: {size:,} bytes\n")


def _claude_tool_call(payload: dict[str, Any]) -> tuple[str, str, Any]:
    """The kind, target and output of a call. Any other tool counts as reading."""
    tool = payload["tool_name"]
    given = payload.get("tool_input") or {}
    target = given.get("file_path") or given.get("notebook_path") or given.get("command") or tool
    output = payload.get("error") or _text_of(payload.get("tool_response"))
    return CLAUDE_TOOL_KINDS.get(str(tool), "read"), str(target), output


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


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _checksum(path: str) -> int:
    import zlib

    if not os.path.isfile(path):
        return 0
    with open(path, "rb") as file:
        return zlib.crc32(file.read(2**24))
