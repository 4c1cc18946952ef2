"""List prices, for agents that report tokens and no cost. They ship with genai-prices."""

import functools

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
    name = model.rpartition("/")[2].partition("[")[0]
    try:
        return tuple(float(genai_prices.calc_price(s, name).total_price) / SAMPLE for s in samples)
    except LookupError:
        return None


def price(usage: Usage, model: str | None) -> float | None:
    counts = (usage.input, usage.cache_write, usage.output, usage.cache_read)
    found = rates(model) if any(counts) else None
    return sum(n * rate for n, rate in zip(counts, found, strict=True)) if found else None
