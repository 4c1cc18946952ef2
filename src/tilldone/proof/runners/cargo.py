"""cargo test."""

import fnmatch
import re
from collections.abc import Iterator

from tilldone.proof import rust
from tilldone.proof.report import Report
from tilldone.proof.runners.runner import Runner, relay
from tilldone.proof.trees import Tree

_CONDITIONAL = re.compile(r"cfg(_if|_attr)?!? ?[({](?!test\))|macro_rules|#\[path|rstest|test_case")
_CHOOSY = re.compile(r"required-features|autotests|harness|default-members|\btest *= *false")
_FALSEHOODS = {
    "assert_eq": 'assert_eq!("a".len(), 0);',
    "assert_ne": 'assert_ne!("a".len(), 1);',
    "assert": """assert!("a".starts_with('b'));""",
    "panic": "panic!();",
}
_MODULE = re.compile(r"(?m)^((?:#\[.*\]\s*){0,5})(?:pub\S* )?mod (\w+);")


def _declared(text: str) -> list[str]:
    return [item.name for item in rust.test_functions(text) if item.name.isidentifier()]


def _expected(tree: Tree, report: Report) -> Iterator[tuple[str, str]]:
    """The tests that no condition or setting could leave out."""
    for runner, manifest, scope in report.loaded:
        if runner != CARGO_TEST.name or _CHOOSY.search(tree.text(manifest)):
            continue
        for crate in _crates(tree, manifest):
            paths = (p for p in tree.files if p.startswith(crate) and p.endswith(".rs"))
            texts = {path.removeprefix(crate): text for path, text in tree.texts(paths).items()}
            code = "\n".join(texts.values())
            if _CHOOSY.search(tree.text(crate + "Cargo.toml")) or "#![cfg(" in code:
                continue
            modules = _MODULE.findall(code)
            built = {"lib", "main", "mod", *(name for _, name in modules)}
            built -= {name for attributes, name in modules if _CONDITIONAL.search(attributes)}
            for path, text in texts.items():
                folder, *names = path.removesuffix(".rs").split("/")
                in_use = built >= set(names) if folder == "src" else len(names) == 1
                wanted = folder in ("src", "tests") and path.startswith(scope)
                if in_use and wanted and not _CONDITIONAL.search(text):
                    yield from ((crate + path, test) for test in _declared(text))


def _crates(tree: Tree, manifest: str) -> list[str]:
    """The folders of the packages that a plain `cargo test` runs."""
    text, folder = tree.text(manifest), manifest.removesuffix("Cargo.toml")
    if "[package]" in text:
        return [folder]
    members = "".join(re.findall(r"(?m)^members *= *\[([^\]]*)", text))
    patterns = [f"{folder}{name}/Cargo.toml" for name in re.findall(r'(?m)"([^"#]*)"', members)]
    if "exclude" in text or "#" in members:
        return []
    found = (
        p
        for one in patterns
        for p in fnmatch.filter(tree.files, one)
        if p.count("/") == one.count("/")
    )
    return [path.removesuffix("Cargo.toml") for path in found]


def _plant(text: str, word: str) -> str | None:
    """Beside the last test, so that it sees the same macros."""
    tests = rust.test_functions(text)
    if not tests:
        return None
    start, end = tests[-1].start, tests[-1].end
    indent = text[text.rfind("\n", 0, start) + 1 : start]
    indent = indent if indent.isspace() else ""
    lines = [line for macro, line in _FALSEHOODS.items() if f"{macro}!(" in text] or ["panic!();"]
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
