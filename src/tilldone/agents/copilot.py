"""GitHub Copilot CLI, with the prompt on stdin."""

import re
import sys
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from tilldone.agents.adapter import ALL_RIGHTS, Flags, Launch, Request
from tilldone.agents.jsonl import (
    JsonAdapter,
    Kinds,
    count,
    tool_call,
    tool_result,
    usage_of_whole_prompt,
)
from tilldone.agents.ledger import Ledger
from tilldone.agents.lines import Event
from tilldone.agents.settings_files import read_json, table_at, value_at
from tilldone.agents.trust import covers, users_folder
from tilldone.rules.stream import AgentEvent, Context, Denied, Final, Note, Text
from tilldone.rules.usage import Usage

KINDS: Kinds = {
    "view": "read",
    "create": "edit",
    "edit": "edit",
    "apply_patch": "edit",
    "bash": "shell",
    "read_bash": "shell",  # it waits for a command that is still running
}
KEYS = ("inputTokens", "cacheWriteTokens", "outputTokens", "cacheReadTokens")
SHELL_NUMBER = re.compile(r"<shellId: \S+ ")  # which would make each failure look new
TOO_LONG = "rejected the prompt as too long"
TRUST_VARIABLE = "COPILOT_ALLOW_ALL"  # with exactly "true", it also trusts the working folder
TRUSTED_FILES = (".github/copilot", ".github/hooks", ".github/mcp.json", ".mcp.json")
REMEDY = (
    "Allow it in Copilot CLI's settings, and remove any --deny-tool or --deny-url that covers it."
)
UNTRUSTED = (
    "Copilot CLI does not trust your checkout, so the project's hooks and MCP servers do not "
    "apply. To change that, run `copilot` there and trust the folder for future sessions."
)


class Copilot(JsonAdapter):
    name = "copilot"
    programs = ("copilot",)
    install = "Install it with `npm install -g @github/copilot`."
    login = "Run `copilot login`, or set COPILOT_GITHUB_TOKEN"
    rights = ALL_RIGHTS
    cost = "listed"
    project_files = (
        "AGENTS.md",
        "CLAUDE.md",
        "GEMINI.md",
        ".agents/",
        ".mcp.json",
        "**/.github/copilot-instructions.md",
        "**/.github/mcp.json",
        "**/.github/agents/",
        "**/.github/copilot/",
        "**/.github/hooks/",
        "**/.github/instructions/",
        "**/.github/skills/",
    )

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.window = 128_000
        self._session_id = ""
        self._last_said = ""
        self._status: int | None = None  # the HTTP status of its last error
        self._tools: dict[str, str] = {}  # the name of each open call
        self._ledger = Ledger()

    @property
    def _copilot_home(self) -> Path:
        return Path(self.env.get("COPILOT_HOME") or self.home / ".copilot")

    def writable(self) -> list[Path]:
        """Its state, and the cache that it unpacks itself into."""
        cache = Path(self.env.get("XDG_CACHE_HOME") or self.home / ".cache")
        if sys.platform == "darwin":
            cache = self.home / "Library/Caches"
        return [self._copilot_home, cache / "copilot"]

    def launch(self) -> Launch:
        request = self.request
        self._session_id = str(uuid.uuid4())  # its stream names its own only at the end
        argv = ["copilot"]
        if self._trusts_the_checkout():  # --trust-folder cannot be given with --session-id
            argv = ["env", f"{TRUST_VARIABLE}=true", *argv]
        elif any((request.root / path).exists() for path in TRUSTED_FILES):
            self.notes.append(Note(UNTRUSTED))
        flags: Flags = {
            "--output-format": "json",
            "--session-id": self._session_id,
            "--allow-all --yolo --allow-all-tools": True,
            "--no-ask-user": True,
            "--model": request.model,
        }
        return Launch([*argv, *self.flags(flags)])

    def _trusts_the_checkout(self) -> bool:
        if self.env.get(TRUST_VARIABLE) == "true":
            return True
        folder = users_folder(self.request)
        for name in ("config.json", "settings.json"):
            trusted = value_at(read_json(self._copilot_home / name), "trustedFolders")
            if isinstance(trusted, list) and any(covers(path, folder) for path in trusted):
                return True
        return False

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        from_subagent = "agentId" in event
        match event:
            case {"type": "assistant.message", "data": {"content": str(text)}} if not from_subagent:
                self._last_said = text
                self.error = ""
                if text:
                    yield Text(text)
            case {"type": "tool.execution_start", "data": {"toolName": str(name)} as call}:
                self._tools[str(call["toolCallId"])] = name
                yield tool_call(call["toolCallId"], name, table_at(call, "arguments"), KINDS)
            case {"type": "tool.execution_complete", "data": dict(result)}:
                yield from self._tool_result(result)
            case {"type": "session.error", "data": dict(error)} if not from_subagent:
                self.error = str(error.get("message") or error.get("errorType"))
                self._status = count(error, "statusCode") or None
                if TOO_LONG in self.error:
                    self._status = 413
            case {"type": "result", "exitCode": 0} if not self.error:
                self.done = True
                yield Final(self._last_said)

    def _tool_result(self, result: Event) -> Iterator[AgentEvent]:
        call = str(result["toolCallId"])
        name = self._tools.pop(call, "a tool")
        error = table_at(result, "error")
        output = value_at(result, "result", "content") or error.get("message")
        failed = not result.get("success") or bool(value_at(result, "shellExecution", "exitCode"))
        yield tool_result(call, SHELL_NUMBER.sub("<", str(output or "")), failed)
        if error.get("code") in ("denied", "rejected"):
            yield Denied(name, REMEDY)
            if KINDS.get(name) in ("edit", "shell"):
                self.refused = str(output)

    def find_session(self) -> Path | None:
        if not self._session_id:
            return None
        return self._copilot_home / "session-state" / self._session_id / "events.jsonl"

    def translate_session(self, event: Event) -> Iterator[AgentEvent]:
        if event["type"] != "session.usage_record":
            return
        figures = event["data"]["usage"]
        model = str(figures.get("model") or self.model)
        # Subagents and summaries have a context of their own, and may use another model.
        if figures.get("interactionType", "conversation-agent") != "conversation-agent":
            yield self._ledger.add_subagent(_usage(figures), model)
            return
        self.model = model
        self.window = count(figures, "maxPromptTokens") or self.window
        yield self._ledger.add_own(_usage(figures))
        yield Context(count(figures, "inputTokens"), self.window)

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        yield from super().finish(exit_code, stderr)
        if exit_code in (0, 1) and self.error:
            yield from self.failed(self.error, self._status)
        elif exit_code == 1 and not self.done:  # such as a missing login, which gives no event
            yield from self.failed(stderr)


def _usage(figures: Event) -> Usage:
    return usage_of_whole_prompt(figures, KEYS)
