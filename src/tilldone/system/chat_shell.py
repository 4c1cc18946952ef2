"""What a detached run must know of an agent's shell tool, if it is started from one."""

import os
from pathlib import Path

from tilldone.errors import BrokenEnvironment, Refused

# Each of these is set for a command that runs in that agent's sandbox.
_SANDBOX_VARIABLES = {
    "SANDBOX_RUNTIME": "Claude Code",
    "CODEX_SANDBOX": "Codex",
    "CURSOR_SANDBOX": "Cursor",
}
# With these, a worker could send messages to the chat that started its run.
_LINE_TO_THE_CHAT = ("CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN")


def leave() -> None:
    """Get ready to outlive the shell that started us, or refuse if that cannot work."""
    if os.environ.get("TILLDONE_ROLE"):
        raise Refused(
            "An agent that tilldone started cannot start a run in the background. "
            "Do the task that you were given yourself."
        )
    agent = _sandboxed_by()
    if agent:
        raise BrokenEnvironment(
            f"This shell is in {agent}'s sandbox, where a run in the background cannot work. "
            "Approve the same command outside the sandbox, or run it in a terminal."
        )
    for name in _LINE_TO_THE_CHAT:
        os.environ.pop(name, None)


def _sandboxed_by() -> str | None:
    """Name the agent in whose sandbox we are.

    Such a sandbox keeps workers from their service and us from writing to the git folder. On Linux
    it also ends every process in it when the command returns, so the run would die without a word.
    """
    for name, agent in _SANDBOX_VARIABLES.items():
        if os.environ.get(name):
            return agent
    # On Linux no variable tells: Codex sets CODEX_SANDBOX_NETWORK_DISABLED even for a command that
    # it lets out. But inside its sandbox it is process 1, and leads our session.
    first_process = Path("/proc/1/comm")
    is_in_its_session = os.getsid(0) == 1 and os.access(first_process, os.R_OK)
    if is_in_its_session and first_process.read_bytes().startswith(b"codex"):
        return "Codex"
    return None
