"""Read and show durations, token counts and money. Readers raise ValueError with an example."""

import contextlib
import re

_NUMBER = r"(\d{1,15}(?:\.\d{1,9})?|\.\d{1,9})"
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
_TOKENS = {"": 1, "k": 1_000, "m": 1_000_000}


def _written(value: object) -> str:
    """A float that a program worked out has more digits than a person would type."""
    return f"{value:.9f}" if isinstance(value, float) else str(value).strip()


def parse_duration(value: object) -> float:
    text = re.sub(r" (?=[smh])|(?<=[smh]) ", "", " ".join(_written(value).lower().split()))
    if re.fullmatch(rf"{_NUMBER}|(?:{_NUMBER}[smh]){{1,3}}", text):
        parts = re.findall(rf"{_NUMBER}([smh]?)", text)
        if seconds := sum(float(number) * _SECONDS[unit] for number, unit in parts):
            return seconds
    raise ValueError("a duration above zero, such as 90s, 30m or 8h")


def parse_tokens(value: object) -> int:
    text = re.sub(r"[,_](?=\d{3})", "", str(value).strip().lower())
    found = re.fullmatch(rf"\+?{_NUMBER}([km]?)", text)
    if found and (tokens := round(float(found[1]) * _TOKENS[found[2]], 3)) and tokens % 1 == 0:
        return int(tokens)
    raise ValueError("a number of tokens above zero, such as +500k or 2m")


def parse_money(value: object) -> float:
    found = re.fullmatch(rf"\$?{_NUMBER}", _written(value))
    if found and float(found[1]):
        return float(found[1])
    raise ValueError("US dollars above zero, such as 5 or 0.50")


def parse_count(value: object) -> int:
    if re.fullmatch(r"[0-9]{1,9}", str(value).strip()) and int(str(value)):
        return int(str(value))
    raise ValueError("a whole number from 1 up")


def parse_threshold(value: object) -> float:
    """A share of the context window (at most 1), or a number of tokens (above 1)."""
    text = str(value).strip()
    found = re.fullmatch(rf"{_NUMBER}(%?)", text)
    if found and 0 < (share := float(found[1]) / (100 if found[2] else 1)) <= 1:
        return share
    with contextlib.suppress(ValueError):
        if (tokens := parse_tokens(text)) > 100:
            return tokens
    raise ValueError("a share of the context window or a number of tokens, such as 80% or 150k")


def show_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "m"), (0 if hours else rest, "s"))
    return "".join(f"{number}{unit}" for number, unit in parts if number)


def show_tokens(tokens: int) -> str:
    if tokens >= 999_950:
        return f"{round(tokens / 1_000_000, 2):g}m"
    return f"{round(tokens / 1000, 1):g}k" if tokens >= 1000 else str(tokens)


def show_money(dollars: float) -> str:
    return f"${dollars:.4f}" if 0 < dollars < 0.01 else f"${dollars:.2f}"
