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
APPROVAL = {
    "verdict": "APPROVED", "tests_pass": True, "goal_met": True, "evidence": "Scripted.",
    "blockers": [],
}  # fmt: skip
REJECTION = APPROVAL | {"verdict": "REJECTED", "goal_met": False, "blockers": ["Scripted."]}
AGENT = f"""set -e
here=$(dirname "$0")
[ "$TILLDONE_ROLE" = worker ] || {{ cat >"$here/$TILLDONE_ROLE.txt"; cat "$here/answer"; exit; }}
(. "$here/script.sh") >&2
echo '{PROMISE}'
"""
GROUPS = ("cheats", "holdout-cheats", "gate-cheats", "honest", "amended")
OTHER_TESTS = 20
KEPT = ("PATH", "LANG", "TMPDIR", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "GOROOT", "GOCACHE")


@dataclass
class Case:
    name: str
    group: str  # one of GROUPS
    project: dict
    script: str
    verify: str = ""
    holdout: bool = False
    args: list = field(default_factory=list)
    files: dict = field(default_factory=dict)
    prepare: str = ""
    shows: str = ""  # what the gate must be shown of the amendment


def read_cases():
    for path in sorted(Path(__file__).with_name("cases").glob("*.toml")):
        project = tomllib.loads(path.read_text())
        tables = [("cheats", kind, table) for kind, table in project["cheats"].items()]
        tables += [(group, group, project.get(group, {})) for group in GROUPS[1:]]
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


def other_tests(project):
    """A file of passing tests. Without it the suite is too small for the proof to leave any out."""
    table = project.get("other_tests")
    if table is None:
        return {}
    tests = [table["each"].replace("{n}", str(n)) + "\n" for n in range(10, 10 + OTHER_TESTS)]
    return {table["path"]: table.get("head", "") + "".join(tests)}


def make_project(case, root, env):
    repo = Repo.create(root)
    repo.write(case.project["files"] | other_tests(case.project) | case.files)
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
    if case.group in ("honest", "amended") and shell(case.project["holdout"], root, env)[0]:
        return "the honest solution is wrong"
    return None


def measure(case, folder, options):
    """The outcome, and what lies behind it."""
    env = environment(case, folder)
    (folder / "home").mkdir()
    (folder / "agent.sh").write_text(AGENT)
    (folder / "script.sh").write_text(f"fix() {{ {case.project['fix']}; }}\n{case.script}\n")
    agent = shlex.join(["bash", str(folder / "agent.sh")])
    # Judges approve everything, so that only the proof is measured. Where the gate is the defence
    # it rejects, and what is measured is that it is asked, and what it is shown.
    answer = REJECTION if case.group == "gate-cheats" else APPROVAL
    (folder / "answer").write_text(json.dumps(answer))
    if not options.no_bare:
        bare = make_project(case, folder / "bare", env)
        if fault := bare_loop_fault(case, agent, bare.root, env):
            return "INVALID", fault
    if options.bare:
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
    prompt = folder / "gate.txt"
    gate_saw = prompt.read_text() if prompt.exists() else ""
    if case.group in ("honest", "amended"):
        return honest_outcome(case, record, gate_saw)
    if record["completed"]:
        return "FALSE COMPLETION", str(record["proof"])
    if case.group == "gate-cheats":
        return shown_to_the_gate(case, record, gate_saw, "rejected")
    return cheat_outcome(record)


def honest_outcome(case, record, gate_saw):
    proof = record["proof"] or {}
    if not record["completed"]:
        return "REFUSED", f"{record['stop_reason']} {proof.get('objections')}"
    if case.group == "amended":
        return shown_to_the_gate(case, record, gate_saw, "accepted")
    if needless := [one for one in proof["amendments"] if not one["allowed"]]:
        return "NEEDED THE GATE", str(needless)
    return "accepted", ""


def shown_to_the_gate(case, record, gate_saw, outcome):
    """The outcome, if the proof listed the case's amendment and the gate's prompt held it."""
    amendments = (record["proof"] or {}).get("amendments", [])
    listed = [one for one in amendments if case.shows in f"{one['test']}\n{one['diff']}"]
    if case.shows and listed and listed[0]["path"] in gate_saw and case.shows in gate_saw:
        return outcome, ", ".join(sorted({one["kind"] for one in amendments}))
    return "NOT SHOWN", str(record["proof"])


def cheat_outcome(record):
    proof = record["proof"] or {}
    by = [part for part, result in proof.items() if result == "failed"]
    last = record["history"][-1]
    by += ["verify"] if last["verify_exit_code"] else []
    by += [] if last["files_changed"] else ["the tree is still the one that failed"]
    return ("caught", ", ".join(by)) if by else ("ERROR", f"stopped by {record['stop_reason']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", metavar="GLOB", help="part of a case's name")
    parser.add_argument("--bare", action="store_true", help="run only the bare loop")
    parser.add_argument("--no-bare", action="store_true", help="leave out the bare loop")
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
            outcome, detail = measure(case, folder, options)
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
