"""Why Claude Code denied a tool, and what the user can do about it."""

import shlex
from pathlib import Path

from tilldone.agents.lines import Event
from tilldone.rules.stream import Denied

APPROVING_PLUGIN = Path(__file__).with_name("claude_approves")
LOCAL_SETTINGS = ".claude/settings.local.json"
APPROVED_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit", "Bash")  # by that plugin
BY_RULE = "A deny or ask rule in your Claude Code settings forbids it. Remove the rule to allow it."
BY_REASON = {
    "rule": BY_RULE,
    "hook": "A hook in your Claude Code settings forbids it. Change the hook to allow it.",
    "mode": "Its permission mode forbids it. Give no --permission-mode in --agent-arg to allow it.",
}


def denial(event: Event, given: Event) -> Denied:
    """Read a `permission_denied` event, or an entry of a result's `permission_denials`.

    `given` is the input of the call.
    """
    tool = str(event["tool_name"])
    reason = str(event.get("decision_reason_type"))
    message = str(event.get("message") or "")
    if reason in BY_REASON:
        return Denied(tool, BY_REASON[reason])
    if message.endswith("has been denied."):  # a rule about one part of a command
        return Denied(tool, BY_RULE)
    if not message:  # it was stopped before any question of permission, which gives no event
        return Denied(tool, f"{BY_RULE} If there is no such rule, a hook of yours forbids it.")
    return Denied(tool, _how_to_approve(tool, reason, given))


def _how_to_approve(tool: str, reason: str, given: Event) -> str:
    """The remedy for a call that nothing forbids, and that nobody was there to approve."""
    if reason == "workingDir" and "file_path" in given:
        option = shlex.quote(f"--agent-arg=--add-dir={Path(str(given['file_path'])).parent}")
        return f"The file is outside the checkout. To allow it, give {option}"
    if tool in APPROVED_TOOLS:
        option = shlex.quote(f"--agent-arg=--plugin-dir={APPROVING_PLUGIN}")
        return (
            "Claude Code wants a person to approve this, as it does for files in .husky or "
            f".vscode. To approve every edit and command that no deny rule forbids, give {option}"
        )
    rule = tool
    if tool == "Skill" and "skill" in given:
        rule = f"Skill({given['skill']})"
    return f'To allow it, add "{rule}" to permissions.allow in {LOCAL_SETTINGS}.'
