"""Whether a chat message asks for something of the loop. Talk about the loop does not."""

import re

OURS = "[tilldone]"  # Cursor submits our follow-ups as if the user had typed them
MOST_SCANNED = 100_000  # characters, from the end, for a request that comes last

# The courtesies that may come before a request.
_LEAD = (
    r"(?:(?:please|ok|okay|yes|no|now|then|and|so|hi|hey|just|let['’]?s|go ahead and"
    r"|(?:can|could|would|will) you|i(?: want| need|['’]d like)(?: you)? to)[,!.]?\s{1,9}){0,4}"
)
_VERBS = {
    "start": "start|begin|run|launch|kick off",
    "continue": "continue|resume|take over|pick up",
    "stop": "stop|cancel|end|abort",
}
_VERB = "|".join(f"(?P<{action}>{words})" for action, words in _VERBS.items())
# "Start a Ralph loop", then either a word that leads to what it is for, or the sentence is `over`.
_REQUEST = re.compile(
    r"(?P<mention>@\S{1,500}\s{1,9})?"
    rf"{_LEAD}(?:{_VERB})\s{{1,9}}(?:(?:a|the|this|that|my|our)\s{{1,9}})?(?:new )?"
    r"(?:ralph(?:[ -]wiggum)?(?:[\s-]{1,9}loop)?|tilldone loop)"
    r"(?:,? (?:please|now|here|again)){0,3}"
    r"(?:\s{1,9}(?:on|for|to|with|using|from|until)\b:?|\s{0,9}[:,—]|\s{1,9}[-–]\s"
    r"|(?P<over> {0,9}(?:[.!?]{1,3}(?!\S)|\r?\n|\Z)| (?=and |in )))",
    re.I,
)
_BARE_STOP = re.compile(
    rf"{_LEAD}(?:stop|cancel|abort)(?: (?:it|that|looping|working|th(?:e|is) loop))?"
    r"(?:,? (?:please|now|here)){0,2}(?:[.!,;](?!\w)|\r?\n|\Z)",
    re.I,
)
_SENTENCE_END = re.compile(r"[.!]\s++|(?<=\w)\n\s*+")
# "this task" as the whole object, unlike "the task queue". After ":" or "in" it is `named`.
_THIS_TASK = re.compile(
    r"(?:(?:this|the|my|that)(?: current)? task(?: file)?|this(?: one)?|it)"
    r"(?:(?P<named>:| in )|[.!?,;]|\r?\n|\Z|(?<=this task) "
    r"| (?=please|and |until |now|with |@))",
    re.I,
)
# The name of a task file. In "README.md to fix typos" it is part of a goal.
_FILE = re.compile(
    r"""(?:the file )?[@`"']{0,2}([^\s`"']{1,500}\.(?:md|markdown|txt|json))[`"']?"""
    r"(?:[.!?,;]?(?!\S))(?! to )",
    re.I,
)

_QUOTED = re.compile(r"""@?[`"']([^`"']*+)[`"']\.?""")


class ChatCommand:
    def __init__(self, action: str, target: str | None = None, otherwise: str = "") -> None:
        self.action = action  # a key of _VERBS
        self.target = target  # a file or a goal
        self.otherwise = otherwise  # the rest of the message: the goal, where there is no task file


def wish_in(prompt: str, *, in_loop: bool = False) -> ChatCommand | None:
    """A request counts at the start of the message, or as its last sentence."""
    text = prompt.strip()
    if text.startswith(OURS):
        return None
    if in_loop and _BARE_STOP.match(text):
        return ChatCommand("stop")
    ends = [end.end() for end in _SENTENCE_END.finditer(text, max(0, len(text) - MOST_SCANNED))]
    for start in (0, *ends[-1:]):
        before = text[:start]
        quoted = any(before.count(mark) % 2 for mark in ("```", '"')) or "“" in before[-200:]
        if not quoted and (found := _REQUEST.match(text, start)):
            action, rest = next(filter(found.group, _VERBS)), text[found.end() :].strip()
            if action != "start":
                return ChatCommand(action)
            return _start(before + (found["mention"] or ""), rest, names_it=found["over"] is None)
    return None


def _start(before: str, rest: str, *, names_it: bool) -> ChatCommand:
    if names_it and (this := _THIS_TASK.match(rest)):
        rest, names_it = rest[this.end() :].strip(), bool(this["named"])
    if not names_it or rest.lower() in ("", "please", "please."):
        others = f"{before}{rest if not names_it else ''}".strip()
        return ChatCommand("start", file[1] if (file := _FILE.fullmatch(others)) else None, others)
    named = _FILE.match(rest) or _QUOTED.fullmatch(rest)
    return ChatCommand("start", named[1] if named else rest)
