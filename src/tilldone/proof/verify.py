"""Run the user's verify command, unchanged, and find out which tests it ran.

The names of tests come from probes, which the command picks up from its environment. A probe may
not suit some version of a runner, and it must never turn a pass into a failure. So a failure that
the probes could have caused is checked against a plain run, which has none.

Work could look for the probes, and cheat only where they are missing. Two rules make that useless:

- A plain run only ever replaces the exit status and the output. The tests' names are still those
  of the probed run, so the census misses each of the base's tests that did not pass there.
- A test that fails by name is believed. Only the baseline, which holds none of the work, can show
  that the probes make tests fail, and then the whole run goes without them.
"""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tilldone.proof import junit
from tilldone.proof.ecosystems import RUNNERS
from tilldone.proof.report import Event, Report, gather, read_events
from tilldone.rules.evidence import VerifyResult
from tilldone.rules.failures import GAP, excerpt, fingerprint
from tilldone.system.process import Exit
from tilldone.system.secrets import masked
from tilldone.system.workdir import Workdir, shell

END_BYTES = 2**17  # how much is read from each end of a long log
SEARCHED_BYTES = 2**26  # how much of its middle is searched for errors
MOST_ERRORS = 19  # that are quoted from the middle
MOST_FAILING = 10

# After a probed run has failed and a plain one has passed, these further runs must agree with
# them. True is a probed run. The order is uneven, so that a verify which passes every second or
# third time does not fit it.
CONFIRMING_RUNS = (False, True, True, False)

_PROBES = str(Path(__file__).with_name("probes"))
_NOTHING_TO_RUN = re.compile(
    r"no tests? (ran|found|files? found|specified|to run|target named)|Ran 0 tests"
    r"|matched no packages"
    r"|Missing script: .?test|No rule to make target .(test|check)|file or directory not found"
    r"|Start directory is not importable|Could not find '/|cannot open \S{0,80}(test|check)"
    r"|(test|check|verify)[\w./-]{0,80}\.(sh|py)'?: (\[Errno 2\] )?No such file",
    re.I,
)


def run_verify(
    workdir: Workdir, command: str, log: Path, timeout: float, *, plain: bool = False
) -> VerifyResult:
    """Run verify. The tests' names are left beside the log, for `Report.load`.

    `plain` leaves the probes out, and is for a run whose baseline passed only without them.
    """
    verify = _Verify(workdir, command, timeout)
    if plain:
        return _conclude(verify.run(log, probed=False), log, plain=True)

    probed = verify.run(log, probed=True)
    if not probed.failed or not probed.points_at_probes:
        return _conclude(probed, log)

    second = verify.run(_plain_log(log), probed=False)
    second = replace(second, report=probed.report)
    if second.failed:
        # The probes' own error may have hidden the real one, which is what the worker needs.
        return _conclude(second, log)
    if second.passed and verify.fails_only_under_probes(log):
        return _conclude(second, log, plain=True)
    return _conclude(probed, log)


def run_narrowed(
    workdir: Workdir, command: str, log: Path, timeout: float, words: Sequence[str]
) -> VerifyResult:
    """Run verify once, with only the tests whose names hold a word. See `narrowing.py`."""
    return _conclude(_Verify(workdir, command, timeout, words).run(log, probed=True), log)


def plain_failure(workdir: Workdir, command: str, log: Path, timeout: float) -> str | None:
    """Run verify once without the probes. Returns its output if it fails."""
    outcome = _Verify(workdir, command, timeout).run(log, probed=False)
    if outcome.failed:
        return outcome.output
    return None


def run_baseline(
    workdir: Workdir,
    command: str,
    log: Path,
    timeout: float,
    fails_plain_too: Callable[[Report], bool] = lambda _: False,
) -> VerifyResult:
    """Run verify on the base. Any failure in which a probe took part is tried without them.

    `fails_plain_too` is given the failure's report, and may know a cheaper way to show that.
    """
    verify = _Verify(workdir, command, timeout)
    probed = verify.run(log, probed=True)
    if not probed.failed or not (probed.probe_loaded or probed.points_at_probes):
        return _conclude(probed, log)
    if fails_plain_too(probed.report):
        return _conclude(probed, log)

    second = verify.run(_plain_log(log), probed=False)
    if second.passed and verify.fails_only_under_probes(log):
        return _conclude(second, log, plain=True)
    if second.failed and probed.points_at_probes:
        return _conclude(replace(second, report=probed.report), log)
    return _conclude(probed, log)


@dataclass(frozen=True)
class _Outcome:
    """What one execution of the command gave."""

    exit: Exit
    log: Path
    output: str
    report: Report
    probe_loaded: bool  # into at least one of its processes

    @property
    def passed(self) -> bool:
        return self.exit.code == 0 and not self.exit.timed_out

    @property
    def failed(self) -> bool:
        """Whether it ended by itself with an error. A timeout is too dear to try again."""
        return self.exit.code != 0 and not self.exit.timed_out

    @property
    def points_at_probes(self) -> bool:
        """Whether no test explains a failure, though a runner started or a probe is named."""
        if self.report.failed or self.report.broken:
            return False
        return (self.probe_loaded and bool(self.report.runners)) or _PROBES in self.output

    @property
    def found_no_tests(self) -> bool:
        report = self.report
        if self.exit.timed_out or report.tests or report.broken:
            return False
        if _NOTHING_TO_RUN.search(self.output[-2000:]):
            return True
        silent = {runner.name for runner in RUNNERS if runner.silent_if_unbuilt}
        may_have_crashed = report.unfinished or silent & report.runners
        if self.failed and may_have_crashed:
            return False
        return bool(report.runners)


@dataclass(frozen=True)
class _Verify:
    workdir: Workdir
    command: str
    timeout: float
    words: Sequence[str] = ()  # if there are any, the probes choose tests by them

    def run(self, log: Path, *, probed: bool) -> _Outcome:
        workdir = self.workdir
        root = os.path.realpath(workdir.root)
        with tempfile.TemporaryDirectory(prefix="tilldone-", ignore_cleanup_errors=True) as made:
            scratch = Path(made)
            channel = scratch / "report"
            channel.touch()
            env = dict(workdir.env)
            if probed:
                _add_probes(env, channel, root)
            if self.words:
                channel.with_suffix(".only").write_text(json.dumps(list(self.words)))

            start = channel.stat().st_mtime  # by the file system's clock, which lags the real one
            # A file from an earlier run may have been written within that clock's last tick.
            earlier = junit.recent(start, workdir.cwd, self.command)
            ended = workdir.run(
                shell(self.command), stdout=log, timeout=self.timeout, env=env, writable=[scratch]
            )
            written = junit.recent(start, workdir.cwd, self.command) - earlier

            output = _sample(log).replace(root + "/", "")
            report = gather(_events(channel, junit.read(written), output), root)
            report.messages = masked(report.messages)
            probe_loaded = channel.with_suffix(".loaded").exists()
        return _Outcome(ended, log, output, report, probe_loaded)

    def fails_only_under_probes(self, log: Path) -> bool:
        """Tell a fault of the probes from a flaky verify, by running it both ways again."""
        for probed in CONFIRMING_RUNS:
            outcome = self.run(log.with_suffix(".again.log"), probed=probed)
            if probed and not outcome.failed:
                return False
            if not probed and not outcome.passed:
                return False
        return True


def _plain_log(log: Path) -> Path:
    return log.with_suffix(".plain.log")


def _add_probes(env: dict[str, str], channel: Path, root: str) -> None:
    env["TILLDONE_REPORT"] = str(channel)
    env["TILLDONE_ROOT"] = root
    # Several runners share one probe.
    for instrument in dict.fromkeys(runner.instrument for runner in RUNNERS):
        instrument(env, channel.parent)


def _conclude(outcome: _Outcome, log: Path, *, plain: bool = False) -> VerifyResult:
    """Save the report beside the log, and sum the outcome up for the journal."""
    if outcome.log != log:  # people and workers are sent to `log`, so it must match the verdict
        log.replace(log.with_suffix(".probed.log"))
        outcome.log.replace(log)
    report = outcome.report
    report.save(log)
    failure = ""
    if not outcome.passed:
        failure = fingerprint(outcome.output, report.messages)
    tally = None
    if report.runners:
        tally = report.tally
    return VerifyResult(
        exit_code=outcome.exit.code,
        timed_out=outcome.exit.timed_out,
        seconds=outcome.exit.seconds,
        excerpt=excerpt(outcome.output),
        fingerprint=failure,
        tests=tally,
        failing=tuple(name[:200] for name in sorted(report.messages)[:MOST_FAILING]),
        no_tests=outcome.found_no_tests,
        plain=plain,
    )


def _events(channel: Path, junit_files: Iterator[list[Event]], output: str) -> Iterator[Event]:
    """Yield the probes' events, then those of JUnit files, or else those of a summary line."""
    reported = False
    names = set()
    for event in read_events(channel):
        reported = True
        names.add(_last_word(event.name))
        yield event
    for events in junit_files:
        repeats_a_probe = any(_last_word(event.name) in names for event in events)
        if events and not repeats_a_probe:
            reported = True
            yield from events
    if not reported:
        for runner in RUNNERS:
            yield from runner.summary(output)


def _last_word(name: str) -> str:
    """The part of a test's name that a probe and a JUnit file write alike."""
    return re.split(r"[ .:]", name)[-1]


def _sample(log: Path) -> str:
    """Read both ends of the log, and the first errors between them."""
    with log.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size <= 2 * END_BYTES:
            return file.read(size).decode(errors="replace")
        head = file.read(END_BYTES)
        errors: list[bytes] = []
        end = min(size - END_BYTES, SEARCHED_BYTES)
        while file.tell() < end and len(errors) < MOST_ERRORS:
            error = _first_error(file.read(min(END_BYTES, end - file.tell())))
            if error:
                errors.append(error)
        file.seek(size - END_BYTES)
        tail = file.read(END_BYTES)
    return f"\n{GAP}\n".join(part.decode(errors="replace") for part in (head, *errors, tail))


def _first_error(chunk: bytes) -> bytes:
    """Return 1,000 bytes from the first line that speaks of an error, or nothing."""
    places = [chunk.find(word) for word in (b"FAIL", b"rror", b"ERROR") if word in chunk]
    if not places:
        return b""
    word = min(places)
    earliest = max(0, word - 200)  # the line may be very long
    start = max(earliest, chunk.rfind(b"\n", earliest, word) + 1)
    return chunk[start : start + 1000]
