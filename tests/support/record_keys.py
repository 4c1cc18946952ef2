"""The keys of the JSON that commands print, at every depth, as a set of facts, one a line.

A key that lies inside a list or an optional object shows only in a run that fills it. So these
runs have a report, a tally, a sign, both judges and a resume. Their agent is scripted.
"""

import shlex
import sys

from tests.support import scripted
from tests.support.plans import row, table

VERIFY = f"{shlex.quote(sys.executable)} -B -m unittest"
TEST = """\
import pathlib, unittest

class Answer(unittest.TestCase):
    def test_answer(self):
        self.assertEqual(pathlib.Path("answer").read_text(), "42\\n")
"""
DEAD_END = f"{scripted.TRY}; {scripted.report(1)}; echo '<ralph>GUTTER</ralph>'"
PLAN = table(
    row("first", verify=VERIFY),
    row("second", verify="false", depends="first", cap=1),
    row("unmarked", mark=""),
)
JSON_TYPES = {
    dict: "an object",
    list: "a list",
    str: "a string",
    bool: "a boolean",
    int: "a number",
    float: "a number",
}


def facts(repo):
    """Make runs in this repository, and return the facts of all that they print."""
    agent = scripted.Scripted(repo).cast(DEAD_END, scripted.SOLVE)
    repo.commit({"test_answer.py": TEST, "Plans.md": PLAN})
    task = agent.words("--fierce", "--max-iter", "1", verify=VERIFY)
    plan = agent.words("--fierce", "--max-iter", "1", goal="Plans.md", verify=None)
    commands = [
        ("task", task),
        ("task", ["resume", "--max-iter", "2"]),
        ("plan", plan),
        ("plan", ["resume", "--max-iter", "2"]),
        ("dry-task", [*task, "--dry-run"]),
        ("dry-plan", [*plan, "--dry-run"]),
        ("check", ["check", "Plans.md"]),
        ("error", ["status", "RALPH-999"]),
    ]
    found = set()
    for name, words in commands:
        found.update(_facts_of(name, repo.record(*words)))
    return found


def _facts_of(path, value):
    """Say that the path exists, what type it has unless it is null, and the same of its parts."""
    yield path
    if value is not None:
        yield f"{path} is {JSON_TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _facts_of(f"{path}.{key}", member)
    elif isinstance(value, list):
        for item in value:
            yield from _facts_of(f"{path}[]", item)
