"""Stands in for `go` and `cargo`: has them name each test, and passes their output on.

Run as `relay.py PROGRAM ARGS...`, with the standard library alone.
"""

import contextlib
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

Say = Callable[..., None]


def show(data: bytes) -> None:
    """A reader that has seen enough, such as `grep -q`, must not cut the report short."""
    with contextlib.suppress(BrokenPipeError):
        while data:
            data = data[os.write(1, data) :]


def show_all(held: IO[bytes]) -> None:
    held.seek(0)
    while chunk := held.read(LINE_BYTES):
        show(chunk)


def lines(process: "subprocess.Popen[bytes]") -> Iterator[bytes]:
    """Stops when the process does, even if something that it left behind holds the pipe."""
    assert process.stdout
    rest = b""
    while True:
        ended = process.poll() is not None
        if select.select([process.stdout], [], [], 0 if ended else 0.1)[0]:
            if not (chunk := os.read(process.stdout.fileno(), LINE_BYTES)):
                break
            *whole, rest = (rest + chunk).split(b"\n")
            yield from (line + b"\n" for line in whole)
            if len(rest) > LINE_BYTES:
                yield rest
                rest = b""
        elif ended:
            break
    yield rest


def go_test(args: list[str], say: Say) -> int:
    flags = {arg.lstrip("-").removeprefix("test.").split("=")[0] for arg in args if arg[:1] == "-"}
    flags |= {flag.lstrip("-").split("=")[0] for flag in os.environ.get("GOFLAGS", "").split()}
    if flags & {"run", "skip", "list", "c"}:
        say("narrowed")
    at = 3 if args[1:2] == ["-C"] else 1
    command = ["go", *args[:at], "-v", "-count=1", *args[at:]]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    results: dict[str, list[tuple[str, str]]] = {}
    concluded: set[str] = set()
    with tempfile.TemporaryFile() as held:  # without -v, go shows only what failing packages say
        for line in lines(process):
            text, stream = line.decode(errors="replace"), ""
            if "json" in flags and text.startswith("{") and text.endswith("}\n"):
                event = json.loads(text)
                text, stream = event.get("Output", ""), event.get("Package", "")
            if found := GO_RESULT.search(text):
                results.setdefault(stream, []).append((found[1], found[2]))
            elif text.endswith("PASS\n"):
                concluded.add(stream)
            elif package := GO_PACKAGE.match(text):
                go_package(
                    package[2], package[1], results.pop(stream, []), stream in concluded, say
                )
                concluded.discard(stream)
            if flags & {"v", "json", "list", "bench", "fuzz"}:
                show(line)
            elif package := GO_PACKAGE.match(text):
                if package[1] == "FAIL":
                    show_all(held)
                show(line)
                held.seek(0)
                held.truncate()
            elif not GO_CHATTER.match(line):
                held.write(line)
        show_all(held)
    return process.wait()


def go_package(name: str, mark: str, tests: list[tuple[str, str]], passed: bool, say: Say) -> None:
    for word, test in tests:
        say({"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}[word], name, test)
    if mark == "ok  " and not passed:
        say("started", name)  # and never ended: the test program left without its verdict
    elif mark == "FAIL" and not any(word == "FAIL" for word, _ in tests):
        say("broken", name)
    else:
        say("loaded", name)


def cargo_test(args: list[str], say: Say) -> int:
    choice = [arg for arg in args if CARGO_TARGETS.match(arg)]
    if "--no-run" in args or "--list" in args or "--help" in args:
        say("narrowed")
    elif choice == ["--test"] and args[-1] != "--test":
        say("loaded", os.path.abspath("Cargo.toml"), f"tests/{args[args.index('--test') + 1]}.rs")
    elif choice == ["--lib"]:
        say("loaded", os.path.abspath("Cargo.toml"), "src/lib.rs")
    elif not choice:
        say("loaded", os.path.abspath("Cargo.toml"))
    command = ["cargo", *(arg for arg in args if arg not in ("-q", "--quiet"))]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    tests: dict[str, str] = {}
    for line in lines(process):
        show(line)
        text = COLOUR.sub("", line.decode(errors="replace"))
        if re.fullmatch(r"running \d+ tests?\n", text):
            say("started", "a test program")
        elif text.startswith("test result: "):
            for name, kind in tests.items():
                say(kind, "", RUST_LINE.sub("", name))
            tests.clear()
            say("ended", "a test program")
            if " 0 filtered out" not in text:
                say("narrowed")
        elif found := RUST_TEST.search(text):
            tests[found[1]] = "skipped" if found[3] else "passed"
        elif text.startswith("    ") and text.strip() in tests:
            tests[text.strip()] = "failed"  # the closing list: a test's output may hide its FAILED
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


def main(program: str, *given: str) -> int:
    args, report = list(given), os.environ.get("TILLDONE_REPORT")
    if report and program == "cargo":
        touch_rust_sources(report)
    action = next((arg for arg in args if arg[:1] not in "+-"), "")
    if not report or action not in ("test", "t") or (program == "go" and args[0] != action):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited
        os.execvp(program, [program, *args])
    del os.environ["TILLDONE_REPORT"]  # runners that tests start report nothing
    with open(report, "a", buffering=1) as events:

        def say(kind: str, file: str = "", name: str = "") -> None:
            events.write(json.dumps([f"{program} test", kind, file, name, ""]) + "\n")

        say("started")
        code = (go_test if program == "go" else cargo_test)(args, say)
        say("ended")
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
