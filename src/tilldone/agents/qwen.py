"""Qwen Code, headless."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from tilldone.agents.adapter import ALL_RIGHTS, Flags, Launch, Request
from tilldone.agents.command_time import longer_timeout
from tilldone.agents.jsonl import JsonAdapter, Kinds, count, tool_call, tool_result
from tilldone.agents.ledger import Ledger
from tilldone.agents.lines import Event
from tilldone.agents.settings_files import read_json, table_at, value_at
from tilldone.agents.trust import trust_in, users_folder, write_trusted_folders
from tilldone.rules.stream import AgentEvent, Context, Denied, Fault, Final, Text
from tilldone.rules.usage import Usage

KINDS: Kinds = {
    "read_file": "read",
    "write_file": "edit",
    "edit": "edit",
    "notebook_edit": "edit",
    "run_shell_command": "shell",
    "Write": "edit",  # it takes these names too
    "Edit": "edit",
    "Bash": "shell",
}
# The keys of the whole prompt, its cached part and the total: in its session file, in its result.
REQUEST_KEYS = ("input_token_count", "cached_content_token_count", "total_token_count")
RESULT_KEYS = ("input_tokens", "cache_read_input_tokens", "total_tokens")
OWN_PROMPT = "########"  # is in the id of the agent's own prompts, and not in that of a subagent's
COMMAND_SECONDS = 120  # what it gives a command by itself
NO_LOGIN = re.compile(r"settings\.security\.auth|no auth type", re.IGNORECASE)
TRUST_FILE = "QWEN_CODE_TRUSTED_FOLDERS_PATH"
DEFAULTS_FILE = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
REMEDY = 'Allow it under "permissions" in the settings of Qwen Code.'
DISTRUSTED = (
    "Qwen Code is set not to trust your checkout, so it may neither edit nor run commands. "
    "To change that, run `qwen` there and trust the folder."
)


class Qwen(JsonAdapter):
    name = "qwen"
    programs = ("qwen",)
    install = "Install it with `npm install -g @qwen-code/qwen-code`."
    login = "Run `qwen` and log in with /auth, or set your provider's key"
    rights = ALL_RIGHTS
    cost = "listed"
    project_files = ("QWEN.md", "AGENTS.md", ".qwen/", ".qwenignore", ".agents/", ".mcp.json")
    files_above = (".qwen/.env",)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._session_id = ""
        self._was_given_yolo = False
        self._ledger = Ledger()
        self._reported_total: Usage | None = None

    def _folder(self, *variables: str) -> Path:
        """The folder that the first of these variables names, or else the usual one."""
        named = next(filter(None, map(self.env.get, variables)), "~/.qwen")
        if named.startswith("~/"):
            return self.home / named.removeprefix("~/")
        return self.request.cwd / named

    def writable(self) -> list[Path]:
        return [self._folder("QWEN_HOME"), self._folder("QWEN_RUNTIME_DIR", "QWEN_HOME")]

    def launch(self) -> Launch:
        request = self.request
        argv = ["env"]  # since the user's own values, which these files build on, must not win
        if request.checkout:
            users = self.env.get(TRUST_FILE) or self._folder("QWEN_HOME") / "trustedFolders.json"
            trust = trust_in(Path(users), users_folder(request))
            argv.append(f"{TRUST_FILE}={write_trusted_folders(request, trust)}")
        milliseconds = longer_timeout(request, COMMAND_SECONDS)
        if milliseconds:
            argv.append(f"{DEFAULTS_FILE}={self._write_defaults(milliseconds)}")
        argv += ["qwen", "--exclude-tools=enter_worktree"]  # or its work could land elsewhere
        if request.cwd != request.root:
            argv.append(f"--include-directories={request.root}")
        flags: Flags = {
            "--output-format -o": "stream-json",
            "--approval-mode --yolo -y": "yolo",
            "--chat-recording --no-chat-recording": request.budgeted,  # the figures are there
            "--model -m": request.model,
        }
        argv += self.flags(flags)
        self._was_given_yolo = "yolo" in argv
        return Launch(argv, {"QWEN_CODE_SUPPRESS_YOLO_WARNING": "1"})

    def _write_defaults(self, milliseconds: int) -> Path:
        """Write the machine's default settings with our timeout. Any other settings beat these."""
        system = Path("/etc/qwen-code/settings.json")
        if sys.platform == "darwin":
            system = Path("/Library/Application Support/QwenCode/settings.json")
        system = Path(self.env.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or system)
        theirs = Path(self.env.get(DEFAULTS_FILE) or system.with_name("system-defaults.json"))
        defaults = table_at(read_json(theirs))
        tools = table_at(defaults, "tools")
        shell = {"defaultTimeoutMs": milliseconds, **table_at(tools, "shell")}
        path = self.request.prompt_file.with_suffix(".defaults.json")
        path.write_text(json.dumps({**defaults, "tools": {**tools, "shell": shell}}))
        return path

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                self._session_id = re.sub(r"[^\w-]", "", session)
                self.model = str(event.get("model") or self.model)
                if event.get("permission_mode") == "default" and self._was_given_yolo:
                    yield Fault("fatal", DISTRUSTED)  # it would be offered no tool that writes
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                yield from _message(event, blocks)
            case {"type": "result"}:
                yield from self._outcome(event)
                self._reported_total = _usage(event["usage"], RESULT_KEYS)
                yield from self._denials(event.get("permission_denials") or ())

    def _outcome(self, result: Event) -> Iterator[AgentEvent]:
        if result.get("is_error"):
            self.error = str(value_at(result, "error", "message") or "Qwen Code failed")
        else:
            self.done = True
            self.error = ""
            yield Final(str(result.get("result") or ""))

    def _denials(self, denials: Iterable[Event]) -> Iterator[Denied]:
        for denial in denials:
            tool = str(denial["tool_name"])
            yield Denied(tool, REMEDY)
            if KINDS.get(tool) in ("edit", "shell"):
                self.refused = tool

    def find_session(self) -> Path | None:
        if not self._session_id:
            return None
        folder = self._folder("QWEN_RUNTIME_DIR", "QWEN_HOME")
        return next(folder.glob(f"projects/*/chats/{self._session_id}.jsonl"), None)

    def translate_session(self, event: Event) -> Iterator[AgentEvent]:
        match event:
            case {"systemPayload": {"uiEvent": {"event.name": "qwen-code.api_response"} as answer}}:
                usage = _usage(answer, REQUEST_KEYS)
                if OWN_PROMPT in answer["prompt_id"]:
                    yield self._ledger.add_own(usage)
                else:
                    yield self._ledger.add_subagent(usage, str(answer.get("model") or self.model))
            case {"type": "assistant", "usageMetadata": dict(figures)}:
                self.window = count(event, "contextWindowSize") or self.window
                yield Context(count(figures, "promptTokenCount"), self.window)

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        yield from super().finish(exit_code, stderr)
        if self._reported_total:
            yield self._ledger.settle(self._reported_total)
        if self.error and exit_code in (0, 1):
            status = None
            if NO_LOGIN.search(self.error):
                status = 401
            yield from self.failed(self.error, status)


def _message(event: Event, blocks: list[Event]) -> Iterator[AgentEvent]:
    """Tools count whoever uses them, but only the agent's own text is what it says."""
    is_own = event["type"] == "assistant" and not event.get("parent_tool_use_id")
    for block in blocks:
        if is_own or block.get("type") != "text":
            yield from _block(block)


def _block(block: Event) -> Iterator[AgentEvent]:
    match block:
        case {"type": "text", "text": str(text)}:
            yield Text(text)
        case {"type": "tool_use", "name": str(name), "input": dict(given)}:
            yield tool_call(block.get("id"), name, given, KINDS)
        case {"type": "tool_result", "tool_use_id": call}:
            output = str(block.get("content") or "")
            steady = output.partition("\nProcess Group PGID")[0]  # which differs every time
            yield tool_result(call, steady, bool(block.get("is_error")))


def _usage(figures: Event, keys: tuple[str, str, str]) -> Usage:
    """Output is what the prompt leaves of the total, since thoughts are billed as output."""
    prompt, cached, total = (count(figures, key) for key in keys)
    return Usage(input=max(prompt - cached, 0), output=max(total - prompt, 0), cache_read=cached)
