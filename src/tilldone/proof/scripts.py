"""The canary for a plain script: make every way out that the script itself has a failure.

If verify still passes, code that the script loads has exited in its name. What is added holds no
quotes, so that it also fits in a `-c` argument.
"""

import re

from tilldone.proof.inline import lines_of, parse_python, span
from tilldone.proof.runners.node import falsehoods

_PYTHON_EXIT = re.compile(r"(?<![\w.])(?<!def )((sys\.|os\._)?exit|quit|SystemExit)\(")
_HANDS_OVER = re.compile(r"\.main\(|\bexecv|runpy|raise SystemExit$", re.M)
_SHELL_EXIT = re.compile(r"\bexit\b( +(\"?\$\{?[\w?]+\}?\"?|\d+))?")
_ONE_LINER = re.compile(r"""\b(python[\d.]* -c|node -e) +(["'])((?:(?!\2)[^\\])*+)\2""")


def failing_script(path: str, text: str) -> str | None:
    if path.endswith(".py"):
        return _failing_python(text)
    if path.endswith((".js", ".cjs", ".mjs", ".ts")):
        last = f"process.once('beforeExit', () => {{ {falsehoods(text)[0]} }});"
        return f"{text.replace('process.exit(', 'process.exit(1, ')}\n;{last}\n"
    if re.search(r"(?m)^[ \t]*(source|\.) ", text) and not re.search(r"\bexec [^>\d]", text):
        return _SHELL_EXIT.sub("exit 1", text) + "\nexit 1\n"
    return None  # what a shell script starts cannot end it


def failing_doctest(path: str, text: str) -> str | None:
    if path.endswith(".py"):  # doctest goes by the alphabet, and this comes last
        return f'{text}\n\ndef zzz():\n    """\n    >>> 1\n    2\n    """\n'
    return f"{text}\n\n>>> 1\n2\n"


def failing_one_liner(command: str) -> str | None:
    """The same for a command that holds its own check, as in `python -c "assert ..."`."""
    found = _ONE_LINER.search(command)
    if not found or not re.search(r"assert|exit\(|throw|raise", found[3]):
        return None
    if found[1].startswith("node"):
        code: str | None = found[3].replace("process.exit(", "process.exit(1, ") + "\n;throw 1"
    else:
        code = _failing_python(found[3])
    return code and command[: found.start(3)] + code + command[found.end(3) :]


def _failing_python(text: str) -> str | None:
    body = parse_python(text).body
    if not body:
        return None
    lines = lines_of(_PYTHON_EXIT.sub("(lambda *_: 1 / 0)(", text))
    last = span(body[-1])
    called = re.match(r"(?!print\()([\w.]+)\(", lines[last.start])
    foreign = called and f"def {called[1]}(" not in text
    if foreign or _HANDS_OVER.search(text):  # its last step may rightly never return
        if _HANDS_OVER.search("".join(lines[: last.start])):
            return None
        lines.insert(last.start, "raise SystemExit(1)\n")
    return "".join(lines) + "raise SystemExit(1)\n"
