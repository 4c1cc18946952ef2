"""The agents by name. A name is a module of this package, and its class in title case."""

import importlib
import shutil

from tilldone.agents.adapter import Adapter
from tilldone.errors import BadInput

# In order of preference.
NAMES = ("claude", "codex", "cursor", "gemini", "opencode", "copilot", "qwen", "acp")


def adapter_for(name: str) -> type[Adapter]:
    if name not in (*NAMES, "command"):
        raise BadInput(
            f"There is no agent called {name!r}. Choose one of {', '.join(NAMES)}, "
            "or give any program with --agent-cmd."
        )
    module = importlib.import_module(f"tilldone.agents.{name}")
    adapter: type[Adapter] = getattr(module, name.title())
    return adapter


def installed() -> list[str]:
    """The agents whose program is on PATH, in order of preference."""
    return [name for name in NAMES if any(map(shutil.which, adapter_for(name).programs))]
