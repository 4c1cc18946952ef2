"""Why Claude Code denied a tool, and what the user can do about it."""

import shlex
from pathlib import Path

from tilldone.agents.lines import Event
from tilldone.rules.stream import Denied

APPROVING_PLUGIN = Path(__file__).with_name("claude_approves")
LOCAL_SETTINGS = ".claude/settings.local.json"
FILE_TOOLS = ("Read", "Glob", "Grep", "Write", "Edit", "MultiEdit", "NotebookEdit")
BY_RULE = "A deny or ask rule in your Claude Code settings forbids it. Remove the rule to allow it."
BY_HOOK = "A hook in your Claude Code settings forbids it. Change the hook to allow it."
BY_MODE = "Its permission mode forbids it. Leave --permission-mode out of --agent-arg to allow it."


def denial(event: Event, given: Event) -> Denied:
    """Read a `permission_denied` event, or an entry of a result's `permission_denials`.

    `given` is the input of the call.
    """
    tool = str(event["tool_name"])
    reason = event.get("decision_reason_type")
    message = str(event.get("message") or "")
    if reason == "hook":
        return Denied(tool, BY_HOOK)
    if reason == "mode":
        return Denied(tool, BY_MODE)
    if reason == "rule" or message.endswith("has been denied."):
        return Denied(tool, BY_RULE)
    if not message:  # it was stopped before any question of permission, which gives no event
        return Denied(tool, f"{BY_RULE} If there is no such rule, a hook of yours forbids it.")
    if reason == "workingDir" and "file_path" in given:
        option = shlex.quote(f"--agent-arg=--add-dir={Path(str(given['file_path'])).parent}")
        return Denied(tool, f"The file is outside the checkout. To allow it, give {option}")
    if tool == "Bash" or tool in FILE_TOOLS:
        option = shlex.quote(f"--agent-arg=--plugin-dir={APPROVING_PLUGIN}")
        return Denied(
            tool,
            "Claude Code wants a person to approve this, as it does for files such as .husky/ and "
            f".vscode/. To approve every edit and command that no deny rule forbids, give {option}",
        )
    rule = tool
    if tool == "Skill" and "skill" in given:
        rule = f"Skill({given['skill']})"
    return Denied(tool, f'To allow it, add "{rule}" to permissions.allow in {LOCAL_SETTINGS}.')
