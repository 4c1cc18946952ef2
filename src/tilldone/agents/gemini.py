"""Gemini CLI, headless."""

import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from tilldone.agents.adapter import Flags, Launch, Request
from tilldone.agents.jsonl import JsonAdapter, Kinds, count, tool_call, tool_result
from tilldone.agents.lines import Event
from tilldone.agents.prices import rates
from tilldone.rules.stream import AgentEvent, Context, Spent, ToolResult
from tilldone.rules.usage import Usage

KINDS: Kinds = {
    "read_file": "read",
    "write_file": "edit",
    "replace": "edit",
    "run_shell_command": "shell",
}
EXIT_CODE = re.compile(r"^Exit Code: [1-9]", re.MULTILINE)
NOT_LOGGED_IN = 41  # its exit status
# Otherwise it exits with the HTTP status, modulo 256.
STATUS_BY_EXIT_CODE = {code % 256: code for code in (400, 401, 403, 404, 429, 500, 502, 503, 529)}
STATUS_BY_EXIT_CODE[NOT_LOGGED_IN] = 401
THIRD_TRY = re.compile(r"^Attempt 3 failed(?: with status (\d{3}))?.*", re.MULTILINE)


class Gemini(JsonAdapter):
    name = "gemini"
    programs = ("gemini",)
    install = "Install it with `npm install -g @google/gemini-cli`."
    login = "Run `gemini` and log in, or set GEMINI_API_KEY"
    rights = "It edits files and runs any shell command, without asking."
    state = (".gemini",)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.window = 1_048_576
        self._session_id = ""
        self._counted = ""  # the id of the last message whose tokens are in the total
        self._total = Usage()
        # Its stream calls a command that fails a success, so a result waits for the session file.
        self._waiting: dict[str, tuple[float, ToolResult]] = {}  # from the stream, and since when
        self._results: dict[str, ToolResult] = {}  # from the session file

    @classmethod
    def measures_cost(cls, model: str | None) -> bool:
        return model is None or rates(model) is not None

    def launch(self) -> Launch:
        request = self.request
        flags: Flags = {
            "--output-format -o": "stream-json",
            "--approval-mode --yolo -y": "yolo",
            "--skip-trust": True,
            "--model -m": request.model,
        }
        argv = ["gemini"]
        if request.cwd != request.root:
            argv.append(f"--include-directories={request.root}")
        return Launch([*argv, *self.flags(flags)])

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        match event:
            case {"type": "init", "session_id": str(session)}:
                self._session_id = re.sub(r"\W", "", session[:8])
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self.said.add(text)
            case {"type": "tool_use", "tool_name": str(name), "parameters": dict(given)}:
                yield from self.said.aside()
                yield tool_call(event.get("tool_id"), name, given, KINDS)
            case {"type": "tool_result", "tool_id": str(call)}:
                self._hold_result(call, event)
            case {"type": "result"}:
                yield from self._outcome(event)
                yield self._final_total(event["stats"])

    def _hold_result(self, call: str, event: Event) -> None:
        error = event.get("error") or {}
        output = event.get("output") or error.get("message")
        result = tool_result(call, output, event.get("status") != "success")
        self._waiting[call] = (time.monotonic(), result)
        if error.get("type") in ("tool_not_registered", "policy_violation"):
            self.refused = str(output)

    def _outcome(self, result: Event) -> Iterator[AgentEvent]:
        if result.get("status") == "success":
            self.done = True
            yield from self.said.final()
            return
        error = result.get("error") or {}
        if error.get("type") != "FatalCancellationError":
            self.error = str(error.get("message") or "Gemini failed")

    def _final_total(self, stats: Event) -> Spent:
        usage = _usage(stats, "input_tokens", "total_tokens")
        if not self._counted:
            self.model = next(iter(stats.get("models") or ()), self.model)
        self._total = max(usage, self._total, key=lambda total: total.tokens)
        return Spent(self._total)

    def find_session(self) -> Path | None:
        if not self._session_id:
            return None
        home = Path(self.env.get("GEMINI_CLI_HOME") or self.home)
        pattern = f".gemini/tmp/*/chats/session-*-{self._session_id}.jsonl"
        return next(home.glob(pattern), None)

    def translate_session(self, event: Event) -> Iterator[AgentEvent]:
        # A message is written again each time it grows.
        if event.get("tokens") and event["id"] != self._counted:
            self._counted = event["id"]
            self.model = str(event.get("model") or self.model)
            if not (self.done or self.error):
                self._total += _usage(event["tokens"], "input", "total")
            yield Spent(self._total)
            yield Context(count(event["tokens"], "input"), self.window)
        for call in event.get("toolCalls", ()):
            if call.get("status") == "success" and call.get("result"):
                self._results[call["id"]] = _recorded_result(call)

    def poll(self) -> Iterable[AgentEvent]:
        yield from super().poll()
        yield from self._release(before=time.monotonic() - 2)
        if found := THIRD_TRY.search(self.stderr.read().decode(errors="replace")):
            yield from self.failed(found[0], int(found[1] or 503))  # it would go on for minutes

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        yield from super().finish(exit_code, stderr)
        yield from self._release(before=time.monotonic())
        if self.error or exit_code == NOT_LOGGED_IN:
            yield from self.failed(self.error or stderr, STATUS_BY_EXIT_CODE.get(exit_code))

    def _release(self, before: float) -> Iterator[ToolResult]:
        """Give the results that are certain now, or have waited since `before`."""
        for call, (since, result) in list(self._waiting.items()):
            if call in self._results or result.failed or since <= before:
                del self._waiting[call]
                yield self._results.pop(call, result)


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
