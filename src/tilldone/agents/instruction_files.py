"""The files in a repository that instruct or configure an agent program."""

from pathlib import PurePosixPath

# Files and folders, in lower case. They take effect at any depth.
_NAMES = {
    ".agents",
    ".claude",
    ".codex",
    ".cursor",
    ".cursorrules",
    ".env",
    ".gemini",
    ".mcp.json",
    ".opencode",
    "agents.md",
    "agents.override.md",
    "claude.local.md",
    "claude.md",
    "gemini.md",
    "opencode.json",
    "opencode.jsonc",
}


def instructs_an_agent(path: str) -> bool:
    """Whether the path is such a file, or lies in such a folder."""
    return not _NAMES.isdisjoint(PurePosixPath(path.lower()).parts)
