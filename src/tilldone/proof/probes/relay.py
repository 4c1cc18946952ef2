"""Stands in for `go` and `cargo`: has them name each test, and passes their output on.

Run as `relay.py PROGRAM ARGS...`, with the standard library alone.
"""

import contextlib
import itertools
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import IO

LINE_BYTES = 65536
COLOUR = re.compile(r"\x1b(\[[0-9;]*m|\(B)")
GO_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \(\d")
GO_PACKAGE = re.compile(r"(ok  |FAIL|\?   )\t(\S+)")
GO_CHATTER = re.compile(rb"=== (RUN|PAUSE|CONT|NAME) | *--- (PASS|SKIP): ")
RUST_TEST = re.compile(r"test (\S+|\S+ - .{0,200}?\(line \d+\))( - [a-z ]+)? \.\.\. (ignored)?")
RUST_LINE = re.compile(r" ?\(line \d+\)")
CARGO_TARGETS = re.compile(r"--(lib|bin|tests?(=|$)|doc|example|bench|package|exclude|manifest)|-p")
CARGO_FLAGS_WITH_VALUES = (
    "-p", "--package", "--exclude", "-F", "--features", "--test", "--bin", "--manifest-path",
    "--target", "--profile", "-j", "--jobs", "--test-threads", "--skip",
)  # fmt: skip
GO_KINDS = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}

Say = Callable[..., None]  # reports one event, given its kind, and perhaps a file and a name


def show(data: bytes) -> None:
    """Pass output on. A reader that has seen enough, such as `grep -q`, is no error."""
    with contextlib.suppress(BrokenPipeError):
        while data:
            data = data[os.write(1, data) :]


def lines(process: "subprocess.Popen[bytes]") -> Iterator[bytes]:
    """Yield the output until the process ends, even if something it left behind holds the pipe."""
    assert process.stdout
    rest = b""
    while True:
        ended = process.poll() is not None
        readable, _, _ = select.select([process.stdout], [], [], 0 if ended else 0.1)
        if not readable:
            if ended:
                break
            continue
        chunk = os.read(process.stdout.fileno(), LINE_BYTES)
        if not chunk:
            break
        *whole, rest = (rest + chunk).split(b"\n")
        for line in whole:
            yield line + b"\n"
        if len(rest) > LINE_BYTES:
            yield rest
            rest = b""
    yield rest


class GoResults:
    """Reads the output of `go test -v`, which names a package only after its tests.

    With -json the packages' lines are mixed, and each line says which stream it belongs to.
    """

    def __init__(self, say: Say) -> None:
        self.say = say
        self.tests: dict[str, list[tuple[str, str]]] = {}  # kinds and names, by stream
        self.concluded: set[str] = set()  # streams whose test program has printed its PASS

    def read(self, text: str, stream: str) -> None:
        result = GO_RESULT.search(text)
        package = GO_PACKAGE.match(text)
        if result:
            self.tests.setdefault(stream, []).append((GO_KINDS[result[1]], result[2]))
        elif text.endswith("PASS\n"):
            self.concluded.add(stream)
        elif package:
            self.report(package[2], package[1].strip(), stream)

    def report(self, package: str, verdict: str, stream: str) -> None:
        tests = self.tests.pop(stream, [])
        for kind, name in tests:
            self.say(kind, package, name)
        if verdict == "ok" and stream not in self.concluded:
            self.say("started", package)  # and never ended: the test program left early
        elif verdict == "FAIL" and not any(kind == "failed" for kind, _ in tests):
            self.say("broken", package)
        else:
            self.say("loaded", package)
        self.concluded.discard(stream)


class QuietGo:
    """Shows what go would have shown without our -v: only what failing packages say."""

    def __init__(self, held: IO[bytes]) -> None:
        self.held = held  # the output of the package that is running

    def write(self, line: bytes) -> None:
        package = GO_PACKAGE.match(line.decode(errors="replace"))
        if package:
            if package[1] == "FAIL":
                self.show_held()
            show(line)
            self.held.seek(0)
            self.held.truncate()
        elif not GO_CHATTER.match(line):
            self.held.write(line)

    def show_held(self) -> None:
        self.held.seek(0)
        while chunk := self.held.read(LINE_BYTES):
            show(chunk)


def go_flags(args: list[str]) -> set[str]:
    """The names of the flags that go is given, in its arguments and in GOFLAGS."""
    given = [arg for arg in args if arg.startswith("-")] + os.environ.get("GOFLAGS", "").split()
    return {flag.lstrip("-").removeprefix("test.").partition("=")[0] for flag in given}


def go_test(args: list[str], say: Say, words: list[str]) -> int:
    flags = go_flags(args)
    ours = ["-v", "-count=1"]
    if flags & {"run", "skip", "list", "c"}:
        say("narrowed")
    elif words:
        ours.append("-run=" + "|".join(map(re.escape, words)))
    is_verbose = bool(flags & {"v", "json", "list", "bench", "fuzz"})
    at = 1
    if args[1:2] == ["-C"]:  # which has to be the first flag
        at = 3
    command = ["go", *args[:at], *ours, *args[at:]]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    results = GoResults(say)
    with tempfile.TemporaryFile() as held:
        quiet = QuietGo(held)
        for line in lines(process):
            text = line.decode(errors="replace")
            if "json" in flags and text.startswith("{") and text.endswith("}\n"):
                event = json.loads(text)
                results.read(event.get("Output", ""), event.get("Package", ""))
            else:
                results.read(text, "")
            if is_verbose:
                show(line)
            else:
                quiet.write(line)
        quiet.show_held()
    return process.wait()


class CargoResults:
    """Reads the output of cargo's test programs, which run one after another."""

    def __init__(self, say: Say) -> None:
        self.say = say
        self.tests: dict[str, str] = {}  # the running program's, with their kinds

    def read(self, text: str) -> None:
        test = RUST_TEST.search(text)
        if re.fullmatch(r"running \d+ tests?\n", text):
            self.say("started", "a test program")
        elif text.startswith("test result: "):
            self.report(summary=text)
        elif test and test[3]:
            self.tests[test[1]] = "skipped"
        elif test:
            self.tests[test[1]] = "passed"
        elif text.startswith("    ") and text.strip() in self.tests:
            # Failures come from the closing list, since a test's output may hide its FAILED.
            self.tests[text.strip()] = "failed"

    def report(self, summary: str) -> None:
        for name, kind in self.tests.items():
            self.say(kind, "", RUST_LINE.sub("", name))
        self.tests.clear()
        self.say("ended", "a test program")
        if " 0 filtered out" not in summary:
            self.say("narrowed")


def say_cargo_scope(args: list[str], say: Say) -> None:
    """Report which of a package's files cargo is sure to test, where the arguments show it."""
    manifest = os.path.abspath("Cargo.toml")
    targets = [arg for arg in args if CARGO_TARGETS.match(arg)]
    if {"--no-run", "--list", "--help"}.intersection(args):
        say("narrowed")
    elif targets == ["--test"] and args[-1] != "--test":
        name = args[args.index("--test") + 1]
        say("loaded", manifest, f"tests/{name}.rs")
    elif targets == ["--lib"]:
        say("loaded", manifest, "src/lib.rs")
    elif not targets:
        say("loaded", manifest)


def may_choose_by_name(args: list[str]) -> bool:
    """Tell whether an argument of `cargo test` could be a filter, which ours would widen."""
    names = 0
    for before, arg in itertools.pairwise(["", *args]):
        if arg[:1] not in "+-" and before not in CARGO_FLAGS_WITH_VALUES:
            names += 1
    return names > 1 or "--exact" in args  # the first is `test` itself


def cargo_test(args: list[str], say: Say, words: list[str]) -> int:
    say_cargo_scope(args, say)
    command = ["cargo", *(arg for arg in args if arg not in ("-q", "--quiet"))]
    if words and not may_choose_by_name(args):
        if "--" not in args:
            command.append("--")
        command += words
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    results = CargoResults(say)
    for line in lines(process):
        show(line)
        results.read(COLOUR.sub("", line.decode(errors="replace")))
    return process.wait()


def touch_rust_sources(report: str) -> None:
    """Cargo goes by modification times, which a moved file or a shared target folder defeats."""
    if os.path.exists(report + ".touched"):
        return
    open(report + ".touched", "w").close()
    for folder, inner, names in os.walk(os.environ["TILLDONE_ROOT"]):
        inner[:] = [n for n in inner if n not in ("target", "node_modules") and n[0] != "."]
        for path in (os.path.join(folder, name) for name in names if name.endswith(".rs")):
            if os.access(path, os.W_OK):
                os.utime(path, follow_symlinks=False)


def runs_tests(program: str, args: list[str]) -> bool:
    if program == "go":
        return args[:1] == ["test"]
    words = [arg for arg in args if arg[:1] not in "+-"]  # without a toolchain and flags
    return words[:1] in (["test"], ["t"])


def wanted_words(report: str) -> list[str]:
    """In a narrowed run, return the words of which a test's name must hold one."""
    if not os.path.exists(report + ".only"):
        return []
    with open(report + ".only") as file:
        return list(json.load(file))


def main(program: str, *given: str) -> int:
    args = list(given)
    report = os.environ.get("TILLDONE_REPORT")
    if report and program == "cargo":
        touch_rust_sources(report)
    if not report or not runs_tests(program, args):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited
        os.execvp(program, [program, *args])

    del os.environ["TILLDONE_REPORT"]  # runners that tests start report nothing
    open(report + ".loaded", "w").close()  # a sign that a probe took part
    with open(report, "a", buffering=1) as events:

        def say(kind: str, file: str = "", name: str = "") -> None:
            events.write(json.dumps([f"{program} test", kind, file, name, ""]) + "\n")

        say("started")
        if program == "go":
            code = go_test(args, say, wanted_words(report))
        else:
            code = cargo_test(args, say, wanted_words(report))
        say("ended")
    if code < 0:  # killed by a signal, which a shell reports as 128 and its number
        return 128 - code
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
