"""What a worker claims in its final message.

`tags` says where a tag counts, and this module says what it means. A message that an agent
program wrapped in JSON must be taken out of it first, by `agents.envelopes.own_words`.
"""

import re

from msgspec import Struct

from tilldone.rules.echoes import without_echo
from tilldone.rules.tags import FENCE, TAG, Tag, tags_in
from tilldone.rules.text import one_line, printable
from tilldone.rules.worker_report import WorkerReport, find_report, read_report

MESSAGE_LIMIT = 256 * 1024  # characters, counted from the end
SUMMARY_WIDTH = 300
_SUMMARISED = 8000  # characters, counted from the end

# Half of a promise tag, or one in square brackets or HTML entities.
_BROKEN_TAG = re.compile(r"(?:<|&lt;|\[)\s?/?\s?promise\s?(?:>|&gt;|\])", re.I)
_HALF_OF_A_TAG = re.compile(r"<(/?(?:promise|ralph|blocked))>", re.I)
_SPACES_AND_MARKDOWN = re.compile(r"[\s*_`~#>\[\]\\|-]")


class Claims(Struct, frozen=True, kw_only=True, omit_defaults=True):
    promised: bool = False
    blocked: str | None = None  # the reason for giving up
    gutter: bool = False
    report: WorkerReport | None = None
    near_miss: str = ""  # why something that looked like the promise did not count


def read_claims(message: str, promise: str, prompt: str = "") -> Claims:
    """Read a final message. `prompt` is all that the worker was given, and so could echo."""
    text = readable(message, prompt)
    promised = False
    gutter = False
    blocked = None
    near_miss = ""
    for tag in tags_in(text):
        if not tag.is_claim:
            if _is_the_promise(tag, promise):
                near_miss = "it was quoted or in a sentence, not on a line of its own"
        elif tag.name == "blocked":
            blocked = one_line(tag.content, 1000) or "no reason given"
        elif _is_ralph(tag, "gutter"):
            gutter = True
        elif _is_the_promise(tag, promise):
            promised = True
        else:
            near_miss = f'it said "{one_line(tag.content, 100)}", which is not the promise'
    if promised:
        near_miss = ""
    elif not near_miss:
        near_miss = _broken_tag_advice(text)
    report = read_report(text)
    return Claims(
        promised=promised, blocked=blocked, gutter=gutter, report=report, near_miss=near_miss
    )


def readable(message: str, prompt: str) -> str:
    """The end of the message, without control characters and without echoes of the prompt."""
    return without_echo(printable(message[-MESSAGE_LIMIT:]), prompt)


def summary_of(message: str, claims: Claims, prompt: str = "") -> str:
    """One line on the worker's turn: its question, else its report's summary, else its words."""
    prose = _prose(readable(message, prompt))
    question_end = (prose + " ").rfind("? ") + 1
    if question_end and not claims.promised:
        if question_end > SUMMARY_WIDTH:
            return "…" + prose[question_end - SUMMARY_WIDTH + 1 : question_end]
        return one_line(prose, SUMMARY_WIDTH)
    if claims.report and claims.report.summary:
        return one_line(defused(claims.report.summary), SUMMARY_WIDTH)
    return one_line(prose, SUMMARY_WIDTH)


def defused(text: str) -> str:
    """Agent-written text for a later prompt, with nothing left in it that could be a claim."""
    return _HALF_OF_A_TAG.sub(r"[\1]", text)


def _prose(text: str) -> str:
    """The end of the text on one line, without the report, tags and fences."""
    if report := find_report(text):
        text = text[: report.start] + text[report.end :]
    text = TAG.sub("", text[-_SUMMARISED:])
    return one_line(defused(FENCE.sub("", text)), _SUMMARISED)


def _is_the_promise(tag: Tag, promise: str) -> bool:
    return _comparable(tag.content) == _comparable(promise) or _is_ralph(tag, "complete")


def _is_ralph(tag: Tag, word: str) -> bool:
    return tag.name == "ralph" and _comparable(tag.content) == word


def _comparable(text: str) -> str:
    """The text without case, spaces, Markdown and a closing full stop."""
    return _SPACES_AND_MARKDOWN.sub("", text).rstrip(".!").casefold()


def _broken_tag_advice(text: str) -> str:
    if _BROKEN_TAG.search(TAG.sub("", text)):
        return "it must be written <promise>TEXT</promise>, opened and closed"
    return ""
