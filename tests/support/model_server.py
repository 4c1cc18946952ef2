"""A scripted stand-in for a model's API, for driving real agent programs offline.

It speaks Anthropic Messages, OpenAI Responses and Gemini generateContent on loopback.

A script is a list of steps. Each request that offers tools takes the next step, and the last one
repeats; other requests (titles, summaries) get a fixed text. A script may also be a dict of such
lists: a request takes the first list whose key occurs in it, so the key "" comes last.

    text    what the model says
    shell   a command to run, with whichever tool the agent offers for that
    write   [path, text] of a file to create, likewise; the path is as the agent's tool wants it
    answer  an object to give as structured output, or else as text
    calls   [{"name": ..., "input": {...}}]; a string input is a Responses custom tool call
    usage   overrides for USAGE; "input" excludes cached tokens
    status, body, headers   answer with this HTTP error instead
    events  send exactly these server-sent events instead
    drop    cut the connection half way through the stream
    delay   seconds to wait first
"""

import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"input": 100, "cache_read": 1000, "cache_write": 10, "output": 20}
SIDE_STEP = {"text": "side answer"}
_ids = itertools.count(1)


def new_id(prefix):
    return f"{prefix}_{next(_ids):06d}"


def anthropic(step, usage, model):
    """Return (stream events, whole message)."""
    blocks = [{"type": "text", "text": step["text"]}] if "text" in step else []
    blocks += [{"type": "tool_use", "id": new_id("toolu"), **c} for c in step.get("calls", [])]
    stop = "tool_use" if step.get("calls") else "end_turn"
    counts = {
        "input_tokens": usage["input"],
        "output_tokens": usage["output"],
        "cache_read_input_tokens": usage["cache_read"],
        "cache_creation_input_tokens": usage["cache_write"],
    }
    whole = {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks,
        "stop_reason": stop,
        "stop_sequence": None,
        "usage": counts,
    }
    opening = {**whole, "content": [], "stop_reason": None, "usage": {**counts, "output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for i, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events += [
            {"type": "content_block_start", "index": i, "content_block": {**block, **empty}},
            {"type": "content_block_delta", "index": i, "delta": delta},
            {"type": "content_block_stop", "index": i},
        ]
    events += [
        {
            "type": "message_delta",
            "delta": {"stop_reason": stop, "stop_sequence": None},
            "usage": {"output_tokens": usage["output"]},
        },
        {"type": "message_stop"},
    ]
    return events, whole


def responses(step, usage, model):
    items = []
    if "text" in step:
        items.append(
            {
                "type": "message",
                "id": new_id("msg"),
                "role": "assistant",
                "content": [{"type": "output_text", "text": step["text"], "annotations": []}],
            }
        )
    for call in step.get("calls", []):
        item = {"id": new_id("fc"), "call_id": new_id("call"), "status": "completed", **call}
        if isinstance(call["input"], str):
            item["type"] = "custom_tool_call"
        else:
            item.update(type="function_call", arguments=json.dumps(item.pop("input")))
        items.append(item)
    prompt = usage["input"] + usage["cache_read"]
    whole = {
        "id": new_id("resp"),
        "model": model,
        "created_at": 0,
        "status": "completed",
        "output": items,
        "usage": {
            "input_tokens": prompt,
            "output_tokens": usage["output"],
            "total_tokens": prompt + usage["output"],
            "input_tokens_details": {"cached_tokens": usage["cache_read"]},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }
    events = [
        {"type": "response.created", "response": {**whole, "status": "in_progress", "output": []}}
    ]
    for i, item in enumerate(items):
        is_text = item["type"] == "message"
        events.append(
            {
                "type": "response.output_item.added",
                "output_index": i,
                "item": {**item, "content": []} if is_text else item,
            }
        )
        if is_text:
            events.append(
                {
                    "type": "response.output_text.delta",
                    "item_id": item["id"],
                    "output_index": i,
                    "content_index": 0,
                    "delta": step["text"],
                }
            )
        events.append({"type": "response.output_item.done", "output_index": i, "item": item})
    return [*events, {"type": "response.completed", "response": whole}], whole


def gemini(step, usage, model):
    parts = [{"text": step["text"]}] if "text" in step else []
    parts += [
        {"functionCall": {"name": c["name"], "args": c["input"]}} for c in step.get("calls", [])
    ]
    prompt = usage["input"] + usage["cache_read"]
    whole = {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": prompt,
            "candidatesTokenCount": usage["output"],
            "cachedContentTokenCount": usage["cache_read"],
            "totalTokenCount": prompt + usage["output"],
        },
    }
    return [whole], whole


ROUTES = {
    "/messages": anthropic,
    "/responses": responses,
    ":streamGenerateContent": gemini,
    ":generateContent": gemini,
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def reply(self, status, payload, kind="application/json", headers=None, drop=False):
        self.send_response(status)
        for name, value in {
            "Content-Type": kind,
            "Content-Length": len(payload),
            **(headers or {}),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload[: len(payload) // 2] if drop else payload)
        self.close_connection |= bool(drop)

    def do_GET(self):
        self.server.record(self, None)
        self.reply(426 if self.headers.get("Upgrade") else 404, b"")  # 426: no WebSockets here

    do_HEAD = do_GET

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.record(self, request)
        path = self.path.split("?")[0]
        dialect = next((f for end, f in ROUTES.items() if path.endswith(end)), None)
        if dialect is None:
            return self.reply(404, b"")
        step = self.server.next_step(request) if offers_tools(request) else SIDE_STEP
        time.sleep(step.get("delay", 0))
        headers = step.get("headers")
        if "status" in step:
            return self.reply(
                step["status"],
                json.dumps(step.get("body", error_body(step["status"]))).encode(),
                headers=headers,
            )
        events, whole = dialect(step, {**USAGE, **step.get("usage", {})}, request.get("model"))
        if request.get("stream") or path.endswith(":streamGenerateContent"):
            payload = "".join(map(sse, step.get("events", events))).encode()
            return self.reply(200, payload, "text/event-stream", headers, step.get("drop"))
        return self.reply(200, json.dumps(whole).encode(), headers=headers, drop=step.get("drop"))


def offers_tools(request):
    """Recent Codex models list their tools as an input item, not under "tools"."""
    inline = any(
        isinstance(i, dict) and i.get("type") == "additional_tools"
        for i in request.get("input", [])
    )
    return inline or bool(request.get("tools"))


def in_own_tools(step, request):
    """Spell `shell`, `write` and `answer` in the tools of the agent that is asking."""
    tools = [
        t for tool in request.get("tools", []) for t in tool.get("functionDeclarations", [tool])
    ]
    offered = {tool.get("name") for tool in tools}
    ways = {}
    if command := step.get("shell"):
        ways = {
            "Bash": {"command": command},
            "bash": {"command": command, "description": "Run it"},
            "run_shell_command": {"command": command},
            "exec_command": {"cmd": command},
            "exec": f"text(await tools.exec_command({json.dumps({'cmd': command})}))",
        }
    elif "write" in step:
        path, text = step["write"]
        lines = "".join(f"+{line}\n" for line in text.splitlines())
        patch = f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"
        ways = {
            "Write": {"file_path": path, "content": text},
            "write": {"filePath": path, "content": text},
            "write_file": {"file_path": path, "content": text},
            "create": {"path": path, "file_text": text},
            "apply_patch": patch,
            "exec_command": {"cmd": f"apply_patch <<'EOF'\n{patch}EOF"},
            "exec": f"text(await tools.apply_patch({json.dumps(patch)}))",
        }
    elif "answer" in step:
        if "StructuredOutput" not in offered:
            return {**step, "text": json.dumps(step["answer"])}
        ways = {"StructuredOutput": step["answer"]}
    if not ways:
        return step
    unlisted = "exec" if "input" in request else next(iter(ways))
    name = next((name for name in ways if name in offered), unlisted)
    return {**step, "calls": [{"name": name, "input": ways[name]}]}


def error_body(status):
    kind, message = {
        401: ("authentication_error", "invalid x-api-key"),
        429: ("rate_limit_error", "Rate limit reached"),
        529: ("overloaded_error", "Overloaded"),
    }.get(status, ("api_error", "Internal server error"))
    return {"type": "error", "error": {"type": kind, "code": status, "message": message}}


def sse(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class ModelServer(ThreadingHTTPServer):
    def __init__(self, script, port=0, log=None):
        super().__init__(("127.0.0.1", port), Handler)
        scripts = script if isinstance(script, dict) else {"": script}
        self.scripts = {key: list(steps) for key, steps in scripts.items()}
        self.log, self.lock = log, threading.Lock()

    def handle_error(self, request, client_address):
        """An agent that is ended drops its connection."""

    def next_step(self, request):
        text = json.dumps(request)
        steps = next(steps for key, steps in self.scripts.items() if key in text)
        with self.lock:
            return in_own_tools(steps.pop(0) if len(steps) > 1 else steps[0], request)

    def record(self, handler, body):
        if self.log:
            entry = {
                "time": time.time(),
                "method": handler.command,
                "path": handler.path,
                "body": body,
            }
            with self.lock, open(self.log, "a") as file:
                print(json.dumps(entry), file=file)
