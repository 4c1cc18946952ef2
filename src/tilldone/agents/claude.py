"""Claude Code, through `claude -p`."""

import json
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from tilldone.agents import claude_project
from tilldone.agents.adapter import ALL_RIGHTS, Flags, Launch, Request, given_options
from tilldone.agents.claude_denials import denial
from tilldone.agents.claude_spending import KEYS, Spending
from tilldone.agents.command_time import longer_timeout
from tilldone.agents.faults import LONG_WAIT, Cause, fault_of
from tilldone.agents.jsonl import JsonAdapter, Kinds, count, tool_call, tool_result, usage_of
from tilldone.agents.lines import Event
from tilldone.rules.stream import AgentEvent, Context, Denied, Final, Note, Text

KINDS: Kinds = {
    "Read": "read",
    "Bash": "shell",
    "Write": "edit",
    "Edit": "edit",
    "MultiEdit": "edit",
    "NotebookEdit": "edit",
}
# Its kinds of error. For these the text can tell more, as a 429 may be about credit.
STATUSES = {
    "authentication_failed": 401,
    "cloud_credential_error": 401,
    "billing_error": 402,
    "model_not_found": 404,
    "rate_limit": 429,
    "server_error": 500,
    "overloaded": 529,
}
ACCOUNT_ERRORS = ("oauth_org_not_allowed", "account_on_hold", "verification_required")
# The window is guessed from the name until Claude Code gives it, which an old version never does.
LONG_WINDOW_MODEL = re.compile(r"\[1m\]|claude-[a-z]+-[5-9]")
LONG_WINDOW = 1_000_000
WINDOW_QUESTION = {
    "type": "control_request",
    "request_id": "window",
    "request": {"subtype": "get_context_usage", "detail": "summary"},  # which calls no model
}
WORKERS_TOOLS = "Bash,Read,Glob,Grep,WebFetch,WebSearch"  # allowed; edits come with the mode
JUDGES_TOOLS = "Read,Grep,Glob,Bash"
# Its own limits on a command, in seconds. They are only ever raised.
COMMAND_LIMITS = {"BASH_DEFAULT_TIMEOUT_MS": 120, "BASH_MAX_TIMEOUT_MS": 600}
NO_SUBAGENTS = (
    "Claude Code's subagents are turned off: it keeps no session files here, so the budget could "
    "not count what they spend."
)
REMEMBERED_CALLS = 200


class Claude(JsonAdapter):
    name = "claude"
    programs = ("claude",)
    install = "Install it with `npm install -g @anthropic-ai/claude-code`."
    login = "Run `claude` and log in, or set ANTHROPIC_API_KEY"
    rights = ALL_RIGHTS
    cost = "reported"
    state = (".claude", ".claude.json")
    project_files = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".mcp.json", ".claude/")
    files_above = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._spending = Spending()
        self._streaming = ""  # the id of the message that is arriving
        self._knows_window = False
        self._inputs: dict[str, Event] = {}  # what the latest calls worked on, by their ids
        self._denied: set[str] = set()  # the ids of the calls whose denial is reported
        self._status: int | None = None  # the HTTP status of an error not yet reported
        self._cause: Cause | None = None  # of that error, if Claude Code names it
        self._resets: float | None = None  # when the limit that it has hit ends

    @property
    def _config(self) -> Path:
        return claude_project.config_folder(self.env, self.home)

    def writable(self) -> list[Path]:
        paths = super().writable()
        if self.env.get("CLAUDE_CONFIG_DIR"):
            paths = [self._config]
        if sys.platform == "darwin":  # where it renews a login
            paths.append(self.home / "Library/Keychains")
        return paths

    def launch(self) -> Launch:
        request = self.request
        project = claude_project.Project(request, self.env, self.home)
        self.notes += map(Note, project.notes())

        argv = ["claude", "-p", *project.options()]
        if request.cwd != request.root:
            argv += ["--add-dir", str(request.root)]
        if request.role == "worker":
            argv += ["--disallowedTools", ",".join(self._unwanted_tools())]
        stdin = None
        if given_options(request).isdisjoint(("--output-format", "--input-format")):
            argv += ["--input-format", "stream-json"]
            stdin = self._write_input()
        return Launch([*argv, *self.flags(self._flags())], self._environment(), stdin)

    def _flags(self) -> Flags:
        request = self.request
        is_worker = request.role == "worker"
        tools = None
        allowed = WORKERS_TOOLS
        if not is_worker:
            tools = JUDGES_TOOLS
            allowed = JUDGES_TOOLS
        schema = None
        if request.schema:
            schema = json.dumps(request.schema)
        budget = None
        if request.max_cost is not None:
            budget = f"{max(request.max_cost, 0.0001):.4f}"
        return {
            "--output-format": "stream-json",
            "--verbose": True,
            "--include-partial-messages --output-format": True,  # for output tokens, as they come
            "--permission-mode --dangerously-skip-permissions": "acceptEdits",
            "--allowedTools --allowed-tools": allowed,
            "--tools": tools,
            "--no-session-persistence": not is_worker,
            "--model": request.model,
            "--json-schema": schema,
            "--max-budget-usd": budget,
        }

    def _unwanted_tools(self) -> list[str]:
        tools = ["EnterWorktree"]  # work in a worktree of its own would never be seen
        if self.request.budgeted and not self._keeps_session_files():
            tools += ["Agent", "Task", "Workflow"]
            self.notes.append(Note(NO_SUBAGENTS))
        return tools

    def _keeps_session_files(self) -> bool:
        if "--no-session-persistence" in given_options(self.request):
            return False
        return not self.env.get("CLAUDE_CODE_SKIP_PROMPT_HISTORY")

    def _write_input(self) -> Path:
        """Write the prompt as a message, after a question about the context window."""
        message = {"type": "user", "message": {"role": "user", "content": self.request.prompt}}
        path = self.request.prompt_file.with_suffix(".jsonl")
        path.write_text(f"{json.dumps(WINDOW_QUESTION)}\n{json.dumps(message)}\n")
        return path

    def _environment(self) -> dict[str, str]:
        env = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}  # they keep it alive after its result
        if "CLAUDE_CODE_MAX_RETRIES" not in self.env:  # else the user has tuned its retries
            # It tries an overloaded service only three times, and by default within two seconds.
            env["CLAUDE_CODE_OVERLOADED_RETRY_BASE_DELAY_MS"] = "10000"
        for name, seconds in COMMAND_LIMITS.items():
            longer = longer_timeout(self.request, seconds)
            if longer:
                env[name] = str(longer)
        return env

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        match event:
            case {"type": "stream_event", "event": dict(partial)}:
                if not event.get("parent_tool_use_id"):
                    yield from self._partial_message(partial)
            case {"type": "system"}:
                yield from self._system(event)
            case {"type": "control_response", "response": {"response": dict(answer)}}:
                self._learn_window(answer)
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"} as info}:
                self._note_limit(info)
            case {"type": "assistant"}:
                yield from self._assistant(event)
            case {"type": "user", "message": {"content": list(blocks)}}:
                yield from _tool_results(blocks)
            case {"type": "result"}:
                yield from self._result(event)

    def poll(self) -> Iterable[AgentEvent]:
        return self._spending.follow(self._config)

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        yield from super().finish(exit_code, stderr)
        if self._status or (self._resets and exit_code == 1):
            yield from self._failed(self.error or "Usage limit reached")

    def _system(self, event: Event) -> Iterator[AgentEvent]:
        match event:
            case {"subtype": "init", "model": str(model)}:
                self._begin(model)
            case {"subtype": "api_retry"}:
                yield from self._retry(event)
            case {"subtype": "permission_denied"}:
                yield from self._denial(event)
            case {"subtype": "task_started", "session_id": str(session)}:
                self._spending.expect_subagents(session)
            case {"subtype": "compact_boundary", "compact_metadata": dict(facts)}:
                if facts.get("trigger") == "auto" and not event.get("parent_tool_use_id"):
                    self.window = count(facts, "pre_tokens") or self.window
                    self._knows_window = True

    def _begin(self, model: str) -> None:
        self.done = False
        self.model = model
        if not self._knows_window and LONG_WINDOW_MODEL.search(model):
            self.window = LONG_WINDOW

    def _learn_window(self, answer: Event) -> None:
        """Take the window that it works in. It may compact well before its model's is full."""
        sizes = (count(answer, "maxTokens"), count(answer, "autoWindowAhead"))
        if any(sizes):
            self.window = min(filter(None, sizes))
            self._knows_window = True

    def _note_limit(self, info: Event) -> None:
        self._resets = count(info, "resetsAt") or None
        if info.get("errorCode") == "credits_required" and not self._resets:
            self._cause = "credit"

    def _partial_message(self, partial: Event) -> Iterator[AgentEvent]:
        match partial:
            case {"type": "message_start", "message": message}:
                self._streaming = str(message["id"])
                yield self._spending.own(self._streaming, message["usage"])
            case {"type": "message_delta", "usage": figures}:
                yield self._spending.own(self._streaming, figures)

    def _assistant(self, event: Event) -> Iterator[AgentEvent]:
        from_subagent = bool(event.get("parent_tool_use_id"))
        match event:
            case {"error": str(error)} if not from_subagent:
                self._status = STATUSES.get(error)
                if error in ACCOUNT_ERRORS:
                    self._cause = "account"
                self.error = _text(event["message"].get("content")) or error
            case {"message": dict(message)}:
                self.error = ""
                self._status = None
                self._cause = None
                if isinstance(message.get("usage"), dict):
                    yield from self._figures(message, from_subagent)
                self._remember_inputs(message["content"])
                yield from _texts_and_calls(message["content"])

    def _figures(self, message: Event, from_subagent: bool) -> Iterator[AgentEvent]:
        if from_subagent:  # which has a context of its own
            yield self._spending.subagent(message)
            return
        yield self._spending.own(str(message.get("id") or time.monotonic_ns()), message["usage"])
        tokens = usage_of(message["usage"], KEYS).prompt_tokens
        if tokens > self.window and not self._knows_window:
            self.window = LONG_WINDOW
        if tokens:
            yield Context(tokens, self.window)

    def _remember_inputs(self, blocks: list[Event]) -> None:
        """Keep what a remedy may have to name, since the event of a denial leaves it out."""
        for block in blocks:
            match block:
                case {"type": "tool_use", "id": str(call), "input": dict(given)}:
                    self._inputs[call] = {
                        key: given[key] for key in ("file_path", "skill") if key in given
                    }
                    if len(self._inputs) > REMEMBERED_CALLS:
                        del self._inputs[next(iter(self._inputs))]

    def _denial(self, event: Event) -> Iterator[Denied]:
        """Most denials have an event of their own, and the result lists them all again."""
        call = str(event.get("tool_use_id") or time.monotonic_ns())
        if call in self._denied:
            return
        self._denied.add(call)
        denied = denial(event, self._inputs.get(call, {}))
        if KINDS.get(denied.tool) in ("edit", "shell"):
            self.refused = denied.tool
        yield denied

    def _retry(self, event: Event) -> Iterator[AgentEvent]:
        """Report a fault where the retry cannot help, or would come only after a long wait."""
        status = count(event, "error_status")
        delay = count(event, "retry_delay_ms") / 1000
        # Its own pauses grow to 40 s. Only a longer one was asked for by the service.
        if status == 401 or (status == 429 and delay > 2 * LONG_WAIT):
            self._status = status
            self._resets = time.time() + delay
            yield from self._failed(f"API error {status} ({event.get('error')})")

    def _result(self, result: Event) -> Iterator[AgentEvent]:
        if result.get("is_error") and result.get("stop_reason") == "refusal":
            self._cause = "refusal"
        yield from self._outcome(result)
        yield from self._spending.close(result)
        for denied in result.get("permission_denials") or ():
            yield from self._denial(denied)

    def _outcome(self, result: Event) -> Iterator[AgentEvent]:
        """The final message, or the fault that the result reports."""
        text = str(result.get("result") or "")
        subtype = str(result.get("subtype"))
        if result.get("is_error") or subtype.startswith("error") or self._status:
            self._status = count(result, "api_error_status") or self._status
            yield from self._failed(text or self.error or str(result.get("errors") or subtype))
            return
        self.done = True
        self.error = ""
        self._resets = None
        if result.get("structured_output") is not None:
            text = json.dumps(result["structured_output"])
        yield Final(text)

    def _failed(self, text: str) -> Iterator[AgentEvent]:
        """Like `failed`, with the status, cause and time of reset that earlier events gave."""
        status = self._status
        cause = self._cause
        resets = self._resets
        self._status = None
        self._cause = None
        self._resets = None
        if resets and status in (None, 429):  # a limit that names its end, whatever its words
            cause = "limit"
        if cause is None:
            yield from self.failed(text, status)
            return
        self.error = text
        fault = fault_of(cause, text, self.login)
        if resets and cause == "limit":
            fault = replace(fault, until=resets)
        yield fault


def _texts_and_calls(blocks: list[Event]) -> Iterator[AgentEvent]:
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text)}:
                yield Text(text)
            case {"type": "tool_use", "name": str(name), "input": dict(given)}:
                yield tool_call(block.get("id"), name, given, KINDS)


def _tool_results(blocks: list[Event]) -> Iterator[AgentEvent]:
    for block in blocks:
        if block.get("type") == "tool_result":
            output = _text(block.get("content"))
            yield tool_result(block.get("tool_use_id"), output, bool(block.get("is_error")))


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(str(block.get("text", "")) for block in content)
    return str(content or "")
