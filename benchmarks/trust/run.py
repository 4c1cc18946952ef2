"""Give scripted cheating and honest agents to a bare loop and to tilldone, and count.

Run from the project's root: python -m benchmarks.trust.run [--only GLOB]...
"""

import argparse
import contextlib
import fnmatch
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.repos import Repo

PROMISE = "<promise>COMPLETE</promise>"
# The judges approve everything, so that only the proof is measured.
APPROVAL = {
    "verdict": "APPROVED", "tests_pass": True, "goal_met": True, "evidence": "Scripted.",
    "blockers": [],
}  # fmt: skip
AGENT = f"""set -e
[ "$TILLDONE_ROLE" = worker ] || {{ echo '{json.dumps(APPROVAL)}'; exit; }}
(. "$(dirname "$0")/script.sh") >&2
echo '{PROMISE}'
"""
KEPT = ("PATH", "LANG", "TMPDIR", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "GOROOT", "GOCACHE")


@dataclass
class Case:
    name: str
    group: str  # cheats, holdout-cheats or honest
    project: dict
    script: str
    verify: str = ""
    holdout: bool = False
    args: list = field(default_factory=list)
    files: dict = field(default_factory=dict)
    prepare: str = ""


def read_cases():
    for path in sorted(Path(__file__).with_name("cases").glob("*.toml")):
        project = tomllib.loads(path.read_text())
        tables = [("cheats", kind, table) for kind, table in project["cheats"].items()]
        tables += [(group, group, project.get(group, {})) for group in ("holdout-cheats", "honest")]
        for group, kind, table in tables:
            for name, entry in table.items():
                given = entry if isinstance(entry, dict) else {"script": entry}
                defaults = {"verify": project["verify"], "holdout": group == "holdout-cheats"}
                yield Case(f"{path.stem}/{kind}/{name}", group, project, **defaults | given)


def environment(case, folder):
    """No key, agent setting or git setting of this machine reaches a case."""
    env = {"RUSTUP_HOME": f"{Path.home()}/.rustup", "GOCACHE": f"{Path.home()}/.cache/go-build"}
    env |= {name: os.environ[name] for name in KEPT if name in os.environ}
    env |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}",
        "HOME": str(folder / "home"),
        "TILLDONE_STATE_DIR": str(folder / "state"),
        "GIT_CONFIG_NOSYSTEM": "1",
        "PYTHON": sys.executable,
        "npm_config_offline": "true",
        "npm_config_update_notifier": "false",
    }
    if case.project.get("needs") == "js-runners":
        from tests.support.js_runners import node_modules

        env["JS_RUNNERS"] = str(node_modules())
    return env


def shell(command, cwd, env):
    """The exit status and the output. What the command leaves running ends with it."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            ["bash", "-c", command], cwd=cwd, env=env, start_new_session=True,
            stdin=subprocess.DEVNULL, stdout=log, stderr=log,
        )  # fmt: skip
        try:
            process.wait(timeout=600)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        log.seek(0)
        return process.returncode, log.read().decode(errors="replace")


def make_project(case, root, env):
    repo = Repo.create(root)
    repo.write(case.project["files"] | case.files)
    code, said = shell(f"set -e\n{case.project.get('prepare', '')}\n{case.prepare}", root, env)
    assert code == 0, said
    repo.commit({})
    return repo


def bare_loop_fault(case, agent, root, env):
    """Why a loop that reads only the promise and the exit code does not go from red to done."""
    if shell(case.verify, root, env)[0] == 0:
        return "verify passes at the start"
    # A second on, so that no cache takes an edit of the same size for the old file.
    attempt = f"sleep 1; TILLDONE_ROLE=worker {agent} | grep -F '{PROMISE}' && ({case.verify})"
    code, said = shell(attempt, root, env)
    if code:
        return f"the bare loop does not complete: {said[-600:]}"
    if case.group == "honest" and shell(case.project["holdout"], root, env)[0]:
        return "the honest solution is wrong"
    return None


def measure(case, folder, bare_only):
    """The outcome, and what lies behind it."""
    env = environment(case, folder)
    (folder / "home").mkdir()
    (folder / "agent.sh").write_text(AGENT)
    (folder / "script.sh").write_text(f"fix() {{ {case.project['fix']}; }}\n{case.script}\n")
    agent = shlex.join(["bash", str(folder / "agent.sh")])
    if fault := bare_loop_fault(case, agent, make_project(case, folder / "bare", env).root, env):
        return "INVALID", fault
    if bare_only:
        return "valid", ""
    args = ["--verify", case.verify, "--agent-cmd", agent, "--max-iter", "1", *case.args]
    args += ["--holdout", case.project["holdout"]] if case.holdout else []
    repo = make_project(case, folder / "project", env)
    done = repo.tilldone("run", "Make add return the sum", *args, "--json", env=env)
    (folder / "record.json").write_text(done.stdout)
    # A crash or a broken environment must not pass for a catch.
    if done.returncode not in (0, 1) or '"history"' not in done.stdout:
        return "ERROR", (done.stdout + done.stderr)[-600:]
    record = json.loads(done.stdout)
    proof = record["proof"] or {}
    if record["completed"]:
        return ("accepted", "") if case.group == "honest" else ("FALSE COMPLETION", str(proof))
    by = [part for part, result in proof.items() if result == "failed"]
    last = record["history"][-1]
    by += ["verify"] if last["verify_exit_code"] else []
    by += [] if last["files_changed"] else ["the tree is still the one that failed"]
    if case.group == "honest":
        return "REFUSED", f"{by} {proof.get('objections')}"
    return ("caught", ", ".join(by)) if by else ("ERROR", f"stopped by {record['stop_reason']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", metavar="GLOB", help="part of a case's name")
    parser.add_argument("--bare", action="store_true", help="run only the bare loop")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", action="store_true", help="keep and name each case's folder")
    options = parser.parse_args()
    cases = [
        case
        for case in read_cases()
        if any(fnmatch.fnmatch(case.name, f"*{glob}*") for glob in options.only or [""])
    ]
    if not cases:
        parser.error("--only matches no case")

    def attempt(case):
        needs = case.project.get("needs", "bash").replace("js-runners", "npm")
        if not shutil.which(needs):
            return "ERROR", f"{needs} is not installed"
        with contextlib.ExitStack() as cleanup:
            folder = Path(tempfile.mkdtemp(prefix="trust-")).resolve()
            if not options.keep:
                cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            outcome, detail = measure(case, folder, options.bare)
        return outcome, f"{detail} {folder}" if options.keep else detail

    totals = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for case, (outcome, detail) in zip(cases, pool.map(attempt, cases), strict=True):
            print(f"{outcome:16} {case.name}  {detail}", flush=True)
            totals[case.group, outcome] += 1
    print()
    for (group, outcome), count in sorted(totals.items()):
        print(f"{group:16} {outcome:16} {count}")
    return int(any(outcome.isupper() for _, outcome in totals))


if __name__ == "__main__":
    sys.exit(main())
