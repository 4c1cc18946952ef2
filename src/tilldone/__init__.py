"""Give a task to a coding agent again and again, until the work is proven done.

These names are the whole public API. Everything else in the package is private.
"""

import importlib

TYPE_CHECKING = False  # importing `typing` would slow every hook down
if TYPE_CHECKING:
    from tilldone.agents.adapter import Request
    from tilldone.agents.own import Agent, Reply
    from tilldone.api import resume, run
    from tilldone.errors import TilldoneError
    from tilldone.rules.usage import Usage
    from tilldone.views.record import RunRecord

__all__ = ["Agent", "Reply", "Request", "RunRecord", "TilldoneError", "Usage", "resume", "run"]

_HOMES = {
    "Agent": "agents.own",
    "Reply": "agents.own",
    "Request": "agents.adapter",
    "RunRecord": "views.record",
    "TilldoneError": "errors",
    "Usage": "rules.usage",
    "resume": "api",
    "run": "api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tilldone' has no attribute {name!r}")
        return getattr(importlib.import_module(f"tilldone.{_HOMES[name]}"), name)
