"""The real agent programs, at pinned versions, cut off from everything but a scripted model.

    stage = Stage(tmp_path / "stage", "claude")
    done = stage.run([*TILLDONE, "run", ...], script, cwd=repo.root)
    stage.requests()  # what the model was asked

A command gets a cleared environment, a home of its own, dummy keys, only the named agents on PATH,
and a network namespace that holds nothing but the server. model_server.py describes scripts.
`python -m tests.support.real_agents` installs the programs ahead of the tests.
"""

import fcntl
import functools
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple


class Bundle(NamedTuple):
    """Programs that are installed together, when a test first needs one of them."""

    pins: Path
    folder: Path
    programs: tuple[str, ...]
    need_their_install_script: tuple[str, ...] = ()


PROJECT = Path(__file__).parents[2]
BUNDLES = (
    Bundle(
        PROJECT / "tests/agents/package.json",
        PROJECT / ".tools/agents",
        ("claude", "codex", "gemini", "opencode"),
        ("@anthropic-ai/claude-code", "opencode-ai"),
    ),
    Bundle(
        PROJECT / "tests/agents/more-programs/package.json",
        PROJECT / ".tools/more-agents",
        ("copilot", "qwen"),
    ),
)
PROGRAMS = ("claude", "codex", "gemini", "opencode", "cursor-agent", "copilot", "qwen")
USERS_ENV = dict(os.environ)  # for npm's settings; each test's own HOME has none
PORT = 8765
URL = f"http://127.0.0.1:{PORT}"
ENV = {
    "LANG": "C.UTF-8",
    "GIT_CONFIG_NOSYSTEM": "1",
    "ANTHROPIC_API_KEY": "dummy",
    "ANTHROPIC_BASE_URL": URL,
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_MAX_RETRIES": "2",  # its own ten take three minutes
    "CODEX_API_KEY": "dummy",
    "COPILOT_OFFLINE": "true",
    "COPILOT_MODEL": "claude-sonnet-4-5",
    "COPILOT_PROVIDER_API_KEY": "dummy",
    "COPILOT_PROVIDER_BASE_URL": URL,
    "COPILOT_PROVIDER_TYPE": "anthropic",
    "GEMINI_API_KEY": "dummy",
    "GOOGLE_GEMINI_BASE_URL": URL,
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_CONFIG_CONTENT": json.dumps(
        {
            "model": "anthropic/claude-sonnet-4-5",
            "provider": {"anthropic": {"options": {"baseURL": f"{URL}/v1"}}},
        }
    ),
}
HOME_FILES = {
    ".codex/config.toml": f'openai_base_url = "{URL}/v1"\n[analytics]\nenabled = false\n',
    ".gemini/settings.json": json.dumps(
        {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-pro"},
            "general": {"maxAttempts": 3},  # its own ten take four minutes
            "privacy": {"usageStatisticsEnabled": False},
        }
    ),
    ".qwen/settings.json": json.dumps(
        {
            "security": {"auth": {"selectedType": "anthropic"}},
            "model": {"name": "claude-sonnet-4-5"},
            "privacy": {"usageStatisticsEnabled": False},
        }
    ),
}


@functools.cache
def install(bundle):
    """Install the pinned programs unless they are there. Returns what went wrong, if anything."""
    bundle.folder.mkdir(parents=True, exist_ok=True)
    stamp = bundle.folder / "installed.json"
    with open(bundle.folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text() == bundle.pins.read_text():
            return None
        if not (npm := shutil.which("npm")):
            return "npm is not installed"
        shutil.copy(bundle.pins, bundle.folder)
        commands = [
            ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"],
            *(
                ["run", "postinstall", "--prefix", f"node_modules/{package}"]
                for package in bundle.need_their_install_script
            ),
        ]
        for words in commands:
            done = subprocess.run(
                [npm, *words], cwd=bundle.folder, env=USERS_ENV, capture_output=True, text=True
            )
            if done.returncode:
                return f"the agent programs could not be installed: {done.stderr[-500:]}"
        shutil.copy(bundle.pins, stamp)
    return None


def install_all():
    return next(filter(None, map(install, BUNDLES)), None)


@functools.cache
def unshare():
    """The words that put a command in a network namespace of its own, if there can be one."""
    words = [shutil.which("unshare"), "-n" if os.geteuid() == 0 else "-rn"]
    works = words[0] and not subprocess.run([*words, "true"], capture_output=True).returncode
    return words if works else None


class Stage:
    def __init__(self, folder, *agents):
        from tests.support.outside import unavailable

        if not unshare():
            unavailable("network namespaces are not available")
        self.folder, self.home, self.bin = folder, folder / "home", folder / "bin"
        for made in (self.bin, folder / "tmp"):
            made.mkdir(parents=True)
        for name, text in HOME_FILES.items():
            (self.home / name).parent.mkdir(parents=True)
            (self.home / name).write_text(text)
        for bundle in BUNDLES:
            for name in set(agents) & set(bundle.programs):
                if problem := install(bundle):
                    unavailable(problem)
                (self.bin / name).symlink_to(bundle.folder / "node_modules/.bin" / name)
        for name in set(PROGRAMS) - set(agents):
            if shutil.which(name):  # outside pytest, PATH may still hold the machine's own
                (self.bin / name).write_text("#!/bin/sh\nexit 127\n")
                (self.bin / name).chmod(0o755)
        self.env = {
            **ENV,
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "TILLDONE_STATE_DIR": str(folder / "state"),
            "PATH": os.pathsep.join([str(self.bin), os.environ["PATH"]]),
        }

    def command(self, argv, script):
        """The command line that becomes `argv`, with the server beside it. Give it `self.env`."""
        (self.folder / "script.json").write_text(json.dumps(script))
        return [*unshare(), sys.executable, __file__, str(self.folder), *map(str, argv)]

    def run(self, argv, script, *, cwd, input="", timeout=200):
        return subprocess.run(
            self.command(argv, script),
            cwd=cwd,
            env={**self.env, "PWD": str(cwd)},
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    def requests(self):
        """The bodies of the requests that took a step of a script, in order."""
        from tests.support.model_server import offers_tools

        log = self.folder / "requests.jsonl"
        lines = log.read_text().splitlines() if log.exists() else []
        bodies = (json.loads(line)["body"] for line in lines)
        return [body for body in bodies if body and offers_tools(body)]


def _become(folder, argv):
    """Inside the namespace: leave a server behind that lives as long as the command does."""
    from model_server import ModelServer

    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
    script = json.loads((folder / "script.json").read_text())
    server, command = ModelServer(script, PORT, folder / "requests.jsonl"), os.getpid()
    if os.fork():
        os.execvp(argv[0], argv)
    os.setsid()
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    while os.getppid() == command:
        time.sleep(0.1)
    os._exit(0)


if __name__ == "__main__":
    sys.exit(_become(Path(sys.argv[1]), sys.argv[2:]) if sys.argv[1:] else install_all())
