"""Gemini CLI, headless."""

import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from tilldone.agents.adapter import ALL_RIGHTS, Flags, Launch, Request
from tilldone.agents.faults import LONG_WAIT
from tilldone.agents.jsonl import JsonAdapter, Kinds, count, tool_call, tool_result
from tilldone.agents.ledger import Ledger, SubagentFiles
from tilldone.agents.lines import Event
from tilldone.agents.settings_files import last_value, read_json, value_at
from tilldone.agents.trust import Trust, trust_in, users_folder, write_trusted_folders
from tilldone.rules.stream import AgentEvent, Context, Denied, Fault, Note, ToolResult
from tilldone.rules.usage import Usage

KINDS: Kinds = {
    "read_file": "read",
    "write_file": "edit",
    "replace": "edit",
    "run_shell_command": "shell",
}
EXIT_CODE = re.compile(r"^Exit Code: [1-9]", re.MULTILINE)
NOT_LOGGED_IN = 41  # its exit status
NOT_TRUSTED = 55  # likewise
# Otherwise it exits with the HTTP status, modulo 256.
STATUS_BY_EXIT_CODE = {code % 256: code for code in (400, 401, 403, 404, 429, 500, 502, 503, 529)}
STATUS_BY_EXIT_CODE[NOT_LOGGED_IN] = 401
RETRY = re.compile(r"^Attempt \d+ failed: (.{0,500}?)\. Retrying after (\d{1,12})ms", re.M | re.S)
TRUST_FILE = "GEMINI_CLI_TRUSTED_FOLDERS_PATH"
WINDOW = 1_048_576
GEMMA_WINDOW = 256_000
COMPRESSES_AT = 0.5  # of the window, unless its settings say otherwise
DENIALS = ("tool_not_registered", "policy_violation")  # types of a tool's error
RULE_REMEDY = "Allow it in Gemini CLI's settings (tools.exclude, tools.core) and its policies."
OUTSIDE = "Path not in workspace"
OUTSIDE_REMEDY = (
    "Gemini CLI's file tools keep to the project: open another folder with "
    "--agent-arg=--include-directories=FOLDER."
)
HOW_TO_TRUST = "To change that, run `gemini` there and trust the folder with /permissions."
UNDECIDED = (
    "You have not told Gemini CLI to trust your checkout, so its .gemini/settings.json does not "
    f"apply. {HOW_TO_TRUST}"
)
CUT_SHORT = "Command was automatically cancelled because it exceeded the timeout"
RAISE_TIMEOUT = (
    "Gemini CLI ended a command that had printed nothing for a while. "
    "To give it longer, raise tools.shell.inactivityTimeout in ~/.gemini/settings.json."
)


class Gemini(JsonAdapter):
    name = "gemini"
    programs = ("gemini",)
    install = "Install it with `npm install -g @google/gemini-cli`."
    login = "Run `gemini` and log in, or set GEMINI_API_KEY"
    rights = ALL_RIGHTS
    cost = "listed"
    project_files = ("GEMINI.md", ".gemini/", ".geminiignore", ".agents/")
    files_above = (".gemini/.env",)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._compresses_at = COMPRESSES_AT
        self.window = int(WINDOW * COMPRESSES_AT)
        self._session_id = ""
        self._session_file: Path | None = None
        self._counted: set[str] = set()  # the messages whose tokens are in the ledger
        self._ledger = Ledger()
        self._subagents = SubagentFiles(self._translate_subagent)
        self._reported_total: Usage | None = None
        self._tools: dict[str, str] = {}  # the name of each open call
        # Its stream calls a command that fails a success, so a result waits for the session file.
        self._waiting: dict[str, tuple[float, ToolResult]] = {}  # from the stream, and since when
        self._results: dict[str, ToolResult] = {}  # from the session file

    @property
    def _gemini_home(self) -> Path:
        return Path(self.env.get("GEMINI_CLI_HOME") or self.home) / ".gemini"

    def writable(self) -> list[Path]:
        return [self._gemini_home]

    def launch(self) -> Launch:
        request = self.request
        users_settings = read_json(self._gemini_home / "settings.json")
        trust = self._trust(users_settings)
        layers = [users_settings]
        project_settings = request.cwd / ".gemini/settings.json"
        if trust == "trusted":
            layers.append(read_json(project_settings))
        elif trust == "undecided" and project_settings.is_file():
            self.notes.append(Note(UNDECIDED))
        threshold = last_value(layers, "model", "compressionThreshold")
        if isinstance(threshold, int | float) and 0 < threshold <= 1:
            self._compresses_at = threshold
        flags: Flags = {
            "--output-format -o": "stream-json",
            "--approval-mode --yolo -y": "yolo",
            # It would not start without this, which comes too late to load the project's settings.
            "--skip-trust": trust == "undecided",
            "--model -m": request.model,
        }
        argv = ["gemini"]
        if request.checkout:  # through `env`, since the user's own value must not win
            argv = ["env", f"{TRUST_FILE}={write_trusted_folders(request, trust)}", *argv]
        if request.cwd != request.root:
            argv.append(f"--include-directories={request.root}")
        return Launch([*argv, *self.flags(flags)])

    def _trust(self, users_settings: object) -> Trust:
        """What Gemini CLI would decide in the user's own checkout."""
        said = self.env.get("GEMINI_CLI_TRUST_WORKSPACE")
        if said == "false":
            return "distrusted"
        if (
            said == "true"
            or value_at(users_settings, "security", "folderTrust", "enabled") is False
        ):
            return "trusted"
        file = Path(self.env.get(TRUST_FILE) or self._gemini_home / "trustedFolders.json")
        return trust_in(file, users_folder(self.request))

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        match event:
            case {"type": "init", "session_id": str(session)}:
                self._session_id = re.sub(r"[^\w-]", "", session)
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self.said.add(text)
            case {"type": "tool_use", "tool_name": str(name), "parameters": dict(given)}:
                yield from self.said.aside()
                self._tools[str(event.get("tool_id"))] = name
                yield tool_call(event.get("tool_id"), name, given, KINDS)
            case {"type": "tool_result", "tool_id": str(call)}:
                yield from self._hold_result(call, event)
            case {"type": "result"}:
                yield from self._outcome(event)
                self._keep_total(event["stats"])

    def _hold_result(self, call: str, event: Event) -> Iterator[AgentEvent]:
        tool = self._tools.pop(call, "a tool")
        error = event.get("error") or {}
        output = event.get("output") or error.get("message")
        result = tool_result(call, output, event.get("status") != "success")
        self._waiting[call] = (time.monotonic(), result)
        if error.get("type") in DENIALS:
            yield Denied(tool, RULE_REMEDY)
            self.refused = str(output)
        elif OUTSIDE in str(error.get("message"))[:100]:
            yield Denied(tool, OUTSIDE_REMEDY)
        if CUT_SHORT in str(output)[:200]:
            yield Note(RAISE_TIMEOUT)

    def _outcome(self, result: Event) -> Iterator[AgentEvent]:
        if result.get("status") == "success":
            self.done = True
            yield from self.said.final()
            return
        error = result.get("error") or {}
        if error.get("type") != "FatalCancellationError":
            self.error = str(error.get("message") or "Gemini failed")

    def _keep_total(self, stats: Event) -> None:
        """It includes the subagents, so it is used once their files have been read to the end."""
        self._reported_total = _usage(stats, "input_tokens", "total_tokens")
        if not self._counted:
            self.model = next(iter(stats.get("models") or ()), self.model)

    def find_session(self) -> Path | None:
        if self._session_id:
            pattern = f"tmp/*/chats/session-*-{self._session_id[:8]}.jsonl"
            self._session_file = next(self._gemini_home.glob(pattern), None)
        return self._session_file

    def _subagent_files(self) -> Iterable[Path]:
        if not self._session_file:
            return ()
        return (self._session_file.parent / self._session_id).glob("*.jsonl")

    def _is_new_request(self, message: Event) -> bool:
        """A message is written again each time it grows, and must be counted once."""
        if not message.get("tokens") or message["id"] in self._counted:
            return False
        self._counted.add(message["id"])
        return True

    def _translate_subagent(self, _: Path, event: Event) -> Iterator[AgentEvent]:
        if self._is_new_request(event):
            usage = _usage(event["tokens"], "input", "total")
            yield self._ledger.add_subagent(usage, str(event.get("model") or self.model))

    def translate_session(self, event: Event) -> Iterator[AgentEvent]:
        if self._is_new_request(event):
            self.model = str(event.get("model") or self.model)
            yield self._ledger.add_own(_usage(event["tokens"], "input", "total"))
            # It never fills more than this, so a share of the whole window would never be reached.
            self.window = int(_window_of(self.model) * self._compresses_at)
            yield Context(count(event["tokens"], "input"), self.window)
        for call in event.get("toolCalls", ()):
            if call.get("status") == "success" and call.get("result"):
                self._results[call["id"]] = _recorded_result(call)

    def poll(self) -> Iterable[AgentEvent]:
        yield from super().poll()
        yield from self._subagents.poll(self._subagent_files())
        yield from self._release(before=time.monotonic() - 2)
        for cause, milliseconds in RETRY.findall(self.stderr.read().decode(errors="replace")):
            seconds = int(milliseconds) / 1000
            if seconds > 2 * LONG_WAIT:  # its own pauses stay below this, so it was told to wait
                yield Fault("limit", " ".join(cause.split()), time.time() + seconds)

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        if exit_code == NOT_TRUSTED:
            yield Fault("fatal", f"Gemini CLI is set not to trust your checkout. {HOW_TO_TRUST}")
            return
        yield from super().finish(exit_code, stderr)
        yield from self._release(before=time.monotonic())
        if self._reported_total:
            yield self._ledger.settle(self._reported_total)
        if self.error or exit_code == NOT_LOGGED_IN:
            yield from self.failed(self.error or stderr, STATUS_BY_EXIT_CODE.get(exit_code))

    def _release(self, before: float) -> Iterator[ToolResult]:
        """Give the results that are certain now, or have waited since `before`."""
        for call, (since, result) in list(self._waiting.items()):
            if call in self._results or result.failed or since <= before:
                del self._waiting[call]
                yield self._results.pop(call, result)


def _window_of(model: str) -> int:
    if model.startswith("gemma"):
        return GEMMA_WINDOW
    return WINDOW


def _recorded_result(call: Event) -> ToolResult:
    """A call's result as the session file has it, which shows a command's exit status."""
    output = str(call["result"][0]["functionResponse"]["response"]["output"])
    failed = call["name"] == "run_shell_command" and bool(EXIT_CODE.search(output))
    steady = output.partition("\nProcess Group PGID")[0]  # which differs every time
    return tool_result(call["id"], steady, failed)


def _usage(figures: Event, prompt: str, total: str) -> Usage:
    """Output is what the prompt leaves of the total, since thoughts are billed as output."""
    given = count(figures, prompt)
    cached = count(figures, "cached")
    output = max(count(figures, total) - given, count(figures, "output_tokens"))
    return Usage(input=max(given - cached, 0), output=output, cache_read=cached)
