"""The one parser of what a worker claims in its final message.

A tag is a claim only where it is said outright: not in an echo of the prompt, and not in a
sentence that quotes, denies or postpones it. In doubt it is no claim, and the next worker is told.
"""

import bisect
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tilldone.rules.text import one_line, printable

MESSAGE_LIMIT = 256 * 1024  # characters, counted from the end
REPORT_SCHEMA = "ralph-worker-report.v1"

_TAG = re.compile(r"<(promise|ralph|blocked)>((?:(?!<\1>).){0,8000}?)</\1>", re.I | re.S)
_BROKEN_TAG = re.compile(r"(?:<|&lt;|\[)\s?/?\s?promise\s?(?:>|&gt;|\])", re.I)
_AFTER_ESCAPED_BREAK = re.compile(r"\\n<(?:promise|ralph|blocked)>", re.I)
_NEAR = 300  # how far around a tag its sentence is looked for
_DECORATION = " \t*_`#-–—+.!"
_FENCE = re.compile(r"^[ \t]{0,12}(?:```|~~~)[^`\n]{0,40}$", re.M)
_ASIDE = re.compile(r"<(/?)(?:think(?:ing)?|tool_\w{1,20}|function_\w{1,20})\b[^<>]{0,200}>")
_NOT_SAID = re.compile("tool|command|function|user|prompt|thinking|reasoning")  # parts of envelopes
_SENTENCE_END = re.compile(r"[.!?][*_`)\"']{0,3}\s|[。！？;]|</\w{1,20}>|\}\s")
_HEDGE = re.compile(
    r"n['’]t\b|['’](?:ll|d)\b|\b(?:not|never|cannot|unable|without|instead|rather|if|when|once"
    r"|until|unless|would|will|shall|should|must|might|could|may|before|after|then|next|going to"
    r"|need\w*|hope|plan|want\w*|remember|asked|asks|told|tells|says|said|premature|early"
    r"|refus\w+|withh\w+|omit\w*|skip\w*|avoid\w*|leaving|holding|yet|later|false|lie|example"
    r"|e\.g|instructions?|prompt|(?:still|are|is) (?:fail\w*|red|broken))\b",
    re.I,
)
_SAYING = r"(?:write|output|say|emit|print|(?:reply|respond|answer|end|finish) with)$"
_SAYS_IT = re.compile(rf"\b{_SAYING}", re.I)
_NAMES_IT = re.compile(  # after these, the tag is what the sentence is about
    r"(?:\b(?:no|the|an?|for|of|is|was|contain\w*|mentions?|reads|has|holds|expects|requires"
    rf"|found|saw|tag|marker|to use)|[=(|]|\.\w{{1,5}}:\d{{1,9}}|^<)$|\bto {_SAYING}",
    re.I,
)
_DISOWNED = re.compile(
    r"[?,]|\W{0,4}(?:is|was|would|will|cannot|not|but|does|only|means|must|should|if|when|once"
    r"|until|unless|after|yet|\w{2,6}n['’]t)\b",
    re.I,
)


class WorkerReport(Struct, frozen=True):
    exit_code: int | None = None  # of the verify command, as the worker saw it
    summary: str = ""


class Claims(Struct, frozen=True, kw_only=True, omit_defaults=True):
    promised: bool = False
    blocked: str | None = None  # the reason for giving up
    gutter: bool = False
    report: WorkerReport | None = None
    near_miss: str = ""  # why something that looked like the promise did not count


def read_claims(message: str, promise: str, prompt: str = "") -> Claims:
    """`prompt` is all that the worker was given, and so could echo."""
    text, wanted = own_words(message, prompt), _bare(promise)
    quoted = _quoted_spans(text)
    promised = gutter = False
    blocked, near_miss = None, ""
    for tag in _TAG.finditer(text):
        kind, content = tag[1].lower(), _bare(tag[2])
        meant = content == wanted or (kind, content) == ("ralph", "complete")
        if bisect.bisect(quoted, tag.start()) % 2 or not _said_outright(text, tag):
            if meant:
                near_miss = "it was quoted or in a sentence, not on a line of its own"
        elif kind == "blocked":
            blocked = one_line(tag[2], 1000) or "no reason given"
        elif (kind, content) == ("ralph", "gutter"):
            gutter = True
        elif meant:
            promised = True
        else:
            near_miss = f'it said "{one_line(tag[2], 100)}", which is not the promise'
    if not near_miss and _BROKEN_TAG.search(_TAG.sub("", text)):
        near_miss = "it must be written <promise>TEXT</promise>, opened and closed"
    return Claims(
        promised=promised,
        blocked=blocked,
        gutter=gutter,
        report=_report(text),
        near_miss="" if promised else near_miss,
    )


def ends_with_claim(text: str, promise: str) -> bool:
    """Whether the agent seems to have had its last word."""
    end = text[-4000:].rstrip(_DECORATION + "\r\n")
    claims = read_claims(end, promise)
    return end.endswith((">", "}")) and (claims.promised or claims.blocked is not None)


def summary_of(message: str, claims: Claims, prompt: str = "") -> str:
    """One line on what the worker did, or on what it asked."""
    text = own_words(message, prompt)
    if found := _find_report(text):
        text = text[: found[1]] + text[found[2] :]
    prose = one_line(defused(_FENCE.sub("", _TAG.sub("", text[-8000:]))), 8000)
    reported = claims.report and one_line(defused(claims.report.summary), 300)
    asked = 0 if claims.promised else (prose + " ").rfind("? ") + 1  # a question matters most
    if asked > 300:
        return "…" + prose[asked - 299 : asked]
    return one_line(prose, 300) if asked or not reported else reported


def defused(text: str) -> str:
    """Agent-written text for a later prompt, with nothing left in it that could be a claim."""
    return re.sub(r"<(/?(?:promise|ralph|blocked))>", r"[\1]", text, flags=re.I)


def own_words(message: str, prompt: str) -> str:
    """The message out of any envelope, and without what merely repeats the prompt."""
    text = without_echo(printable(message[-MESSAGE_LIMIT:]), prompt)
    for opened in (unwrapped, _unescaped):
        if (inner := opened(text)) != text:
            text = without_echo(inner, prompt)
    return text


def _unescaped(text: str) -> str:
    """An envelope that cannot be parsed still has its line breaks, escaped."""
    lines = text.split("\n")
    return "\n".join(x.replace("\\n", "\n") if _AFTER_ESCAPED_BREAK.search(x) else x for x in lines)


def unwrapped(message: str) -> str:
    """The text inside a message that ends in a JSON envelope; any other message as it is."""
    if (inner := _opened(message)) is not None:
        return inner
    lines = message.rstrip().split("\n")
    for back, line in enumerate(reversed(lines[-20:]), 1):  # a stream may end with its figures
        if (inner := _opened(line)) is None:
            break
        if re.search(r"[ <{]", inner):
            events = (each for each in lines[:-back] if each[:2] != '{"' or _find_report(each))
            return "\n".join([*events, inner])
    plain = (line for line in lines if not line.startswith('{"type"'))  # or hold only tools' output
    return "\n".join(plain)


def without_echo(text: str, prompt: str) -> str:
    """Drop the lines that repeat the prompt. A lone tag is an echo only beside its neighbour."""
    given = list(_worded(printable(prompt).splitlines()).values())
    known, pairs = set(given), set(itertools.pairwise(given))
    lines = text.splitlines()
    said = _worded(lines)
    echoed = {
        index
        for index, line in said.items()
        if line in known and _TAG.search(line) and re.search(r"[^\W_]", _TAG.sub("", line))
    }
    for first, second in itertools.pairwise(said):
        if (said[first], said[second]) in pairs:
            echoed |= {first, second}
    return "\n".join(line for index, line in enumerate(lines) if index not in echoed)


def _worded(lines: list[str]) -> dict[int, str]:
    """By index, the lines that say something, without numbers or ticks; no rules or fences."""
    unnumbered = (line.lstrip("0123456789 \t:|>+→").rstrip() for line in lines)
    stripped = enumerate(line.replace("[x]", "[ ]") for line in unnumbered)
    return {i: line for i, line in stripped if re.search(r"\w", line) and not _FENCE.match(line)}


def _quoted_spans(text: str) -> list[int]:
    """Where quoted material starts and ends, in turn: thoughts, tools' output, blocks of code.

    A block that holds only tags, or holds the report, is the worker's own.
    """
    marks = sorted([*_FENCE.finditer(text), *_ASIDE.finditer(text)], key=lambda mark: mark.start())
    spans: list[int] = []
    opened = None
    for mark in marks:
        if opened is None:
            opened = None if mark[0].startswith("</") else mark
        elif opened.re is mark.re and (mark.re is _FENCE or mark[1]):
            inside = text[opened.end() : mark.start()]
            if mark.re is _ASIDE or (_TAG.sub("", inside).strip() and not _find_report(inside)):
                spans += [opened.start(), mark.end()]
            opened = None
    return spans


def _said_outright(text: str, tag: re.Match[str]) -> bool:
    above, before = _beside(text[max(0, tag.start() - _NEAR) : tag.start()], -1)
    below, after = _beside(text[tag.end() : tag.end() + _NEAR], 0)
    if before.lstrip().startswith(">") or before.rstrip("`*").endswith(tuple("\"'“‘«~")):
        return False
    lead = before.strip(_DECORATION) and before
    if not lead and (above.rstrip("*").endswith((":", ",")) or _SAYS_IT.search(above)):
        lead = above  # alone on its line, it may still finish the line above
    lead = _SENTENCE_END.split(lead)[-1].rstrip(" \t*_`")
    announced, lead = lead.endswith(":"), lead.strip(_DECORATION + ":")
    hedged = _HEDGE.search(lead)
    if tag[1].lower() == "blocked" or _bare(tag[2]) == "gutter":  # "I cannot go on: <blocked>"
        hedged = _SAYS_IT.search(lead) and _HEDGE.search(re.split(r"[:—]|\bso\b", lead)[-1])
    named = before.strip() and _NAMES_IT.search(lead) and (not announced or lead[-1].isdigit())
    rest = after.lstrip(_DECORATION)
    goes_on = rest[:1].isalnum() and after.lstrip("`*_ ")[:1].isalnum()
    if not after.strip(" `*_") and below[:1].islower():
        rest = below
    disowned = _DISOWNED.match(rest) or (goes_on and (lead or _HEDGE.search(rest[:80])))
    return not (hedged or named or disowned)


def _beside(text: str, own: int) -> tuple[str, str]:
    """The nearest other line that says something, and the tag's own: the last, or the first."""
    lines = text.split("\n")
    line = lines.pop(own)
    others = [other.strip() for other in lines if other.strip() and not _FENCE.match(other)]
    return others[own] if others else "", line


def _bare(text: str) -> str:
    return re.sub(r"[\s*_`~#>\[\]\\|-]", "", text).rstrip(".!").casefold()


def _opened(text: str) -> str | None:
    if not text.lstrip().startswith(("{", "[", '"')):
        return None
    try:
        value = json.loads(text)
        quotation = isinstance(value, str) and "\n" not in value
        return None if quotation or _is_report(value) else printable("\n".join(_strings(value)))
    except (ValueError, RecursionError):
        return None


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif _is_report(value):
        yield json.dumps(value)
    elif isinstance(value, dict):
        kind = " ".join(item for key in ("type", "role") if isinstance(item := value.get(key), str))
        if not _NOT_SAID.search(kind):
            yield from _strings([item for key, item in value.items() if not _NOT_SAID.search(key)])


def _is_report(value: object) -> bool:
    return isinstance(value, dict) and value.get("schema") == REPORT_SCHEMA


def _find_report(text: str) -> tuple[dict[str, Any], int, int] | None:
    start = text.rfind(f'"{REPORT_SCHEMA}"')
    for _ in range(10):  # its keys may come in any order, so its brace may not be the nearest
        if start < 0 or (start := text.rfind("{", 0, start)) < 0:
            break
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        if _is_report(value):
            return value, start, end
    return None


def _report(text: str) -> WorkerReport | None:
    if not (found := _find_report(text)):
        return None
    verify, summary = found[0].get("verify"), found[0].get("summary")
    code = verify.get("exit_code") if isinstance(verify, dict) else None
    return WorkerReport(
        code if type(code) is int and abs(code) < 2**31 else None,
        one_line(summary, 300) if isinstance(summary, str) else "",
    )
