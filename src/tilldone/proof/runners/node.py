"""node:test, jest, mocha and vitest."""

import json
import re
from pathlib import Path

from tilldone.proof.runners.runner import PROBES, Runner

_PRELOAD = f"--require {json.dumps(str(PROBES / 'node.cjs'), ensure_ascii=False)}"
_MATCHERS = {
    "toBe": "expect(1).toBe(2)",
    "toEqual": "expect(1).toEqual(2)",
    "toStrictEqual": "expect(1).toStrictEqual(2)",
    "toBeCloseTo": "expect(1).toBeCloseTo(2)",
    "toContain": "expect([1]).toContain(2)",
    "to.equal": "expect(1).to.equal(2)",
    "to.deep.equal": "expect(1).to.deep.equal(2)",
    "toThrow": "expect(() => {}).toThrow()",
}
_ASSERTION = re.compile(
    r"(?<![\w.])((?:assert\.(?:strict\.)?)?(?:equal|strictEqual|deepEqual|deepStrictEqual)"
    r"|assert\.(?:ok|throws)|assert)\("
)


def _instrument(env: dict[str, str], scratch: Path) -> None:
    env["NODE_OPTIONS"] = f"{_PRELOAD} {env.get('NODE_OPTIONS', '')}".strip()


def falsehoods(text: str) -> list[str]:
    """A failing statement for each kind of assertion that the text uses."""
    found = [line for name, line in _MATCHERS.items() if f").{name}(" in text and "expect(" in text]
    imports = "".join(
        line for line in text.splitlines() if re.search(r"assert(/strict)?['\"]", line)
    )
    for call in dict.fromkeys(_ASSERTION.findall(text)):
        if not call.startswith("assert") and call not in imports:
            continue  # the project's own function of that name
        args = "() => {}" if "throws" in call else "1, 2" if "qual" in call else "false"
        found.append(f"{call}({args})")
    return found or ["throw new Error('wrong')"]


def _plant(text: str, word: str) -> str | None:
    declare = re.search(r"(?<![\w.])(test|it)(?:\.\w+)?\(", text)
    if not declare or "process.exit(" in text:
        return None
    function = "() =>" if "=>" in text else "function ()"  # a linter may run before the tests
    tests = (
        f"\n{declare[1]}('{word} {at}', {function} {{\n  {line};\n}});\n"
        for at, line in enumerate(falsehoods(text))
    )
    return f"{text.rstrip()}\n{''.join(tests)}"


NODE_TEST = Runner(name="node:test", instrument=_instrument, plant=_plant)
JEST = Runner(name="jest", instrument=_instrument, plant=_plant)
MOCHA = Runner(name="mocha", instrument=_instrument, plant=_plant, runs_whole_files=False)
VITEST = Runner(name="vitest", instrument=_instrument, plant=_plant)
