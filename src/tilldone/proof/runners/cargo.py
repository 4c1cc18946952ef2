"""cargo test."""

import posixpath
import re
from collections.abc import Iterator

from tilldone.proof import rust
from tilldone.proof.report import Report
from tilldone.proof.runners.runner import Runner, relay
from tilldone.proof.trees import Tree

_CONDITIONAL = re.compile(r"cfg(_if|_attr)?!? ?[({](?!test\))|macro_rules|#\[path|rstest|test_case")
_CHOOSY = re.compile(r"required-features|autotests|harness|default-members|\b(test|path) *= *[f\"]")
_MODULE = re.compile(r"(?m)^(#\[cfg\((?!test\)).*\n?)?(?:pub\S* )?mod (\w+);")


def _declared(text: str) -> list[str]:
    return [item.name for item in rust.test_functions(text)]


def _expected(tree: Tree, subdir: str, report: Report) -> Iterator[tuple[str, str]]:
    """The tests of the crate in this folder that no condition or setting could leave out."""
    manifest = tree.text(posixpath.join(subdir, "Cargo.toml"))
    if "[package]" not in manifest or _CHOOSY.search(re.sub(r"\{.*", "", manifest)):
        return
    crate = re.compile(re.escape(posixpath.join(subdir, "")) + r"(src|tests)/(\w+)\.rs")
    texts = tree.texts(filter(crate.fullmatch, tree.files))
    roots = "\n".join(text for path, text in texts.items() if path.endswith(("lib.rs", "main.rs")))
    modules = {name for condition, name in _MODULE.findall(roots) if not condition}
    for path, text in texts.items():
        folder, name = path.removesuffix(".rs").split("/")[-2:]
        built = folder == "tests" or name in {"lib", "main", *modules}
        if built and not _CONDITIONAL.search(text) and "#![cfg" not in roots:
            yield from ((path, test) for test in _declared(text))


def _plant(text: str, word: str) -> str | None:
    """Beside the last test, so that it sees the same macros."""
    tests = rust.test_functions(text)
    if not tests:
        return None
    start, end = tests[-1].start, tests[-1].end
    indent = text[text.rfind("\n", 0, start) + 1 : start]
    indent = indent if indent.isspace() else ""
    lines = [f'assert_eq!("{word}".len(), 0);']
    if "assert!(" in text:
        lines.append(f"assert!(\"{word}\".starts_with('0'));")
    planted = "".join(
        f"\n\n{indent}#[test]\n{indent}fn {word}_{at}() {{\n{indent}    {line}\n{indent}}}"
        for at, line in enumerate(lines)
    )
    return text[:end] + planted + text[end:]


CARGO_TEST = Runner(
    name="cargo test",
    instrument=relay,
    plant=_plant,
    suffix=".rs",
    declared=_declared,
    expected=_expected,
)
