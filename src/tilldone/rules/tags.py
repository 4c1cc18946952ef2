"""The tags that carry a worker's claims, and whether a tag stands where a claim does.

The prompt asks for the tag on a line of its own. Agents and scripts are less exact than that, so
a tag counts in three places, none of which depends on the language of the message:

    Fixed the parser.                         on a line of its own, whatever stands above it
    <promise>COMPLETE</promise>

    Done. <promise>COMPLETE</promise>         as a sentence of its own, or after a colon or a dash

    Fixed it <promise>COMPLETE</promise>      first or last in the message, beside a few bare words

A tag that is part of any other sentence is being talked about, and so is one in a quotation, a
block of code, a thought or a tool's output. In doubt a tag is no claim, which costs a model one
iteration. A script cannot learn from that, and would never finish: the third place is for scripts.

Place cannot tell "All tests pass:" from "When all tests pass, output:", nor "Fixed it" from "I
need the". For that there are short lists of English words, which can only take back a tag that
stands in a right place.
"""

import bisect
import re
import unicodedata
from typing import NamedTuple

from tilldone.rules.worker_report import find_report

TAG = re.compile(r"<(promise|ralph|blocked)>((?:(?!<\1>).){0,8000}?)</\1>", re.I | re.S)
FENCE = re.compile(r"^[ \t]{0,12}(?:```|~~~)[^`\n]{0,40}$", re.M)

_NEAR = 300  # characters on each side of a tag in which its neighbours are looked for
_EMPHASIS = " \t*_`"
_OPENING_QUOTES = tuple("\"'“‘«„「『~")
_CONTINUING_MARKS = tuple("?,(？，（、")

# Where a model's thoughts or a tool's output start or end. Group 1 is the slash of an end.
_ASIDE = re.compile(r"<(/?)(?:think(?:ing)?|tool_\w{1,20}|function_\w{1,20})\b[^<>]{0,200}>")
_SENTENCE_END = re.compile(
    r"""[.!?…][*_`)"'”»]{0,3}(?:\s|$)"""  # with any marks that close along with it
    r"|[;。！？；।؟۔]"  # these need no space after them
    r"|</\w{1,20}>|\}\s"  # another tag, or the report
)
# Bullets, heading marks and emoji, but nothing that opens a bracket, a comment or a table's cell.
_ONLY_DECORATION = re.compile(r"(?:[^\w<(\[|=]|_)*")
_INTRODUCTION = re.compile(r"\w.*(?:[:：—–]|\s--?)$")  # some words, then a colon or a dash
_SEARCH_RESULT = re.compile(r":\d+:\s*$")  # as in "docs/loop.md:12:"
# What a script prints, unlike a model's prose: words with no comma, perhaps after a "[label]".
_BARE_WORDS = re.compile(r"(?:\[[^\]]*\] *)?\(?\w[\w ./:-]*[,)]?")

_RESERVATION = re.compile(
    r"n['’]t\b|\b(?:not|never|cannot|yet|still|if|when|once|until|unless|would|will|remember"
    r"|example|(?:is|are) (?:failing|red|broken))\b",
    re.I,
)
# Next to the tag, these words make it a noun of their sentence.
_NAMES_WHAT_FOLLOWS = re.compile(
    r"\b(?:no|the|an?|for|of|is|was|to|use|tag|marker|contains|mentions|expects|requires)$", re.I
)
_SPEAKS_OF_IT = re.compile(r"(?:is|was|will|does|means|must|should|only|after|but)\b", re.I)
_ENDS_WITH_SAYING = re.compile(
    r"\b(?:write|output|say|emit|print|send|(?:reply|respond|end|finish) with)"
    r"(?: this| the (?:following|promise|tag))?\W{0,9}$",
    re.I,
)


class Tag(NamedTuple):
    name: str  # in lower case
    content: str
    is_claim: bool  # it stands where a claim does


class _Place(NamedTuple):
    """What surrounds a tag."""

    above: str  # the nearest earlier line that says something
    before: str  # on the tag's own line
    after: str  # likewise
    below: str  # the nearest later line that says something


def tags_in(text: str) -> list[Tag]:
    """Every tag in the text, in order."""
    boundaries = _quotation_boundaries(text)
    tags = []
    for found in TAG.finditer(text):
        name = found[1].lower()
        gives_up = name == "blocked" or found[2].strip().lower() == "gutter"
        in_quotation = bisect.bisect(boundaries, found.start()) % 2 == 1
        place = _place_of(text, found)
        is_claim = not in_quotation and _is_claim(place, gives_up=gives_up)
        tags.append(Tag(name, found[2], is_claim))
    return tags


def _place_of(text: str, tag: re.Match[str]) -> _Place:
    *earlier, before = text[max(0, tag.start() - _NEAR) : tag.start()].split("\n")
    after, *later = text[tag.end() : tag.end() + _NEAR].split("\n")
    return _Place(_first_worded(earlier[::-1]), before, after, _first_worded(later))


def _first_worded(lines: list[str]) -> str:
    for line in lines:
        if line.strip() and not FENCE.match(line):
            return line.strip()
    return ""


def _last_sentence(line: str) -> str:
    """The unfinished sentence at the end of the line. Empty if the line ends with a full stop."""
    return _SENTENCE_END.split(line)[-1].strip(_EMPHASIS)


def _is_claim(place: _Place, *, gives_up: bool) -> bool:
    if _is_quoted(place.before) or _is_taken_back(place):
        return False
    if gives_up:
        # A reason to give up is full of reservations: "I cannot go on: <blocked>".
        return _stands_apart(place) or _ends_a_reason(place)
    if _RESERVATION.search(_last_sentence(place.before)):
        return False
    return _stands_apart(place) or _is_in_a_scripts_note(place)


def _stands_apart(place: _Place) -> bool:
    """Whether the tag is a line or a sentence of its own, or follows a colon or a dash."""
    if _sentence_goes_on(place.after):
        return False
    lead = _last_sentence(place.before)
    if _ONLY_DECORATION.fullmatch(lead) or _INTRODUCTION.search(lead):
        return True
    return unicodedata.category(lead[-1]) == "So"  # an emoji ends a sentence as a full stop does


def _is_in_a_scripts_note(place: _Place) -> bool:
    """Whether the tag ends or begins the message's last line, beside a few bare words."""
    before = _last_sentence(place.before)
    after = place.after.strip()
    if place.below or (before and after.strip(".!")):
        return False
    if before:
        is_named = _NAMES_WHAT_FOLLOWS.search(before) or _ENDS_WITH_SAYING.search(before)
        return bool(_BARE_WORDS.fullmatch(before)) and not is_named
    is_named = _SPEAKS_OF_IT.match(after) or _RESERVATION.search(after)
    return bool(_BARE_WORDS.fullmatch(after)) and not is_named


def _ends_a_reason(place: _Place) -> bool:
    """Whether the tag closes the message, after words that say why the worker gives up."""
    closes_message = not place.after.strip() and not place.below
    return closes_message and not _NAMES_WHAT_FOLLOWS.search(_last_sentence(place.before))


def _is_quoted(before: str) -> bool:
    if before.lstrip().startswith(">") or _SEARCH_RESULT.search(before):
        return True
    return before.rstrip("`*").endswith(_OPENING_QUOTES)


def _sentence_goes_on(after: str) -> bool:
    """Whether the rest of the line belongs to the tag's sentence. A capital starts a new one."""
    first = after.lstrip(_EMPHASIS)[:1]
    if first.isalpha():
        return not first.isupper()
    return first in _CONTINUING_MARKS


def _is_taken_back(place: _Place) -> bool:
    """Whether English words next to the tag say that it is only what the worker would write."""
    lead = _last_sentence(place.before)
    if not place.before.strip(_EMPHASIS):
        lead = _last_sentence(place.above)
    lead = lead.rpartition(", so ")[2]  # what comes before is a reason, and no condition
    if _RESERVATION.search(lead) and _ENDS_WITH_SAYING.search(lead):
        return True
    following = place.after.lstrip(_EMPHASIS + ".!-–—")
    if following or not place.below[:1].islower():
        return _RESERVATION.match(following) is not None
    # The sentence runs on into the next line. A program's closing remark has no full stop.
    if place.below.endswith("."):
        return _RESERVATION.search(place.below) is not None
    return _RESERVATION.match(place.below) is not None


def _quotation_boundaries(text: str) -> list[int]:
    """Where blocks of code, thoughts and tools' output start and end, in turn.

    A block that is never closed quotes nothing.
    """
    marks = sorted([*FENCE.finditer(text), *_ASIDE.finditer(text)], key=lambda mark: mark.start())
    boundaries: list[int] = []
    opening = None
    for mark in marks:
        if opening is None:
            if not mark[0].startswith("</"):
                opening = mark
        elif _closes(opening, mark):
            if mark.re is _ASIDE or not _is_own_block(text[opening.end() : mark.start()]):
                boundaries += [opening.start(), mark.end()]
            opening = None
    return boundaries


def _closes(opening: re.Match[str], mark: re.Match[str]) -> bool:
    if opening.re is FENCE:
        return mark.re is FENCE
    return mark.re is _ASIDE and mark[1] == "/"


def _is_own_block(inside: str) -> bool:
    """A fenced block that holds only tags, or holds the report, is the worker's own."""
    return not TAG.sub("", inside).strip() or find_report(inside) is not None
