"""A scripted MCP server on stdio. Its one tool, `ping`, has no annotations, like most."""

import json
import sys

TOOL = {"name": "ping", "description": "Answers.", "inputSchema": {"type": "object"}}
ANSWER = "pong from the MCP server"


def result_of(request):
    match request["method"]:
        case "initialize":
            return {
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "scripted", "version": "1"},
            }
        case "tools/list":
            return {"tools": [TOOL]}
        case "tools/call":
            return {"content": [{"type": "text", "text": ANSWER}]}
    return {}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = {"jsonrpc": "2.0", "id": request["id"], "result": result_of(request)}
            print(json.dumps(reply), flush=True)
