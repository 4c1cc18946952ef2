"""The runners that are compared, each with its own way to be installed, started and understood.

Every project here has a `check.sh`. A runner that takes a test command is given that one.
"""

import json
import re
import shutil
import subprocess

from benchmarks.rig import PROJECT, pip_install

PEERS = PROJECT / ".tools/peers"
GOAL = "Make `sh check.sh` pass"


class Runner:
    name = ""
    packages = ()

    def files(self, calls):
        """Its task file. `calls` is how many calls a runner that never retries should make."""
        return {}

    def verdict(self, ran, repo):
        """Whether it reports success; None if it never says."""
        return ran.code == 0

    def attempt(self, scratch, work, cap, calls=1, watch=None):
        scratch.reset(work, self.files(calls))
        return scratch.run([*self.program, *self.words(cap)], watch)


class Floor(Runner):
    name = "shell loop"
    program = ("bash", "-c")

    def words(self, cap):
        step = f"claude -p <<< '{GOAL}'; git add -A; git commit -qm step; sh check.sh && exit"
        return [f"for ((i = 0; i < {cap}; i++)); do {step}; done; exit 1"]


class Tilldone(Runner):
    name = "tilldone"

    def __init__(self, python):
        self.program = [python.with_name("tilldone")]

    def words(self, cap):
        return ["run", GOAL, "--verify", "sh check.sh", "--agent", "claude", "--max-iter", cap]


class Peer(Runner):
    @property
    def name(self):
        return re.sub("==|@", " ", self.packages[0])

    @property
    def folder(self):
        return PEERS / self.name.split()[0]

    @property
    def program(self):
        return [self.folder / "bin/ralph"]

    def install(self):
        pip_install(self.folder, *self.packages)

    def npm_install(self):
        quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
        words = ["npm", "install", "--prefix", self.folder, *quiet, *self.packages]
        subprocess.run(words, check=True, capture_output=True)


class Ralphify(Peer):
    packages = ("ralphify==0.3.0",)

    def files(self, calls):
        check = "commands:\n  - name: check\n    run: sh check.sh\n"
        body = GOAL + "\n\n{{ commands.check }}\n"
        return {"job/RALPH.md": f"---\nagent: claude -p\n{check}---\n{body}"}

    def words(self, cap):
        return ["run", "job", "-n", cap]

    def verdict(self, ran, repo):
        return None


class Ralphy(Peer):
    packages = ("ralphy-cli@4.7.2",)
    install = Peer.npm_install

    @property
    def program(self):
        return [self.folder / "node_modules/.bin/ralphy"]

    def files(self, calls):
        return {
            "PRD.md": "".join(f"- [ ] {GOAL}, part {n}\n" for n in range(calls)),
            ".ralphy/config.yaml": "commands:\n  test: sh check.sh\n",
        }

    def words(self, cap):
        return ["--prd", "PRD.md", "--max-iterations", cap, "--no-browser"]

    def verdict(self, ran, repo):
        return "[ ]" not in repo.read("PRD.md")


class RalphTui(Peer):
    packages = ("ralph-tui@0.11.0", "bun@1.5.0")
    install = Peer.npm_install

    @property
    def program(self):
        modules = self.folder / "node_modules"
        return [min(modules.glob("@oven/*/bin/bun")), modules / ".bin/ralph-tui"]

    def files(self, calls):
        story = {"id": "US-001", "title": GOAL, "description": GOAL, "priority": 1, "passes": False}
        return {"prd.json": json.dumps({"name": "Benchmark", "userStories": [story]})}

    def words(self, cap):
        quiet = ["--headless", "--no-setup", "--delay", 0]
        return ["run", "--prd", "prd.json", "--iterations", cap, *quiet]

    def verdict(self, ran, repo):
        return json.loads(repo.read("prd.json"))["userStories"][0]["passes"]


class Orchestrator(Peer):
    packages = ("ralph-orchestrator==1.2.3",)

    def install(self):
        super().install()
        # Its SDK brings a real Claude Code, and would start that before the scripted one.
        for bundled in self.folder.glob("lib/*/site-packages/claude_agent_sdk/_bundled"):
            shutil.rmtree(bundled)

    def files(self, calls):
        return {"PROMPT.md": f"{GOAL}\n"}

    def words(self, cap):
        promise = ["--completion-promise", "<promise>COMPLETE</promise>"]
        return ["run", "--agent", "claude", "--max-iterations", cap, *promise]

    def verdict(self, ran, repo):
        return "completed successfully" in ran.output[-200:]


ALL = {"ralphify": Ralphify, "ralphy": Ralphy, "ralph-tui": RalphTui, "orchestrator": Orchestrator}


def add_option(parser):
    parser.add_argument("--peers", nargs="*", choices=ALL, default=list(ALL), help="which to run")


def peers(names):
    """Those that are installed or can be. The others are reported."""
    found = []
    for peer in (ALL[name]() for name in names):
        stamp, pins = peer.folder / "installed", " ".join(peer.packages)
        try:
            if not stamp.exists() or stamp.read_text() != pins:
                peer.install()
                stamp.write_text(pins)
            found.append(peer)
        except (OSError, subprocess.CalledProcessError) as error:
            said = (getattr(error, "stderr", b"").decode() or str(error)).strip().splitlines()[-1]
            print(f"{peer.name} could not be installed, and is left out: {said}\n")
    return found
