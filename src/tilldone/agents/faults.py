"""Sort the text of an agent's error event into a kind of fault. Never give it the model's prose."""

import contextlib
import re
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from tilldone.rules.stream import Fault

TEXT_LIMIT = 4000
LONG_WAIT = 30  # seconds; an agent that would wait longer is ended, and the loop waits instead
STATUS = r"\b(?:status|code|error|rejected|http)\W{1,4}([45]\d\d)\b"
CREDIT = r"credit balance|billing_error|insufficient.(quota|credit|funds)|^quota exceeded\."
LOGIN = (
    r"not logged in|/login|(log|sign) ?in again|authenticat|unauthorized|auth method|authError"
    r"|api.?key.{0,30}(missing|invalid|not valid)|(invalid|incorrect|missing).{0,9}api.?key"
    r"|missing environment variable|token.{0,20}(expired|revoked)|must specify the \w+_API_KEY"
)
LIMIT = r"(usage|rate|hour|daily|weekly).?limit|hit your .{0,30}limit|too many requests|quota"
OVERFLOW = r"prompt is too long|context.?(window|length|overflow|limit)|maximum number of tok"
MODEL = (
    r"model.?not.?found|issue with the selected model|model.{0,80}(does not exist|not supported)"
)
OUTAGE = (
    r"overloaded|high demand|at capacity|server.error|api error|disconnected|connect|network"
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
EPOCH = r"\|(\d{10})\b"  # "usage limit reached|1767225600"
SECONDS = {"ms": 0.001, "d": 86400, "h": 3600, "m": 60, "s": 1}


def classify(text: str, status: int | None, login: str) -> Fault | None:
    text = " ".join(text[:TEXT_LIMIT].split())
    said = text[:300].rstrip(".")
    if not status and (found := re.search(STATUS, text, re.IGNORECASE)):
        status = int(found[1])

    def has(pattern: str) -> bool:
        return bool(re.search(pattern, text, re.IGNORECASE))

    if status == 402 or has(CREDIT):
        return Fault("fatal", f"{said}. Add credit to the account, or choose another --agent.")
    if status == 429 or (status != 401 and has(LIMIT)):
        return Fault("limit", said, reset_time(text, time.time()))
    if status and status >= 500:
        return Fault("outage", said)
    if status in (401, 403) or has(LOGIN):
        return Fault("fatal", f"{said}. {login}.")
    if status == 413 or has(OVERFLOW):
        return Fault("overflow", said)
    if status == 404 or has(MODEL):
        return Fault("fatal", f"{said}. Choose another --model.")
    if has(ARGUMENT):
        return Fault("fatal", f"{said}. Correct --agent-arg, or update the agent.")
    return Fault("outage", said) if status == 408 or (not status and has(OUTAGE)) else None


def reset_time(text: str, now: float) -> float | None:
    """When a limit ends, from any of the ways in which agents word it."""
    if found := re.search(EPOCH, text):
        return float(found[1])
    if found := re.search(SPAN, text, re.IGNORECASE):
        parts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[dhms])", found[1].lower())
        return now + sum(float(n) * SECONDS[unit] for n, unit in parts) if parts else None
    if found := CLOCK.search(text):
        with contextlib.suppress(ValueError, LookupError, OSError, OverflowError):
            return _next_time(found, now)
    return None


def _next_time(found: re.Match[str], now: float) -> float:
    here = datetime.fromtimestamp(now, ZoneInfo(found["zone"]) if found["zone"] else None)
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "pm")
    then = here.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
    if not found["month"]:
        # A time that has only just passed is a rounded one, not tomorrow's.
        return (then + timedelta(days=then < here - timedelta(minutes=5))).timestamp()
    month = MONTHS.split("|").index(found["month"].lower()) + 1
    year = int(found["year"] or here.year + (month < here.month - 1))
    return then.replace(year=year, month=month, day=int(found["day"])).timestamp()
