"""Codex, through `codex exec`."""

import json
import re
import shlex
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from tilldone.agents.adapter import Flags, Launch, Request
from tilldone.agents.codex_config import APPROVAL, Config, build_caches
from tilldone.agents.faults import LONG_WAIT
from tilldone.agents.jsonl import JsonAdapter, count, tool_result, usage_of_whole_prompt
from tilldone.agents.ledger import Ledger, SubagentFiles
from tilldone.agents.lines import Event, Lines
from tilldone.agents.settings_files import value_at
from tilldone.rules.stream import (
    AgentEvent,
    Context,
    Denied,
    Fault,
    Final,
    Note,
    Spent,
    Text,
    ToolCall,
)
from tilldone.rules.usage import Usage

SETTINGS = (
    'approval_policy="never"',
    "allow_login_shell=false",  # a profile would replace the PATH of the checkout
    "analytics.enabled=false",
    "sandbox_workspace_write.network_access=true",  # or no test can open a socket, even on loopback
)
KEYS = ("input_tokens", "cache_write_input_tokens", "output_tokens", "cached_input_tokens")
ENV = {"RUST_LOG": "error,codex_core::responses_retry=warn"}  # only its log says how long it waits
# That line of its log: the seconds, then the cause.
RETRY = re.compile(rb"responses_retry: .{0,400}?[ _]delay=(\d{1,9})[.\d]*s\b(.{0,200})")
SANDBOX = "--sandbox -s --yolo --dangerously-bypass-approvals-and-sandbox"
THREAD_ID = re.compile(r"[\w-]{1,64}")  # safe to put in a glob
HOPELESS_RETRY = "status 401"
# Its stream shows nothing of an edit or a command that was refused, but its log does.
REFUSAL = re.compile(
    rb"tools::router: error=.{0,1000}?\b(patch rejected|rejected|blocked by \w+ hook): .{0,200}"
)
NEEDS_APPROVAL = "requires approval"
META_LIMIT = 2**20  # of the first line of a session file
EDIT_REMEDY = (
    "Codex's sandbox keeps .git, .codex, .agents and all outside the project read-only: give "
    "--sandbox to use tilldone's instead, or open a folder with --agent-arg=--add-dir=FOLDER."
)
COMMAND_REMEDY = "Allow the command in Codex's rules and hooks, under .codex or ~/.codex."
MCP_REMEDY = (
    f'Set {APPROVAL} = "approve" for that MCP server in Codex\'s config.toml, '
    "and remove any approval_mode of that tool."
)
UNTRUSTED = (
    "Codex does not trust your checkout, so the settings and rules in its .codex folder do not "
    "apply. To change that, run `codex` there and trust it."
)
NO_SUBAGENTS = "Codex's subagents are off, since --ephemeral hides what they spend from the budget."


class Codex(JsonAdapter):
    name = "codex"
    programs = ("codex",)
    install = "Install it with `npm install -g @openai/codex`."
    login = "Run `codex login`, or set CODEX_API_KEY"
    rights = "Its commands may use the network, and write there, in temp and in build caches."
    cost = "listed"
    project_files = ("AGENTS.md", "AGENTS.override.md", ".codex/", ".agents/")

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.window = 258_400
        self._thread = ""
        self._last_said = ""
        self._begun: set[str] = set()  # the items whose calls have been reported
        self._ledger = Ledger()
        self._subagents = SubagentFiles(self._translate_subagent)
        self._sessions_seen: set[Path] = set()

    @property
    def _codex_home(self) -> Path:
        return Path(self.env.get("CODEX_HOME") or self.home / ".codex")

    def writable(self) -> list[Path]:
        return [self._codex_home]

    def launch(self) -> Launch:
        request = self.request
        schema_file = None
        if request.schema:
            schema_file = str(request.prompt_file.with_suffix(".schema.json"))
            Path(schema_file).write_text(json.dumps(request.schema))
        sandbox = "workspace-write"
        if request.sandboxed:  # tilldone confines it already
            sandbox = "danger-full-access"
        flags: Flags = {
            "--json": True,
            "--skip-git-repo-check": True,
            SANDBOX: sandbox,
            "--model -m": request.model,
            "--output-schema": schema_file,
        }
        argv = ["codex", "exec"]
        for setting in self._settings():
            argv += ["-c", setting]
        folders = [request.root]
        if not request.sandboxed:
            folders += build_caches(self.home, self.env, request.cwd)
        for folder in folders:
            if folder != request.cwd:
                argv += ["--add-dir", str(folder)]
        return Launch([*argv, *self.flags(flags), "-"], ENV)

    def _settings(self) -> Iterator[str]:
        config = Config(self.request, self._codex_home)
        yield from SETTINGS
        yield from config.overrides()
        if config.leaves_out_project_settings():
            self.notes.append(Note(UNTRUSTED))
        if self.request.budgeted and "--ephemeral" in self.request.args:
            self.notes.append(Note(NO_SUBAGENTS))
            yield "agents.enabled=false"

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        match event:
            case {"type": "thread.started", "thread_id": str(thread)}:
                self._thread = thread
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self._last_said = text
                self.error = ""
                yield Text(text)
            case {"type": "item.started" | "item.completed" as stage, "item": dict(item)}:
                yield from self._tool(item, stage)
            case {"type": "turn.completed"}:
                self.done = True
                self.error = ""
                yield Final(self._last_said)
                yield Spent(_usage(event["usage"]))
            case {"type": "turn.failed"}:
                yield from self.failed(str(event["error"]["message"]))
            case {"type": "error", "message": str(text)}:  # it retries, and may yet succeed
                self.error = text
                if HOPELESS_RETRY in text:
                    yield from self.failed(text)

    def find_session(self) -> Path | None:
        if not THREAD_ID.fullmatch(self._thread):
            return None
        return next(self._recent_sessions(f"rollout-*-{self._thread}.jsonl"), None)

    def _recent_sessions(self, pattern: str) -> Iterator[Path]:
        for then in (time.time(), time.time() - 86400):  # it may have begun before midnight
            day = time.strftime("%Y/%m/%d", time.localtime(then))
            yield from (self._codex_home / "sessions" / day).glob(pattern)

    def _new_subagents(self) -> Iterator[Path]:
        """Each subagent, however deep, has a session file whose first line names our thread."""
        if not THREAD_ID.fullmatch(self._thread):
            return
        for path in set(self._recent_sessions("rollout-*.jsonl")) - self._sessions_seen:
            meta = _first_event(path)
            if meta is None:  # it is still being written
                continue
            self._sessions_seen.add(path)
            is_ours = value_at(meta, "payload", "session_id") == self._thread
            if is_ours and not path.stem.endswith(self._thread):
                yield path

    def _translate_subagent(self, path: Path, event: Event) -> Iterator[AgentEvent]:
        match event:
            case {"type": "token_usage_record", "payload": {"thread_id": str(thread)} as record}:
                if path.stem.endswith(thread):  # a fork begins with a copy of its parent's records
                    model = str(record.get("model") or self.model)
                    yield self._ledger.add_subagent(_usage(record["usage"]), model)

    def translate_session(self, event: Event) -> Iterator[AgentEvent]:
        payload = event["payload"]
        self.window = count(payload.get("info") or payload, "model_context_window") or self.window
        match payload:
            case {"model": str(model)} if event["type"] == "turn_context":
                self.model = model
            case {"usage": last, "thread_token_usage": total} | {
                "info": {"last_token_usage": last, "total_token_usage": total}
            }:
                if not self.done:
                    yield Spent(_usage(total))
                yield Context(count(last, "input_tokens"), self.window)

    def poll(self) -> Iterable[AgentEvent]:
        yield from super().poll()
        yield from self._subagents.poll(self._new_subagents())
        log = self.stderr.read()
        yield from _long_waits(log)
        for refusal in REFUSAL.finditer(log):
            self.refused = refusal[0].decode(errors="replace").partition("error=")[2]
            if refusal[1] == b"patch rejected":
                yield Denied("apply_patch", EDIT_REMEDY)
            else:
                yield Denied("exec_command", COMMAND_REMEDY)

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        yield from super().finish(exit_code, stderr)
        if self.error and exit_code in (0, 1):
            yield from self.failed(self.error)
        elif exit_code == 0 and self._last_said and not self.done:
            yield Final(self._last_said)

    def _tool(self, item: Event, stage: str) -> Iterator[AgentEvent]:
        """Report an item's calls when it is first seen, and their results when it completes."""
        key = str(item.get("id"))
        calls = _calls_in(item, key)
        if calls is None:
            return
        self.error = ""
        if key not in self._begun:
            self._begun.add(key)
            yield from calls
        if stage == "item.completed":
            self._begun.remove(key)
            failed = bool(item.get("exit_code")) or item.get("status") in ("failed", "declined")
            if item.get("status") == "declined":
                self.refused = calls[0].target
            if NEEDS_APPROVAL in str(value_at(item, "error", "message")):
                yield Denied(f"{item.get('server')}.{item.get('tool')}", MCP_REMEDY)
            for call in calls:
                yield tool_result(call.id, item.get("aggregated_output"), failed)


def _long_waits(log: bytes) -> Iterator[Fault]:
    """Codex sits out a short wait in the same conversation. A long one is for the loop."""
    for delay, cause in RETRY.findall(log):
        if int(delay) > LONG_WAIT:
            seconds = int(delay) + 1
            if b"=429" in cause:
                yield Fault("limit", f"Codex was told to wait {seconds} s", time.time() + seconds)
            else:
                yield Fault("outage", f"Codex's requests fail, and it would wait {seconds} s")


def _first_event(path: Path) -> Event | None:
    try:
        with path.open("rb") as file:
            return next(Lines().feed(file.readline(META_LIMIT)), None)
    except OSError:
        return None


def _calls_in(item: Event, key: str) -> list[ToolCall] | None:
    """None for an item that is no use of a tool. A patch is one call for each file."""
    match item:
        case {"type": "command_execution", "command": str(command)}:
            return [ToolCall(key, "shell", _without_shell(command))]
        case {"type": "file_change", "changes": list(changes)}:
            return [
                ToolCall(f"{key}.{number}", "edit", str(change["path"]))
                for number, change in enumerate(changes)
            ]
        case {"type": "mcp_tool_call" | "web_search" | "collab_tool_call" as kind}:
            return [ToolCall(key, "other", str(item.get("tool") or kind))]
    return None


def _usage(figures: Event) -> Usage:
    return usage_of_whole_prompt(figures, KEYS)


def _without_shell(command: str) -> str:
    """The command that the model gave, without the `bash -lc` around it."""
    if len(command) >= 10_000:  # too slow to split
        return command
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    match words:
        case [shell, "-lc" | "-c", inner] if shell.endswith("sh"):
            return inner
    return command
