"""go test."""

import posixpath
import re
from collections.abc import Iterator

from tilldone.proof.report import Report
from tilldone.proof.runners.runner import Runner, relay
from tilldone.proof.trees import Tree

_TEST = re.compile(r"^func (Test(?![a-z])\w*)\(\w+ \*testing\.T\)", re.M)
_NOT_CODE = re.compile(r"//.*|/\*(?s:.*?)(?:\*/|\Z)|`[^`]*`?|\"(?:[^\"\\\n]|\\.)*+\"?")
_FOR_A_PLATFORM = re.compile(
    r"^[_.]|_(linux|darwin|windows|\w*bsd|plan9|solaris|aix|android|ios|js|wasi?[mp]1?|zos|illumos"
    r"|dragonfly|386|amd64|arm|arm64|ppc64\w*|mips\w*|riscv64|s390x|loong64)_test"
)


def _declared(text: str) -> list[str]:
    return _TEST.findall(_NOT_CODE.sub("", text))


def _expected(tree: Tree, report: Report) -> Iterator[tuple[str, str]]:
    packages = {test.file for test in report.loaded}
    folders = set()
    for path, text in tree.texts(p for p in tree.files if p.endswith("go.mod")).items():
        for module in re.findall(r"(?m)^module +(\S+)", text):
            inner = (p[len(module) :] for p in packages if f"{p}/".startswith(f"{module}/"))
            folders |= {(posixpath.dirname(path) + rest).strip("/") for rest in inner}
    paths = (p for p in tree.files if p.endswith("_test.go") and posixpath.dirname(p) in folders)
    texts = tree.texts(paths)
    self_run = {posixpath.dirname(p) for p, text in texts.items() if "func TestMain(" in text}
    for path, text in texts.items():
        folder, name = posixpath.split(path)
        conditional = _FOR_A_PLATFORM.search(name) or re.search(r"go:build|\+build", text)
        if folder not in self_run and not conditional:
            yield from ((path, test) for test in _declared(text))


def _plant(text: str, word: str) -> str:
    """One test for each way in which the file fails: a package may redefine even `panic`."""
    lines = [f'if len("{word}") == {len(word)} {{\n\t\tt.Error("wrong")\n\t}}']
    if library := re.search(r"\b(assert|require)\.Equal\(t,", text):
        lines.append(f"{library[1]}.Equal(t, 1, 2)")
    if "panic(" in text:
        lines.append('panic("wrong")')
    tests = (
        f"\nfunc Test_{word}_{at}(t *testing.T) {{\n\t{line}\n}}\n" for at, line in enumerate(lines)
    )
    return f"{text.rstrip()}\n{''.join(tests)}"


GO_TEST = Runner(
    name="go test",
    instrument=relay,
    plant=_plant,
    suffix="_test.go",
    declared=_declared,
    expected=_expected,
)
