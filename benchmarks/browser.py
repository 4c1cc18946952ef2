"""How soon `tilldone ui` shows a run of 500 iterations with a 50 MB log, among 1,000 runs.

    python benchmarks/browser.py

One real run of a scripted agent is stretched: its iteration is repeated in the journal, with 100
progress events each, and its journal is copied. Needs Playwright, and Chromium on PATH.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

TILLDONE = [sys.executable, "-m", "tilldone"]
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def copy_run(folder, last):
    journal = (folder / "journal.jsonl").read_text()
    for name in (f"RALPH-{number:03}" for number in range(2, last + 1)):
        folder.with_name(name).mkdir()
        (folder.with_name(name) / "journal.jsonl").write_text(journal.replace(folder.name, name))


def stretch(folder, iterations, *, progress=0, log_bytes=0):
    """The run must have one iteration. Each gets a transcript of `log_bytes`."""
    events = [json.loads(line) for line in (folder / "journal.jsonl").read_text().splitlines()]
    first = next(index for index, event in enumerate(events) if event.get("step") == "work")
    start, *rest = events[first:-1]
    stretched = events[:first]
    for number in range(1, iterations + 1):
        busy = {"type": "progress", "at": start["at"], "activity": f"edit file{number}.py"}
        own = [{**event, "iteration": number} if "iteration" in event else event for event in rest]
        own = [{**e, "summary": f"Try {number}."} if "summary" in e else e for e in own]
        stretched += [start, *[busy] * progress, *own]
        fill(folder / f"logs/{number:04}/worker/transcript.log", log_bytes)
    lines = (json.dumps(event) + "\n" for event in [*stretched, events[-1]])
    (folder / "journal.jsonl").write_text("".join(lines))


def fill(log, size):
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("".join(f"line {n:<94}\n" for n in range(size // 100)) + "the end\n")


def measure(browser, project):
    """Each round has a new server, so nothing is cached but by the operating system."""
    command = [*TILLDONE, "ui", "--no-open"]
    with subprocess.Popen(
        command, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            url, page, times = server.stdout.readline().strip(), browser.new_page(), {}
            began = time.perf_counter()
            page.goto(url.replace("/?", "/runs/RALPH-001?"))
            page.wait_for_selector(".diff")
            times["the run's page, with its diff"] = time.perf_counter() - began
            page.click('[id="RALPH-001/500"] > summary')
            panel = page.wait_for_selector("text=Worker’s transcript")
            began = time.perf_counter()
            panel.click()
            page.wait_for_selector("pre:has-text('the end')")
            times["the 50 MB transcript"] = time.perf_counter() - began
            began = time.perf_counter()
            page.goto(url)
            page.wait_for_selector("#RALPH-1000")
            times["the list of 1,000 runs"] = time.perf_counter() - began
            page.close()
            return times
        finally:
            server.terminate()


def main():
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        project, state = Path(scratch, "project"), Path(scratch, "state")
        os.environ["TILLDONE_STATE_DIR"] = str(state)
        subprocess.run(["git", "init", "-q", project], check=True)
        agent = ["--agent-cmd", "seq 50 > numbers; echo Tried.", "--max-iter", "1"]
        run = [*TILLDONE, "run", "Make it", "--verify", "test -f made", *agent]
        subprocess.run(run, cwd=project, capture_output=True)
        (folder,) = state.glob("runs/*/RALPH-001")
        copy_run(folder, 1000)
        stretch(folder, 500, progress=100, log_bytes=10_000)
        fill(folder / "logs/0500/worker/transcript.log", 50_000_000)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        rounds = [measure(browser, project) for _ in range(5)]
        for name in rounds[0]:
            times = [each[name] for each in rounds]
            print(f"{name}: {statistics.median(times):.2f} s ({min(times):.2f}-{max(times):.2f})")
        began = time.perf_counter()
        report = [*TILLDONE, "report", "1", "--output", "report.html"]
        subprocess.run(report, cwd=project, check=True, capture_output=True)
        size = (project / "report.html").stat().st_size
        print(f"the report: {time.perf_counter() - began:.1f} s, {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
