"""Sort the text of an agent's error event into a kind of fault. Never give it the model's prose."""

import contextlib
import re
import time
from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from tilldone.rules.stream import Fault

TEXT_LIMIT = 4000
LONG_WAIT = 30  # seconds; an agent that would wait longer is ended, and the loop waits instead
# The patterns below are the wordings of the agents and their providers. Case is ignored.
STATUS = r"\b(?:status|code|error|rejected|http)\W{1,4}([45]\d\d)\b"
CREDIT = (
    r"credit balance|billing_error|insufficient.(quota|credit|funds)|^quota exceeded\."
    r"|credits?.(are |is )?required|out of (usage )?credits|extra usage is required"
)
CAP = (
    r"specified api usage limits|regain access on|monthly .{0,30}(limit|cycle|allowance|quota|cap)"
    r"|spend(ing)? (limit|cap)|premium request|no quota|hard limit"
)
ACCOUNT = (
    r"(disabled|suspended|deactivated) (organi[sz]ation|account)|account_deactivated"
    r"|(organi[sz]ation|account|workspace).{0,20}(disabled|suspended|deactivated|on hold)"
)
REFUSAL = (
    r"usage polic|safeguards flagged|content.(filter|policy|management)|invalid_prompt"
    r"|flagged (as|for|by)|prohibited_content"
)
LOGIN = (
    r"not logged in|/login|(log|sign) ?in again|authenticat|unauthorized|auth method|authError"
    r"|api.?key.{0,30}(missing|invalid|not valid)|(invalid|incorrect|missing).{0,9}api.?key"
    r"|missing environment variable|token.{0,20}(expired|revoked)|must specify the \w+_API_KEY"
)
LIMIT = (
    r"(usage|rate|hour|daily|weekly).?limit|hit your .{0,30}limit|too many requests|quota"
    r"|resource.exhausted"
)
OVERFLOW = r"prompt is too long|context.?(window|length|overflow|limit)|maximum number of tok"
MODEL = (
    r"model.?not.?found|issue with the selected model|model.{0,80}(does not exist|not supported)"
    r"|cannot use this model"
)
OUTAGE = (
    r"overloaded|high demand|at capacity|server.error|disconnected|connect|network"
    r"|timed out|terminated|fetch failed|socket|unavailable|error sending request"
)
ARGUMENT = r"unknown (option|argument)|unexpected argument|invalid value|root/sudo privileges"
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# "resets 3pm (Europe/Paris)", "try again at Feb 3rd, 2026 9:05 AM"
CLOCK = re.compile(
    rf"(?:resets?|try again)(?: at| on)? (?:(?P<month>{MONTHS})\w* (?P<day>\d\d?)\w*,? "
    r"(?:(?P<year>\d{4}),? )?(?:at )?)?(?P<hour>\d\d?)(?=:\d\d|\s?[ap]m)(?::(?P<minute>\d\d))?"
    r"\s?(?P<half>[ap]m)?(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)
# "try again in 2 days 3 hours", "retry after 1.5s"
SPAN = r"(?:try again|retry|resets?) (?:in|after) ((?:[\d.]{1,20} ?[a-z]{1,12}[, ]*){1,5})"
SPAN_PART = r"(\d+(?:\.\d+)?) ?(ms|[dhms])"
EPOCH = r"\|(\d{10})\b"  # "usage limit reached|1767225600"
SECONDS = {"ms": 0.001, "d": 86400, "h": 3600, "m": 60, "s": 1}

Cause = Literal[
    "credit", "cap", "account", "refusal", "limit", "outage", "login", "overflow", "model",
    "argument",
]  # fmt: skip
REMEDIES = {
    "credit": "Add credit to the account, or choose another --agent",
    "cap": "Raise the account's limit, or choose another --agent",
    "account": "Have the account restored, log in with another, or choose another --agent",
    "refusal": "Reword the task, or choose another --model",
    "model": "Choose another --model",
    "argument": "Correct --agent-arg, or update the agent",
}


def classify(text: str, status: int | None, login: str) -> Fault | None:
    """The fault that an error's text and HTTP status describe. `login` says how to log in."""
    text = _shortened(text)
    cause = _cause(text, status or _status_in(text))
    if cause is None:
        return None
    return fault_of(cause, text, login)


def fault_of(cause: Cause, text: str, login: str) -> Fault:
    """The fault for an error whose cause is known."""
    text = _shortened(text)
    said = text[:300].rstrip(".")
    match cause:
        case "limit":
            return Fault("limit", said, reset_time(text, time.time()))
        case "outage" | "overflow":
            return Fault(cause, said)
        case "credit" | "cap":
            return Fault("capped", f"{said}. {REMEDIES[cause]}.")
        case "login":
            return Fault("fatal", f"{said}. {login}.")
    return Fault("fatal", f"{said}. {REMEDIES[cause]}.")


def _shortened(text: str) -> str:
    return " ".join(text[:TEXT_LIMIT].split())


def _status_in(text: str) -> int | None:
    if found := re.search(STATUS, text, re.IGNORECASE):
        return int(found[1])
    return None


def _cause(text: str, status: int | None) -> Cause | None:
    """The first cause that fits. The order matters: "quota" is also in errors about credit."""

    def says(pattern: str) -> bool:
        return re.search(pattern, text, re.IGNORECASE) is not None

    evidence: list[tuple[Cause, bool, bool]] = [  # by the status, and by the words
        ("credit", status == 402, says(CREDIT)),
        ("cap", False, says(CAP) and not _resets_soon(text)),
        ("account", False, says(ACCOUNT)),
        ("refusal", False, status != 429 and says(REFUSAL)),
        ("limit", status == 429, status != 401 and says(LIMIT)),
        ("outage", status is not None and status >= 500, False),
        ("login", status in (401, 403), says(LOGIN)),
        ("overflow", status == 413, says(OVERFLOW)),
        ("model", status == 404, says(MODEL)),
        ("argument", False, says(ARGUMENT)),
        ("outage", status == 408, status is None and says(OUTAGE)),
    ]
    for cause, by_status, by_words in evidence:
        if by_status or by_words:
            return cause
    return None


def _resets_soon(text: str) -> bool:
    """Whether it names an end within a day. Such a limit may only mention a cap in passing."""
    now = time.time()
    resets = reset_time(text, now)
    return resets is not None and resets - now <= SECONDS["d"]


def reset_time(text: str, now: float) -> float | None:
    """When a limit ends, from any of the ways in which agents word it."""
    if found := re.search(EPOCH, text):
        return float(found[1])
    if found := re.search(SPAN, text, re.IGNORECASE):
        parts = re.findall(SPAN_PART, found[1].lower())
        if not parts:
            return None
        return now + sum(float(number) * SECONDS[unit] for number, unit in parts)
    if found := CLOCK.search(text):
        with contextlib.suppress(ValueError, LookupError, OSError, OverflowError):
            return _next_time(found, now)
    return None


def _next_time(clock: re.Match[str], now: float) -> float:
    """The next moment that fits a match of CLOCK."""
    zone = None
    if clock["zone"]:
        zone = ZoneInfo(clock["zone"])
    here = datetime.fromtimestamp(now, zone)
    minute = int(clock["minute"] or 0)
    then = here.replace(hour=_hour_of_day(clock), minute=minute, second=0, microsecond=0)
    if not clock["month"]:
        # A time that has only just passed is a rounded one, not tomorrow's.
        if then < here - timedelta(minutes=5):
            then += timedelta(days=1)
        return then.timestamp()
    month = MONTHS.split("|").index(clock["month"].lower()) + 1
    year = here.year
    if clock["year"]:
        year = int(clock["year"])
    elif month < here.month - 1:
        year += 1
    return then.replace(year=year, month=month, day=int(clock["day"])).timestamp()


def _hour_of_day(clock: re.Match[str]) -> int:
    hour = int(clock["hour"])
    if not clock["half"]:
        return hour
    if clock["half"].lower() == "pm":
        return hour % 12 + 12
    return hour % 12
