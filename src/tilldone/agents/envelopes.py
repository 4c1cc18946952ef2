"""Take an agent's words out of the JSON that its program printed around them."""

from tilldone.rules.claims import own_words, unwrapped

__all__ = ["own_words", "unwrapped"]
