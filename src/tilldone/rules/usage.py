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
        """What counts against a token budget."""
        return self.input + self.cache_write + self.output

    @property
    def prompt_tokens(self) -> int:
        """All that the model was given, from the cache or not."""
        return self.input + self.cache_write + self.cache_read

    def __add__(self, other: "Usage") -> "Usage":
        cost = None
        if self.cost is not None or other.cost is not None:
            cost = (self.cost or 0) + (other.cost or 0)
        return Usage(
            input=self.input + other.input,
            cache_write=self.cache_write + other.cache_write,
            output=self.output + other.output,
            cache_read=self.cache_read + other.cache_read,
            cost=cost,
            estimated=self.estimated or other.estimated,
        )


def estimate_tokens(size_in_bytes: int) -> int:
    """A token for every four bytes, rounded up."""
    return (size_in_bytes + 3) // 4
