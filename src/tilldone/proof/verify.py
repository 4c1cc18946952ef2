"""Run the user's verify command, unchanged, and find out which tests it ran."""

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tilldone.proof import junit
from tilldone.proof.report import Event, gather, read_events
from tilldone.proof.runners import RUNNERS
from tilldone.rules.evidence import VerifyResult
from tilldone.rules.failures import GAP, excerpt, fingerprint
from tilldone.system.secrets import masked
from tilldone.system.workdir import Workdir, shell

END_BYTES = 2**17  # how much is read from each end of a long log
SEARCHED_BYTES = 2**26  # how much of its middle is searched for errors
MOST_FAILING = 10
_NOTHING_TO_RUN = re.compile(
    r"no tests? (ran|found|files? found|specified|to run|target named)|Ran 0 tests"
    r"|matched no packages"
    r"|Missing script: .?test|No rule to make target .(test|check)|file or directory not found"
    r"|Start directory is not importable|Could not find '/|cannot open \S{0,80}(test|check)"
    r"|(test|check|verify)[\w./-]{0,80}\.(sh|py)'?: (\[Errno 2\] )?No such file",
    re.I,
)


def run_verify(workdir: Workdir, command: str, log: Path, timeout: float) -> VerifyResult:
    """The tests' names are left beside the log, for `Report.load`."""
    root = os.path.realpath(workdir.root)
    with tempfile.TemporaryDirectory(prefix="tilldone-", ignore_cleanup_errors=True) as made:
        scratch = Path(made)
        channel = scratch / "report"
        channel.touch()
        start = channel.stat().st_mtime  # by the file system's clock, which lags the real one
        env = {**workdir.env, "TILLDONE_REPORT": str(channel), "TILLDONE_ROOT": root}
        for instrument in dict.fromkeys(runner.instrument for runner in RUNNERS):
            instrument(env, scratch)
        earlier = junit.recent(start, workdir.cwd, command)  # written within that clock's last tick
        ended = workdir.run(
            shell(command), stdout=log, timeout=timeout, env=env, writable=[scratch]
        )
        output = _sample(log).replace(root + "/", "")
        written = junit.recent(start, workdir.cwd, command) - earlier
        events = _events(channel, junit.read(written), output)
        report = gather(events, root)
    report.messages = masked(report.messages)
    report.save(log)
    passed = ended.code == 0 and not ended.timed_out
    unexplained = not passed and (report.unfinished or "cargo test" in report.runners)
    said = _NOTHING_TO_RUN.search(output[-2000:])
    empty = not (report.tests or report.broken) and bool(
        said or (report.runners and not unexplained)
    )
    return VerifyResult(
        exit_code=ended.code,
        timed_out=ended.timed_out,
        seconds=ended.seconds,
        excerpt=excerpt(output),
        fingerprint="" if passed else fingerprint(output, report.messages),
        tests=report.tally if report.runners else None,
        failing=tuple(name[:200] for name in sorted(report.messages)[:MOST_FAILING]),
        no_tests=empty and not ended.timed_out,
    )


def _events(channel: Path, files: Iterator[list[Event]], output: str) -> Iterator[Event]:
    """The probes' word first; then what only a JUnit file, or only a summary line, tells."""
    runners, names = set(), set()
    for event in read_events(channel):
        runners.add(event.runner)
        names.add(_last_word(event.name))
        yield event
    for events in files:
        if events and not any(_last_word(event.name) in names for event in events):
            runners.add("JUnit")
            yield from events
    if not runners:
        for runner in RUNNERS:
            yield from runner.summary(output)


def _last_word(name: str) -> str:
    return re.split(r"[ .:]", name)[-1]


def _sample(log: Path) -> str:
    """Both ends of the log, and the first errors between them."""
    with log.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size <= 2 * END_BYTES:
            return file.read(size).decode(errors="replace")
        parts = [file.read(END_BYTES)]
        end = min(size - END_BYTES, SEARCHED_BYTES)
        while file.tell() < end and len(parts) < 20:
            chunk = file.read(min(END_BYTES, end - file.tell()))
            hits = [at for word in (b"FAIL", b"rror", b"ERROR") if (at := chunk.find(word)) >= 0]
            if hits:
                line = chunk.rfind(b"\n", max(0, min(hits) - 200), min(hits)) + 1
                parts.append(chunk[line or max(0, min(hits) - 200) :][:1000])
        file.seek(size - END_BYTES)
        parts.append(file.read(END_BYTES))
    return f"\n{GAP}\n".join(part.decode(errors="replace") for part in parts)
