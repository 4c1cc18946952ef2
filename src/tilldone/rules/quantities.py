"""Read and show durations, token counts and money. Readers raise ValueError with an example."""

import contextlib
import re

_NUMBER = r"(\d{1,15}(?:\.\d{1,9})?|\.\d{1,9})"
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
_TOKENS = {"": 1, "k": 1_000, "m": 1_000_000}

_DURATION = re.compile(rf"{_NUMBER}|(?:{_NUMBER}[smh]){{1,3}}")  # "90" or "1h30m"
_DURATION_PART = re.compile(rf"{_NUMBER}([smh]?)")
_SPACE_BESIDE_A_UNIT = re.compile(r" (?=[smh])|(?<=[smh]) ")
_THOUSANDS_SEPARATOR = re.compile(r"[,_](?=\d{3})")
_TOKEN_COUNT = re.compile(rf"\+?{_NUMBER}([km]?)")
_DOLLARS = re.compile(rf"\$?{_NUMBER}")
_WHOLE_NUMBER = re.compile(r"[0-9]{1,9}")
_SHARE = re.compile(rf"{_NUMBER}(%?)")


def _as_text(value: object) -> str:
    """The value as a person would type it. A float that a program worked out has more digits."""
    if isinstance(value, float):
        return f"{value:.9f}"
    return str(value).strip()


def parse_duration(value: object) -> float:
    """Seconds, from such as "90", "30m" or "1h 30m"."""
    text = " ".join(_as_text(value).lower().split())
    text = _SPACE_BESIDE_A_UNIT.sub("", text)
    if _DURATION.fullmatch(text):
        parts = _DURATION_PART.findall(text)
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
        if seconds > 0:
            return seconds
    raise ValueError("a duration above zero, such as 90s, 30m or 8h")


def parse_tokens(value: object) -> int:
    text = _THOUSANDS_SEPARATOR.sub("", str(value).strip().lower())
    if found := _TOKEN_COUNT.fullmatch(text):
        tokens = round(float(found[1]) * _TOKENS[found[2]], 3)  # 1.1 * 1000 is not quite whole
        if tokens > 0 and tokens.is_integer():
            return int(tokens)
    raise ValueError("a number of tokens above zero, such as +500k or 2m")


def parse_money(value: object) -> float:
    found = _DOLLARS.fullmatch(_as_text(value))
    if found and float(found[1]) > 0:
        return float(found[1])
    raise ValueError("US dollars above zero, such as 5 or 0.50")


def parse_count(value: object) -> int:
    text = str(value).strip()
    if _WHOLE_NUMBER.fullmatch(text) and int(text) > 0:
        return int(text)
    raise ValueError("a whole number from 1 up")


def parse_threshold(value: object) -> float:
    """A share of the context window (at most 1), or a number of tokens (above 1)."""
    text = str(value).strip()
    if found := _SHARE.fullmatch(text):
        share = float(found[1])
        if found[2] == "%":
            share /= 100
        if 0 < share <= 1:
            return share
    with contextlib.suppress(ValueError):
        tokens = parse_tokens(text)
        if tokens > 100:  # a smaller number is a percentage that lacks its sign
            return tokens
    raise ValueError("a share of the context window or a number of tokens, such as 80% or 150k")


def show_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m")]
    if not hours:
        parts.append((rest, "s"))
    return "".join(f"{number}{unit}" for number, unit in parts if number)


def show_tokens(tokens: int) -> str:
    if tokens >= 999_950:  # which would round to 1000k
        return f"{round(tokens / 1_000_000, 2):g}m"
    if tokens >= 1000:
        return f"{round(tokens / 1000, 1):g}k"
    return str(tokens)


def show_money(dollars: float) -> str:
    if 0 < dollars < 0.01:
        return f"${dollars:.4f}"
    return f"${dollars:.2f}"
