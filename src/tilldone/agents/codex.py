"""Codex, through `codex exec`."""

import json
import re
import shlex
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from tilldone.agents.adapter import Flags, Launch, Request
from tilldone.agents.faults import LONG_WAIT
from tilldone.agents.jsonl import JsonAdapter, count, tool_result
from tilldone.agents.lines import Event
from tilldone.agents.prices import rates
from tilldone.rules.stream import AgentEvent, Context, Fault, Final, Spent, Text, ToolCall
from tilldone.rules.usage import Usage

SETTINGS = (
    'approval_policy="never"',
    "allow_login_shell=false",  # a profile would replace the PATH of the checkout
    "analytics.enabled=false",
    "sandbox_workspace_write.network_access=true",  # or no test can open a socket, even on loopback
)
CACHES = (".cache", ".npm", ".cargo/registry", "go/pkg/mod", "Library/Caches")  # builds write them
ENV = {"RUST_LOG": "error,codex_core::responses_retry=warn"}  # only its log says how long it waits
# That line of its log: the seconds, then the cause.
RETRY = re.compile(rb"responses_retry: .{0,400}? delay=(\d{1,9})[.\d]*s\b(.{0,200})")
SANDBOX = "--sandbox -s --yolo --dangerously-bypass-approvals-and-sandbox"
THREAD_ID = re.compile(r"[\w-]{1,64}")  # safe to put in a glob
HOPELESS_RETRY = re.compile(r"status 401|waiting for network")
REFUSAL = re.compile(r"patch rejected: .{0,200}")


class Codex(JsonAdapter):
    name = "codex"
    programs = ("codex",)
    install = "Install it with `npm install -g @openai/codex`."
    login = "Run `codex login`, or set CODEX_API_KEY"
    rights = "Its commands may use the network, and write there, in temp and in build caches."
    state = (".codex",)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.window = 258_400
        self._thread = ""
        self._last_said = ""
        self._begun: set[str] = set()  # the items whose calls have been reported

    @classmethod
    def measures_cost(cls, model: str | None) -> bool:
        return model is None or rates(model) is not None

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
        for setting in SETTINGS:
            argv += ["-c", setting]
        for folder in (request.root, *(self.home / cache for cache in CACHES)):
            if folder != request.cwd and folder.is_dir():
                argv += ["--add-dir", str(folder)]
        return Launch([*argv, *self.flags(flags), "-"], ENV)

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
                if HOPELESS_RETRY.search(text):
                    yield from self.failed(text)

    def find_session(self) -> Path | None:
        if not THREAD_ID.fullmatch(self._thread):
            return None
        sessions = Path(self.env.get("CODEX_HOME") or self.home / ".codex") / "sessions"
        for then in (time.time(), time.time() - 86400):  # it may have begun before midnight
            day = sessions / time.strftime("%Y/%m/%d", time.localtime(then))
            if found := next(day.glob(f"rollout-*-{self._thread}.jsonl"), None):
                return found
        return None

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
        for delay, cause in RETRY.findall(self.stderr.read()):
            if int(delay) > LONG_WAIT:
                said = f"Codex was told to wait {int(delay) + 1} s"
                until = time.time() + int(delay) + 1
                if b"=429" in cause:
                    yield Fault("limit", said, until)
                else:
                    yield Fault("outage", said)

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        yield from super().finish(exit_code, stderr)
        if found := REFUSAL.search(stderr):  # its stream shows nothing of a refused edit
            self.refused = found[0]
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
            for call in calls:
                yield tool_result(call.id, item.get("aggregated_output"), failed)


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
        case {"type": "mcp_tool_call" | "web_search" as kind}:
            return [ToolCall(key, "other", str(item.get("tool") or kind))]
    return None


def _usage(figures: Event) -> Usage:
    read = count(figures, "cached_input_tokens")
    written = count(figures, "cache_write_input_tokens")
    return Usage(
        input=max(count(figures, "input_tokens") - read - written, 0),
        cache_write=written,
        output=count(figures, "output_tokens"),
        cache_read=read,
    )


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
