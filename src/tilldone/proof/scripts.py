"""The canary for a plain script: make every way out that the script itself has a failure.

If verify still passes, code that the script loads has exited in its name. Each function gives None
for a text that it cannot make fail.
"""

import re

from tilldone.proof import makefiles
from tilldone.proof.ecosystems import ECOSYSTEMS, ecosystem_of
from tilldone.proof.ecosystems.interface import Interpreter, When

_INTERPRETERS = {one.interpreter.name: one.interpreter for one in ECOSYSTEMS if one.interpreter}
_RECIPES = (*makefiles.NAMES, ".mk", "package.json")
_SHELL_EXIT = re.compile(r"\bexit\b( +(\"?\$\{?[\w?]+\}?\"?|\d+))?")
# `python -c "code"`, or `python <<END` and a document that ends with `END`.
_INLINE = re.compile(
    rf"\b(?P<tool>{'|'.join(_INTERPRETERS)})[\d.]* "
    r"""(?:-[ce] +(["'])(?P<code>(?>(?:(?!\2)[^\\])*))\2"""
    r"""|(?:- )?<< ?(["']?)(\w+)\4\n(?P<document>(?>(?:(?!\5\n).*\n){1,500}))\5$)""",
    re.M,
)
_CAN_FAIL = re.compile(r"assert|exit\(|throw|raise")
_USES_OUTPUT = re.compile(r"(?<!\|)\|(?!\|)|\$\(|`|>(?!&| ?/dev/null)")
_NEEDS_ITS_LINES = re.compile(r"\n|#|//|^if ")


def failing_script(path: str, text: str, when: When) -> str | None:
    interpreter = _interpreter_of(path, text)
    if interpreter:
        return interpreter.failing_script(text, when)
    if not _loads_shell_code(path, text):
        # A program that a shell script starts cannot end it. Only code within it is at risk.
        return failing_inline(text, when)
    if when == "start":
        return "#!/bin/sh\nexit 1\n"
    return _SHELL_EXIT.sub("exit 1", text) + "\nexit 1\n"


def _interpreter_of(path: str, text: str) -> Interpreter | None:
    ecosystem = ecosystem_of(path)
    if ecosystem and ecosystem.interpreter:
        return ecosystem.interpreter
    for name, interpreter in _INTERPRETERS.items():
        if re.match(rf"#!.*\b{name}(?![a-z])", text):
            return interpreter
    return None


def _loads_shell_code(path: str, text: str) -> bool:
    """Whether a shell script uses `source`, and comes to its own end rather than to an `exec`."""
    if path.endswith(_RECIPES) or re.search(r"\bexec [^>\d]", text):
        return False
    return bool(re.search(r"(?m)^[ \t]*(source|\.) ", text))


def failing_inline(shell: str, when: When) -> str | None:
    """The same for shell that holds its own check, as in `python -c "assert ..."`."""
    for found in _INLINE.finditer(shell):
        part = "code" if found["code"] else "document"
        code = found[part] or ""
        before = shell[: found.start(part)]
        after = shell[found.end(part) :]
        rest_of_line = before.rpartition("\n")[2] + after.partition("\n")[0]
        if not _CAN_FAIL.search(code) or _USES_OUTPUT.search(rest_of_line):
            continue
        failing = _INTERPRETERS[found["tool"]].failing_inline(code, when)
        if not failing:
            return None
        if not _NEEDS_ITS_LINES.search(code):  # a recipe has to stay on its line
            failing = ";".join(line.rstrip("; ") for line in failing.splitlines())
        return before + failing + after
    return None
