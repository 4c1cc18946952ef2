"""Attend one agent process, here or (as a script) inside a stage's namespace."""

import os
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path

from tilldone.agents.adapter import Request
from tilldone.agents.process import run_agent
from tilldone.agents.registry import adapter_for
from tilldone.rules.stream import ToolCall
from tilldone.system.process import Guardian
from tilldone.system.workdir import Workdir

PROMPT = "Do the marked task."


@dataclass
class Seen:
    turn: object
    events: list
    transcript: Path

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


def attend_once(agent, root, *, cwd=".", timeout=100, stop_at=None, role="worker", **request):
    """`stop_at` is a file: once it exists and a tool call has been seen, the agent is ended."""
    idle_timeout = request.pop("idle_timeout", 900)
    folder = root.parent / "run"
    folder.mkdir(exist_ok=True)
    prompt_file, transcript, events = folder / "prompt.md", folder / "agent.jsonl", []
    prompt_file.write_text(PROMPT)
    request = Request(
        role=role, prompt=PROMPT, prompt_file=prompt_file, root=root, cwd=root / cwd, **request
    )

    def watch(new):
        events.extend(new)
        called = any(isinstance(event, ToolCall) for event in events)
        return bool(stop_at and called and (root / stop_at).exists())

    adapter = adapter_for(agent) if isinstance(agent, str) else agent
    with Guardian(folder) as guardian:
        workdir = Workdir(root, root / cwd, dict(os.environ), guardian)
        turn = run_agent(adapter(request), workdir, transcript, timeout, watch, idle_timeout)
        return turn, events, transcript


def here(agent, root, **options):
    return Seen(*attend_once(agent, root, **options))


def staged(stage, script, agent, root, **options):
    file = stage.folder / "attended.pickle"
    file.write_bytes(pickle.dumps((agent, root, options)))
    done = stage.run([sys.executable, __file__, file], script, cwd=root)
    assert done.returncode == 0, done.stderr
    return Seen(*pickle.loads(file.read_bytes()))


if __name__ == "__main__":
    agent, root, options = pickle.loads(Path(sys.argv[1]).read_bytes())
    Path(sys.argv[1]).write_bytes(pickle.dumps(attend_once(agent, root, **options)))
