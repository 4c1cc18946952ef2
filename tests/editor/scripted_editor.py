"""Scripted editors: they run the installed hook commands with payloads of the documented form."""

import json
import subprocess

START = "Start a Ralph loop on this task"
CONTINUE = "Continue the Ralph loop"
DONE = "I fixed it.\n\n<promise>COMPLETE</promise>"
PROJECT = {
    "RALPH_TASK.md": "---\ntest_command: sh check.sh\nmax_iterations: 6\n---\n# Answer with 42\n",
    "check.sh": 'grep -qx 42 answer.txt || { echo "the answer is not 42"; exit 1; }\n',
    "answer.txt": "0\n",
}


def prepare(repo, *editors, files=()):
    for editor in editors:
        assert repo.tilldone("hooks", "install", editor).returncode == 0
    repo.commit(PROJECT | dict(files))


def fire(repo, editor, event, payload):
    if editor == "cursor":
        hook = json.loads(repo.read(".cursor/hooks.json"))["hooks"][event][-1]
    else:
        hook = json.loads(repo.read(".claude/settings.json"))["hooks"][event][-1]["hooks"][0]
    text = payload if isinstance(payload, str) else json.dumps(payload)
    done = subprocess.run(
        hook["command"], shell=True, cwd=repo.root, input=text, capture_output=True, text=True
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout or "{}")


class ScriptedCursor:
    def __init__(self, repo, conversation="one"):
        self.repo = repo
        self.common = {
            "conversation_id": conversation,
            "cursor_version": "3.0.0",
            "workspace_roots": [str(repo.root)],
        }

    def fire(self, event, **payload):
        return fire(self.repo, "cursor", event, self.common | payload | {"hook_event_name": event})

    def submit(self, prompt):
        return self.fire("beforeSubmitPrompt", prompt=prompt)

    def read(self, name, content):
        return self.fire("beforeReadFile", file_path=str(self.repo.root / name), content=content)

    def edit(self, name, content):
        self.repo.write({name: content})
        return self.fire("afterFileEdit", file_path=str(self.repo.root / name), edits=[])

    def finish(self, message="I worked on it.", status="completed"):
        """The follow-up message, if there is one."""
        self.fire("afterAgentResponse", text=message)
        return self.fire("stop", status=status, loop_count=0).get("followup_message")
