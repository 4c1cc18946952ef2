"""OpenCode, through `opencode run`."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from tilldone.agents.adapter import ALL_RIGHTS, Flags, Launch, Request
from tilldone.agents.command_time import longer_timeout
from tilldone.agents.jsonl import JsonAdapter, Kinds, count, dollars, tool_call, tool_result
from tilldone.agents.lines import Event
from tilldone.agents.opencode_sessions import Session, read_sessions
from tilldone.agents.settings_files import last_value, parse_json, read_json, table_at
from tilldone.rules.stream import AgentEvent, Context, Denied, Note, Spent, SubagentSpent
from tilldone.rules.usage import Usage

KINDS: Kinds = {
    "read": "read",
    "write": "edit",
    "edit": "edit",
    "apply_patch": "edit",
    "bash": "shell",
}
# It would repeat a request that overflows for ever.
STATUSES = {"ProviderAuthError": 401, "ContextOverflowError": 413}
UNAVAILABLE_TOOL = "invalid"  # its name for a call of a tool that the model does not have
BASES = {  # it has a folder in each
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}
COMMAND_SECONDS = 120  # what it gives a command by itself
CONFIG_NAMES = ("opencode.json", "opencode.jsonc")
REMEDY = 'Allow it under "permission" in opencode.json, or in the OpenCode agent that is in use.'
UNCOUNTED = (
    "OpenCode used a subagent that is not in its database, so the totals and the budget miss what "
    'that spent. To turn subagents off, set "permission": {"task": "deny"} in opencode.json.'
)


class Opencode(JsonAdapter):
    name = "opencode"
    programs = ("opencode",)
    install = "Install it with `npm install -g opencode-ai`."
    login = "Run `opencode auth login`, or set your provider's key"
    rights = ALL_RIGHTS
    cost = "reported"
    grace = 10
    stream = "late_calls"
    project_files = ("AGENTS.md", "CLAUDE.md", *CONFIG_NAMES, ".opencode/", ".agents/")

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._total = Usage()
        self._session_id = ""
        self._subagents: dict[str, Session] = {}  # as last reported
        self._used_subagents = False
        self._window_is_for: str | None = None  # the model

    def _folder(self, variable: str) -> Path:
        return Path(self.env.get(variable) or self.home / BASES[variable]) / "opencode"

    def writable(self) -> list[Path]:
        return [self._folder(variable) for variable in BASES]

    def launch(self) -> Launch:
        flags: Flags = {"--format": "json", "--auto --no-auto": True, "--model -m": self.model}
        env = {}
        milliseconds = longer_timeout(self.request, COMMAND_SECONDS)
        if milliseconds:
            env["OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS"] = str(milliseconds)
        return Launch(["opencode", "run", *self.flags(flags)], env)

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        if not self._session_id and isinstance(event.get("sessionID"), str):
            self._session_id = event["sessionID"]
        match event:
            case {"type": "step_start"} | {"part": {"synthetic": True}}:
                self.done = False  # the stop was that of a summary
                yield from self.said.aside()
            case {"type": "text", "part": {"text": str(text)}}:
                self.said.add(text + "\n")
            case {"type": "tool_use", "part": {"tool": str(name), "state": dict(state)} as part}:
                yield from self._tool(part.get("callID"), name, state)
            case {"type": "step_finish", "part": dict(part)}:
                yield from self._step_finished(part)
            case {"type": "error", "error": {"name": str(name)} as error}:
                self.done = False
                yield from self._faults(name, error.get("data") or {})

    def _tool(self, call: object, name: str, state: Event) -> Iterator[AgentEvent]:
        """One event holds both the call and its result."""
        yield from self.said.aside()
        yield tool_call(call, name, state.get("input") or {}, KINDS)
        error = str(state.get("error") or "")
        failed = _has_failed(name, state)
        yield tool_result(call, state.get("output") or error, failed)
        self._used_subagents |= name == "task" and not failed
        if _was_refused(name, error):
            if name == UNAVAILABLE_TOOL:
                name = str(state["input"].get("tool"))
            yield Denied(name, REMEDY)
            self.refused = error or str(state.get("output"))

    def poll(self) -> Iterable[AgentEvent]:
        """Its stream names no model and leaves out subagents. Its database has both."""
        if not (self._session_id and self.env):  # a replay has only the stream
            return
        data = self._folder("XDG_DATA_HOME")
        databases = sorted(data.glob("opencode*.db"))
        if self.env.get("OPENCODE_DB"):
            databases = [data / self.env["OPENCODE_DB"]]
        for session in read_sessions(databases, self._session_id):
            if session.id == self._session_id:
                self.model = session.model or self.model
            elif session != self._subagents.get(session.id):
                self._subagents[session.id] = session
                yield SubagentSpent(session.id, session.usage, session.model)

    def _look_up_window(self) -> None:
        """Take the model's limit from its settings, or else from its list of models."""
        if not self.env or not self.model or self.model == self._window_is_for:
            return
        self._window_is_for = self.model
        provider, _, model = self.model.partition("/")
        catalog = self._folder("XDG_CACHE_HOME") / "models.json"
        layers = [read_json(Path(self.env.get("OPENCODE_MODELS_PATH") or catalog))]
        layers += [table_at(config, "provider") for config in self._configs()]
        limit = table_at(last_value(layers, provider, "models", model, "limit"))
        self.window = count(limit, "input") or count(limit, "context") or self.window

    def _configs(self) -> Iterator[object]:
        """Its settings, the weakest first."""
        for name in CONFIG_NAMES:
            yield read_json(self._folder("XDG_CONFIG_HOME") / name)
        if self.env.get("OPENCODE_CONFIG"):
            yield read_json(Path(self.env["OPENCODE_CONFIG"]))
        for folder in (self.request.root, self.request.cwd, self.request.root / ".opencode"):
            for name in CONFIG_NAMES:
                yield read_json(folder / name)
        yield parse_json(self.env.get("OPENCODE_CONFIG_CONTENT", ""))

    def _step_finished(self, part: Event) -> Iterator[AgentEvent]:
        yield from self.poll()  # for the model, by which a cost of zero is judged
        self._look_up_window()
        self.done = part.get("reason") == "stop"
        tokens = part["tokens"]
        cache = tokens.get("cache", {})
        step = Usage(
            input=count(tokens, "input"),
            cache_write=count(cache, "write"),
            output=count(tokens, "output") + count(tokens, "reasoning"),
            cache_read=count(cache, "read"),
            cost=dollars(part.get("cost")),
        )
        self._total += step
        yield Spent(self._total)
        yield Context(step.prompt_tokens, self.window)

    def _faults(self, name: str, data: Event) -> Iterator[AgentEvent]:
        status = STATUSES.get(name) or count(data, "statusCode")
        if not status and data.get("isRetryable"):
            status = 503
        headers = data.get("responseHeaders") or {}
        wait = str(headers.get("retry-after"))
        for fault in self.failed(str(data.get("message") or name), status):
            if fault.kind == "limit" and wait.isdigit():
                fault = replace(fault, until=time.time() + int(wait))
            yield fault

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        yield from super().finish(exit_code, stderr)
        if self._used_subagents and not self._subagents:
            yield Note(UNCOUNTED)
        if self.done:
            yield from self.said.final()


def _has_failed(tool: str, state: Event) -> bool:
    metadata = state.get("metadata") or {}
    exit_code = metadata.get("exit", 0)  # None for a command that ran out of time
    return bool(state.get("error")) or exit_code != 0 or tool == UNAVAILABLE_TOOL


def _was_refused(tool: str, error: str) -> bool:
    return tool == UNAVAILABLE_TOOL or "rejected permission" in error or "prevents you" in error
