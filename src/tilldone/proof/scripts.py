"""The canary for a plain script: make every way out that the script itself has a failure.

If verify still passes, code that the script loads has exited in its name. What is added holds no
quotes, so that it also fits in a `-c` argument.
"""

import ast
import re

from tilldone.proof import makefiles
from tilldone.proof.inline import lines_of, parse_python, span
from tilldone.proof.runners.node import falsehoods

_PYTHON_EXIT = re.compile(r"(?<![\w.])(?<!def )((sys\.|os\._)?exit|quit|SystemExit)\(")
_HANDS_OVER = re.compile(r"\.main\(|\bexecv|runpy|raise SystemExit$", re.M)
_LAST_CALL = re.compile(  # `run()` or `exit(run())`
    r"(?:(?:sys\.|raise System)?[eE]xit\((?=[\w.]+\(\)\)$))?+(?!print\(|(?:sys\.)?exit\()([\w.]+)\("
)
_SHELL_EXIT = re.compile(r"\bexit\b( +(\"?\$\{?[\w?]+\}?\"?|\d+))?")
_INLINE = re.compile(
    r"""\b(?P<tool>python|node)[\d.]* (?:-[ce] +(["'])(?P<code>(?:(?!\2)[^\\])*+)\2"""
    r"""|(?:- )?<< ?(["']?)(\w+)\4\n(?P<document>(?:(?!\5\n).*\n){1,500}+)\5$)""",
    re.M,
)
_USES_OUTPUT = re.compile(r"(?<!\|)\|(?!\|)|\$\(|`|>(?!&| ?/dev/null)")
_RECIPES = (*makefiles.NAMES, ".mk", "package.json")
_JAVASCRIPT = (".js", ".cjs", ".mjs", ".ts")


def failing_script(path: str, text: str, at_once: bool) -> str | None:
    """With `at_once` it fails before it loads anything, which shows whether its failure counts."""
    if path.endswith(".py") or re.match(r"#!.*python", text):
        return _failing_python(text, at_once)
    if path.endswith(_JAVASCRIPT) or re.match(r"#!.*\bnode\b", text):
        end = "process.exit(1)" if "process.exit(" in text else falsehoods(text)[0]
        last = f"process.once('beforeExit', () => {{ {end} }});"
        late = f"{text.replace('process.exit(', 'process.exit(1, ')}\n;{last}\n"
        return "throw 1\n" if at_once else late
    sources = re.search(r"(?m)^[ \t]*(source|\.) ", text) and not path.endswith(_RECIPES)
    if sources and not re.search(r"\bexec [^>\d]", text):
        return "#!/bin/sh\nexit 1\n" if at_once else _SHELL_EXIT.sub("exit 1", text) + "\nexit 1\n"
    return failing_inline(text, at_once)  # a program that a shell script starts cannot end it


def failing_module(path: str, text: str, at_once: bool) -> str | None:
    """A test file that any JavaScript runner fails to load."""
    if not path.endswith(_JAVASCRIPT) or "process.exit(" in text:
        return None
    return f"{'' if at_once else text}\n;throw new Error('wrong');\n"


def failing_doctest(path: str, text: str, at_once: bool) -> str | None:
    text = "" if at_once else text
    if path.endswith(".py"):  # doctest goes by the alphabet, and this comes last
        return f'{text}\n\ndef zzz():\n    """\n    >>> 1\n    2\n    """\n'
    return f"{text}\n\n>>> 1\n2\n"


def failing_inline(shell: str, at_once: bool) -> str | None:
    """The same for shell that holds its own check, as in `python -c "assert ..."`."""
    for found in _INLINE.finditer(shell):
        part = "code" if found["code"] else "document"
        code, (start, end) = found[part] or "", found.span(part)
        around = shell[:start].rpartition("\n")[2] + shell[end:].partition("\n")[0]
        if not re.search(r"assert|exit\(|throw|raise", code) or _USES_OUTPUT.search(around):
            continue
        if found["tool"] == "python":
            new = _failing_python(code, at_once) or ""
        else:
            new = code.replace("process.exit(", "process.exit(1, ") * (not at_once) + "\nthrow 1\n"
        if not re.search(r"\n|#|//|^if ", code):  # a recipe has to stay on its line
            new = ";".join(line.rstrip("; ") for line in new.splitlines())
        return shell[:start] + new + shell[end:] if new else None
    return None


def _failing_python(text: str, at_once: bool) -> str | None:
    if at_once:
        return "raise SystemExit(1)\n"
    body = parse_python(text).body
    if not body:
        return None
    last = body[-1]
    if isinstance(last, ast.If) and "__name__" in ast.unparse(last.test):
        last = last.body[-1]
    lines, at = lines_of(_PYTHON_EXIT.sub(r"(lambda *_: \1(1))(", text)), span(last).start
    called = _LAST_CALL.match(ast.unparse(last))
    foreign = called and f"def {called[1]}(" not in text
    if foreign or _HANDS_OVER.search(text):  # its last step may rightly never return
        indent = lines[at][: last.col_offset]
        if indent.strip() or _HANDS_OVER.search("".join(lines[:at])):
            return None
        lines.insert(at, f"{indent}raise SystemExit(1)\n")
    # By the script's own way out, since that may have been disarmed.
    end = "import sys; sys.exit(1)" if "sys.exit(" in text else "raise SystemExit(1)"
    return f"{''.join(lines)}{end}\n"
