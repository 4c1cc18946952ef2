"""One adapter per agent program."""
