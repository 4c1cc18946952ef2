"""What agents spend."""

from msgspec import Struct


class Usage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    input: int = 0  # uncached
    cache_write: int = 0
    output: int = 0
    cache_read: int = 0  # shown apart, never counted against a token budget
    cost: float | None = None  # US dollars; None when nothing could be priced
    estimated: bool = False

    @property
    def tokens(self) -> int:
        return self.input + self.cache_write + self.output

    def __add__(self, other: "Usage") -> "Usage":
        unpriced = self.cost is None and other.cost is None
        return Usage(
            input=self.input + other.input,
            cache_write=self.cache_write + other.cache_write,
            output=self.output + other.output,
            cache_read=self.cache_read + other.cache_read,
            cost=None if unpriced else (self.cost or 0) + (other.cost or 0),
            estimated=self.estimated or other.estimated,
        )


def estimate_tokens(size_in_bytes: int) -> int:
    return -(-size_in_bytes // 4)
