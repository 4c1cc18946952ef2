"""The end of a run: accepting its work, opening a pull request for it, or discarding it."""
