"""Read a command to start, continue or stop the loop from a chat message.

Talk about the loop is no command.
"""

import re

OURS = "[tilldone]"  # Cursor submits our follow-ups as if the user had typed them
MOST_SCANNED = 100_000  # characters, from the end, for a request that comes last

# The courtesies that may come before a request.
_COURTESIES = (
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
    rf"{_COURTESIES}(?:{_VERB})\s{{1,9}}(?:(?:a|the|this|that|my|our)\s{{1,9}})?(?:new )?"
    r"(?:ralph(?:[ -]wiggum)?(?:[\s-]{1,9}loop)?|tilldone loop)"
    r"(?:,? (?:please|now|here|again)){0,3}"
    r"(?:\s{1,9}(?:on|for|to|with|using|from|until)\b:?|\s{0,9}[:,—]|\s{1,9}[-–]\s"
    r"|(?P<over> {0,9}(?:[.!?]{1,3}(?!\S)|\r?\n|\Z)| (?=and |in )))",
    re.I,
)
# "Stop", or "Please cancel it": enough in a chat that is in a loop.
_BARE_STOP = re.compile(
    rf"{_COURTESIES}(?:stop|cancel|abort)(?: (?:it|that|looping|working|th(?:e|is) loop))?"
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
# A goal or a path that is quoted as a whole.
_QUOTED = re.compile(r"""@?[`"']([^`"']*+)[`"']\.?""")


class ChatCommand:
    def __init__(self, action: str, target: str | None = None, otherwise: str = "") -> None:
        self.action = action  # a key of _VERBS
        self.target = target  # a file or a goal
        self.otherwise = otherwise  # the rest of the message: the goal, where there is no task file


def command_in(prompt: str, *, in_loop: bool = False) -> ChatCommand | None:
    """The command at the start of the message, or in its last sentence."""
    text = prompt.strip()
    if text.startswith(OURS):
        return None
    if in_loop and _BARE_STOP.match(text):
        return ChatCommand("stop")
    for start in (0, _last_sentence_start(text)):
        request = _REQUEST.match(text, start)
        if request and not _ends_inside_a_quotation(text[:start]):
            return _command_of(request)
    return None


def _last_sentence_start(text: str) -> int:
    start = 0
    for end in _SENTENCE_END.finditer(text, max(0, len(text) - MOST_SCANNED)):
        start = end.end()
    return start


def _ends_inside_a_quotation(text: str) -> bool:
    return text.count("```") % 2 == 1 or text.count('"') % 2 == 1 or "“" in text[-200:]


def _command_of(request: re.Match[str]) -> ChatCommand:
    action = next(action for action in _VERBS if request[action])
    if action != "start":
        return ChatCommand(action)
    before = request.string[: request.start()] + (request["mention"] or "")
    rest = request.string[request.end() :].strip()
    if request["over"] is not None:
        return _start_without_a_target(before + rest)
    if this_task := _THIS_TASK.match(rest):
        rest = rest[this_task.end() :].strip()
        if not this_task["named"]:
            return _start_without_a_target(before + rest)
    if rest.lower() in ("", "please", "please."):
        return _start_without_a_target(before)
    if named := _FILE.match(rest) or _QUOTED.fullmatch(rest):
        return ChatCommand("start", named[1])
    return ChatCommand("start", rest)


def _start_without_a_target(other_words: str) -> ChatCommand:
    """The request names nothing, but the rest of the message may be a file's name or a goal."""
    other_words = other_words.strip()
    if file := _FILE.fullmatch(other_words):
        return ChatCommand("start", file[1], other_words)
    return ChatCommand("start", None, other_words)
