"""A scripted Agent Client Protocol agent, for what no installable agent does on demand.

Its one argument is a JSON object:

    version   of the protocol, in its answer to `initialize`
    methods   the ids of its ways to log in; if there are any, it demands a login
    chunks    [message id, text] for each piece that it says
    stop      the reason that it gives for its stop
    usage     the tokens that it reports with that
"""

import json
import sys


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def serve(version=1, methods=(), chunks=(), stop="end_turn", usage=None):
    login = None
    for request in map(json.loads, sys.stdin):
        result = {}
        match request["method"]:
            case "initialize":
                offered = [{"id": method, "name": method.title()} for method in methods]
                result = {"protocolVersion": version, "authMethods": offered}
            case "authenticate":
                login = request["params"]["methodId"]
            case "session/new" if methods and not login:
                send(id=request["id"], error={"code": -32000, "message": "Authentication required"})
                continue
            case "session/new":
                result = {"sessionId": "s"}
            case "session/prompt":
                for message, text in chunks or [("m", f"Logged in with {login}.")]:
                    content = {"type": "text", "text": text}
                    update = {"sessionUpdate": "agent_message_chunk", "messageId": message}
                    update["content"] = content
                    send(method="session/update", params={"sessionId": "s", "update": update})
                result = {"stopReason": stop, "usage": usage}
        send(id=request["id"], result=result)


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))
