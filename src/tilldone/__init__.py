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

# Each name is imported when it is first used. Every hook and every command imports this package,
# and most of them need none of these modules.
_MODULE_OF = {
    "Agent": "agents.own",
    "Reply": "agents.own",
    "Request": "agents.adapter",
    "RunRecord": "views.record",
    "TilldoneError": "errors",
    "Usage": "rules.usage",
    "resume": "api",
    "run": "api",
}

if not TYPE_CHECKING:  # a type checker that saw this would accept any name, even a misspelt one

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'tilldone' has no attribute {name!r}")
        module = importlib.import_module(f"tilldone.{_MODULE_OF[name]}")
        return getattr(module, name)
