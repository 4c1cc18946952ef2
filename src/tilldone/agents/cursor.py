"""Cursor's agent, through `cursor-agent -p`. Written from its documentation."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tilldone.agents.adapter import ALL_RIGHTS, Flags, Launch, users_checkout
from tilldone.agents.jsonl import JsonAdapter, Kinds, tool_call, tool_result, usage_of
from tilldone.agents.lines import Event
from tilldone.agents.settings_files import read_json, table_at
from tilldone.rules.stream import AgentEvent, Denied, Note, Spent

KINDS: Kinds = {"read": "read", "write": "edit", "edit": "edit", "delete": "edit", "shell": "shell"}
KEYS = ("inputTokens", "cacheWriteTokens", "outputTokens", "cacheReadTokens")
OUTPUT_KEYS = ("content", "stdout", "stderr", "error")
REMEDY = 'Allow it under "permissions" in .cursor/cli.json or ~/.cursor/cli-config.json.'
NO_MCP = (
    "Cursor runs without MCP servers, since it can only approve all at once, and {} is not enabled "
    "in your checkout. Run `cursor-agent mcp enable` there, or give --agent-arg=--approve-mcps."
)
LOOSE_BUDGET = (
    "Cursor gives its tokens only when it ends, and may leave out its subagents, "
    "so a worker can pass the budget."
)


class Cursor(JsonAdapter):
    name = "cursor"
    programs = ("cursor-agent",)  # it is also installed as `agent`, but so may anything be
    install = "Install it from https://cursor.com/cli."
    login = "Run `cursor-agent login`, or set CURSOR_API_KEY"
    rights = ALL_RIGHTS
    project_files = (
        "AGENTS.md",
        "CLAUDE.md",
        ".cursor/",
        ".cursorrules",
        ".cursorignore",
        ".agents/",
    )

    def writable(self) -> list[Path]:
        config = Path(self.env.get("XDG_CONFIG_HOME") or self.home / ".config") / "cursor"
        moved = filter(None, map(self.env.get, ("CURSOR_CONFIG_DIR", "CURSOR_DATA_DIR")))
        return [self.home / ".cursor", config, *map(Path, moved)]

    def launch(self) -> Launch:
        unapproved = self._unapproved_servers()
        if unapproved and "--approve-mcps" not in self.request.args:
            self.notes.append(Note(NO_MCP.format(unapproved[0])))
        if self.request.budgeted:
            self.notes.append(Note(LOOSE_BUDGET))
        flags: Flags = {
            "--output-format": "stream-json",
            "--force -f --yolo --mode": True,
            "--trust": True,
            "--approve-mcps": not unapproved,
            "--workspace": str(self.request.root),
            "--model": self.model,
        }
        return Launch(["cursor-agent", "-p", *self.flags(flags)])

    def _unapproved_servers(self) -> list[str]:
        """The project's MCP servers that the user has not approved, and any that they disabled."""
        checkout = users_checkout(self.request)
        slug = re.sub(r"[^a-zA-Z0-9]+", "-", str(checkout)).strip("-")
        records = Path(self.env.get("CURSOR_DATA_DIR") or self.home / ".cursor") / "projects" / slug
        # An approval is the server's name, a hyphen and a hash.
        approved = {entry.rpartition("-")[0] for entry in _names(records / "mcp-approvals.json")}
        servers = table_at(read_json(self.request.root / ".cursor/mcp.json"), "mcpServers")
        return sorted({*(servers.keys() - approved), *_names(records / "mcp-disabled.json")})

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        match event:
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                self.said.add("".join(block.get("text", "") for block in blocks) + "\n")
            case {"type": "tool_call", "tool_call": dict(tools)}:
                yield from self._tool(event, tools)
            case {"type": "result"}:
                if event.get("is_error"):
                    yield from self.failed(str(event.get("result") or "Cursor failed"))
                else:
                    self.done = True
                    # `result` joins all that it said, so it serves only when nothing was streamed.
                    yield from self.said.final(otherwise=str(event.get("result") or ""))
                yield Spent(usage_of(event["usage"], KEYS))

    def _tool(self, event: Event, tools: Event) -> Iterator[AgentEvent]:
        """The tool is named by a key, such as `readToolCall`."""
        key = next((key for key in tools if key.endswith("ToolCall") or key == "function"), "")
        name = key.removesuffix("ToolCall")
        tool = tools[key]
        call = event.get("call_id")
        if event.get("subtype") == "started":
            yield from self.said.aside()
            yield tool_call(call, name, tool.get("args") or {}, KINDS)
        else:
            yield from self._tool_result(call, name, tool["result"] or {"success": {}})

    def _tool_result(self, call: object, name: str, result: Event) -> Iterator[AgentEvent]:
        """The result's one key names the outcome, such as `success` or `rejected`."""
        outcome, detail = next(iter(result.items()))
        output = "".join(str(detail.get(part) or "") for part in OUTPUT_KEYS)
        failed = outcome != "success" or bool(detail.get("exitCode"))
        yield tool_result(call, output, failed)
        if outcome in ("rejected", "permissionDenied"):
            yield Denied(name, REMEDY)
            if KINDS.get(name) != "read":
                self.refused = name

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        yield from super().finish(exit_code, stderr)
        if exit_code == 1 and not self.done:  # a failure ends its stream with no event
            yield from self.failed(stderr)


def _names(path: Path) -> list[str]:
    """The entries of a file that holds a JSON list."""
    entries = read_json(path)
    if isinstance(entries, list):
        return [str(entry) for entry in entries]
    return []
