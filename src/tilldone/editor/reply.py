"""What the loop answers to a hook, and how each editor wants that worded."""

import sys
from typing import NamedTuple


class HookReply(NamedTuple):
    to_user: str
    to_agent: str = ""
    refused: bool = False  # the user asked for a loop and gets none, so the message is held back


def for_cursor(event: str, reply: HookReply) -> dict[str, object]:
    """The reply as the JSON that Cursor reads from a hook."""
    answer: dict[str, object] = {}
    if event == "beforeSubmitPrompt":
        answer["continue"] = not reply.refused
        answer["user_message"] = reply.to_user
        if reply.to_agent:
            answer["additional_context"] = reply.to_agent
        return answer
    if event == "postToolUse":
        return {"additional_context": reply.to_agent}
    print(reply.to_user, file=sys.stderr)  # its other events have no field for the user
    if reply.to_agent:
        answer["followup_message"] = reply.to_agent
    return answer


def for_claude(event: str, reply: HookReply) -> dict[str, object]:
    """The reply as the JSON that Claude Code reads from a hook."""
    if reply.refused:
        return {"decision": "block", "reason": reply.to_user}
    answer: dict[str, object] = {"systemMessage": reply.to_user}
    if not reply.to_agent:
        return answer
    if event == "UserPromptSubmit":
        answer["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": reply.to_agent}
    else:  # blocking a stop is what makes the chat go on
        answer["decision"] = "block"
        answer["reason"] = reply.to_agent
    return answer
