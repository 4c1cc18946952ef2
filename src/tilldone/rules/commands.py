"""What can be told about a shell command without running it."""


def is_blank(command: str) -> bool:
    """A command that is empty or only a comment exits 0, and would pass any work."""
    lines = (line.strip() for line in command.splitlines())
    return all(not line or line.startswith("#") for line in lines)
