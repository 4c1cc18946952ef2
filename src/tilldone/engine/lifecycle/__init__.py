"""Creating, opening, resuming and steering a run, in one way for every kind and every caller."""
