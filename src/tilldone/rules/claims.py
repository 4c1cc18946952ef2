"""The one parser of what a worker claims in its final message.

A tag is a claim only where it is said outright: not in an echo of the prompt, and not in a
sentence that quotes, denies or postpones it. In doubt it is no claim, and the next worker is told.
"""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tilldone.rules.text import encodable, one_line

MESSAGE_LIMIT = 256 * 1024  # characters, counted from the end
REPORT_SCHEMA = "ralph-worker-report.v1"

_TAG = re.compile(r"<(promise|ralph|blocked)>((?:(?!<\1>).){0,8000}?)</\1>", re.I | re.S)
_NEAR = 300  # how far around a tag its sentence is looked for
_DECORATION = " \t*_`~#-+.!"
_SENTENCE_END = re.compile(r"[.!?][*_`)\"']{0,3}\s|[。！？]|</\w{1,20}>|\}\s")
_HEDGE = re.compile(
    r"n['’]t\b|\b(?:not|never|cannot|unable|without|instead|rather|if|when|once|until|unless|would"
    r"|will|should|must|before|after which|asked|asks|told|says|said|no need|premature|refuse"
    r"|withhold\w*|avoid\w*|yet|later|false|lie|example|e\.g|instructions?|prompt)\b",
    re.I,
)
_DISOWNED = re.compile(r"^\W*(?:is|was|would|will|cannot|can't|isn't|not|but|does|only)\b", re.I)


class Report(Struct, frozen=True):
    exit_code: int | None = None  # of the verify command, as the worker saw it
    summary: str = ""


class Claims(Struct, frozen=True, kw_only=True, omit_defaults=True):
    promised: bool = False
    blocked: str | None = None  # the reason for giving up
    gutter: bool = False
    report: Report | None = None
    near_miss: str = ""  # why something that looked like the promise did not count


def read_claims(message: str, promise: str, prompt: str = "") -> Claims:
    text = without_echo(unwrapped(message[-MESSAGE_LIMIT:]), prompt)
    promised = gutter = False
    blocked, near_miss = None, ""
    for tag in _TAG.finditer(text):
        kind, content = tag[1].lower(), _bare(tag[2])
        meant = content == _bare(promise) or (kind, content) == ("ralph", "complete")
        if not _said_outright(text, tag):
            if meant:
                near_miss = "it stood inside a sentence, not on a line of its own"
        elif kind == "blocked":
            blocked = one_line(tag[2], 1000) or "no reason given"
        elif (kind, content) == ("ralph", "gutter"):
            gutter = True
        elif meant:
            promised = True
        else:
            near_miss = f'it said "{one_line(tag[2], 100)}", which is not the promise'
    if not near_miss and re.search(r"<\s?/?\s?promise\s?>", _TAG.sub("", text), re.I):
        near_miss = "the tag was not opened and closed"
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
    if claims.report and claims.report.summary:
        return one_line(defused(claims.report.summary), 300)
    text = _TAG.sub("", without_echo(unwrapped(message[-8000:]), prompt))
    if found := _find_report(text):
        text = text[: found[1]] + text[found[2] :]
    prose = one_line(defused(re.sub(r"```\w*", "", text)), 8000)
    asks = len(prose) > 300 and prose.endswith("?")  # a closing question matters most
    return "…" + prose[-299:] if asks else one_line(prose, 300)


def defused(text: str) -> str:
    """Agent-written text for a later prompt, with nothing left in it that could be a claim."""
    return re.sub(r"<(/?(?:promise|ralph|blocked))>", r"[\1]", text, flags=re.I)


def unwrapped(message: str) -> str:
    """The text inside a message that ends in a JSON envelope; any other message as it is."""
    before, _, last = message.strip().rpartition("\n")
    for prefix, candidate in (("", message), (before, last)):
        if candidate.lstrip().startswith(("{", "[", '"')):
            try:
                value = json.loads(candidate)
                if not _is_report(value) and (isinstance(value, dict | list) or "\n" in value):
                    earlier = (line for line in prefix.split("\n") if not line.startswith('{"'))
                    return encodable("\n".join([*earlier, *_strings(value)]))
            except (ValueError, RecursionError):
                continue
    return message


def without_echo(text: str, prompt: str) -> str:
    """Drop the lines that repeat the prompt. A lone tag is an echo only beside its neighbour."""
    given = list(_worded(prompt.splitlines()).values())
    known, pairs = set(given), set(itertools.pairwise(given))
    lines = text.splitlines()
    said = _worded(lines)
    echoed = {
        index
        for index, line in said.items()
        if line in known and _TAG.search(line) and _bare(_TAG.sub("", line))
    }
    for first, second in itertools.pairwise(said):
        if (said[first], said[second]) in pairs:
            echoed |= {first, second}
    return "\n".join(line for index, line in enumerate(lines) if index not in echoed)


def _worded(lines: list[str]) -> dict[int, str]:
    """By index, the lines that say something: no blanks, rules, braces or code fences."""
    stripped = enumerate(line.strip() for line in lines)
    return {i: line for i, line in stripped if re.search(r"\w", line) and line[:3] != "```"}


def _said_outright(text: str, tag: re.Match[str]) -> bool:
    *earlier, before = text[max(0, tag.start() - _NEAR) : tag.start()].split("\n")
    after = text[tag.end() : tag.end() + _NEAR].split("\n")[0]
    if before.lstrip().startswith(">") or before.rstrip("`*").endswith(tuple("\"'“‘«")):
        return False
    lead = _SENTENCE_END.split(before)[-1].strip(_DECORATION)
    if not before.strip(_DECORATION):  # alone on its line, it may still finish the line above
        above = [line for line in earlier if line.strip() and not line.lstrip().startswith("```")]
        if above and above[-1].rstrip(" *").endswith(":"):
            lead = _SENTENCE_END.split(above[-1])[-1].rstrip(" *")
    if tag[1].lower() == "blocked" or _bare(tag[2]) == "gutter":
        lead = re.split(r"[:;—]|\s-\s|\bso\b", lead)[-1]  # "I cannot go on: <blocked>" means it
    rest = after.lstrip(_DECORATION)
    continues = rest[:1].islower() or rest[:1] in ("?", ",") or bool(_DISOWNED.match(rest))
    in_the_middle = bool(lead and rest[:1].isalnum() and after.lstrip("`* ")[:1] not in ".!")
    return not (_HEDGE.search(lead) or continues or in_the_middle)


def _bare(text: str) -> str:
    return re.sub(r"[\s*_`~#>\[\]\\|]", "", text).rstrip(".!").casefold()


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif _is_report(value):
        yield json.dumps(value)
    elif isinstance(value, dict) and "tool" not in f"{value.get('type')} {value.get('role')}":
        yield from _strings([item for key, item in value.items() if "tool" not in key])


def _is_report(value: object) -> bool:
    return isinstance(value, dict) and value.get("schema") == REPORT_SCHEMA


def _find_report(text: str) -> tuple[dict[str, Any], int, int] | None:
    start = text.rfind(f'"{REPORT_SCHEMA}"')
    for _ in range(10):  # its keys may come in any order, so its brace may not be the nearest
        if start < 0 or (start := text.rfind("{", 0, start)) < 0:
            break
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        if _is_report(value):
            return value, start, end
    return None


def _report(text: str) -> Report | None:
    if not (found := _find_report(text)):
        return None
    verify, summary = found[0].get("verify"), found[0].get("summary")
    code = verify.get("exit_code") if isinstance(verify, dict) else None
    return Report(
        code if type(code) is int and abs(code) < 2**31 else None,
        one_line(summary, 300) if isinstance(summary, str) else "",
    )
