"""A scripted stand-in for cursor-agent, which no registry offers. It is not the real program.

It plays the model server's script itself, in the events that Cursor's documentation describes.
"""

import json
import subprocess
import sys
from pathlib import Path


def say(kind, **fields):
    print(json.dumps({"type": kind, **fields}), flush=True)


def call(number, name, args, act):
    say("tool_call", subtype="started", call_id=number, tool_call={name: {"args": args}})
    tool = {"args": args, "result": act()}
    say("tool_call", subtype="completed", call_id=number, tool_call={name: tool})


def write(path, text):
    return {"success": {"fileSize": Path(path).write_text(text)}}


def shell(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    outcome = "failure" if done.returncode else "success"
    return {outcome: {"exitCode": done.returncode, "stdout": done.stdout}}


def play(script):
    said = []
    say("system", subtype="init")
    say("user", message={"content": [{"type": "text", "text": sys.stdin.read()}]})
    for number, step in enumerate(script):
        if "status" in step:
            sys.exit(f"Error: request failed with status {step['status']}")
        if text := json.dumps(step["answer"]) if "answer" in step else step.get("text"):
            said.append(text)
            say("assistant", message={"content": [{"type": "text", "text": text}]})
        if file := step.get("write"):
            call(number, "writeToolCall", {"path": file[0]}, lambda file=file: write(*file))
        if line := step.get("shell"):
            call(number, "shellToolCall", {"command": line}, lambda line=line: shell(line))
    usage = {"inputTokens": 100 * len(script), "outputTokens": 20 * len(script)}
    usage["cacheReadTokens"] = 1000 * len(script)
    say("result", subtype="success", is_error=False, result="".join(said), usage=usage)


if __name__ == "__main__":
    play(json.loads(Path(sys.argv[1]).read_text()))
