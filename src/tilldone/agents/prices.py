"""List prices, for agents that report tokens and no cost. They ship with genai-prices."""

import contextlib
import functools
import re

from tilldone.rules.usage import Usage

SAMPLE = 1000  # under every long-context tier: those apply to one request, not to a total


@functools.cache
def rates(model: str | None) -> tuple[float, ...] | None:
    """Dollars for one token of input, cache write, output and cache read."""
    if not model:
        return None
    import genai_prices  # slow and large

    samples = (
        genai_prices.Usage(input_tokens=SAMPLE),
        genai_prices.Usage(input_tokens=SAMPLE, cache_write_tokens=SAMPLE),
        genai_prices.Usage(output_tokens=SAMPLE),
        genai_prices.Usage(input_tokens=SAMPLE, cache_read_tokens=SAMPLE),
    )
    name = model.rpartition("/")[2].partition("[")[0]  # as in "provider/name[1m]"
    for known in filter(None, (name, _newest_relative(name))):
        with contextlib.suppress(LookupError, ValueError):
            prices = [genai_prices.calc_price(sample, known).total_price for sample in samples]
            return tuple(float(total) / SAMPLE for total in prices)
    return None


def _newest_relative(name: str) -> str | None:
    """Models come out faster than price lists: claude-opus-9 costs what the last opus did."""
    from genai_prices.data import providers

    makers = [maker for maker in providers if maker.id in ("anthropic", "openai", "google")]
    names = [known.id for maker in makers for known in maker.models]
    relatives = [known for known in names if _family(known) == _family(name)]
    return max(relatives, key=_version, default=None)


def _family(model: str) -> list[str]:
    return re.findall(r"[a-z]+", model)


def _version(model: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", model)]


def price(usage: Usage, model: str | None) -> float | None:
    """The usage's cost in dollars. None if nothing was used, or the model has no price."""
    counts = (usage.input, usage.cache_write, usage.output, usage.cache_read)
    if not any(counts):
        return None
    per_token = rates(model)
    if per_token is None:
        return None
    return sum(tokens * rate for tokens, rate in zip(counts, per_token, strict=True))
