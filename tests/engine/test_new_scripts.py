"""A run whose verify command calls a script that the scripted worker is to write."""

import pytest

from tests.support.outside import need
from tests.support.scripted import SOLVE, Scripted, outcome, say


@pytest.mark.parametrize(
    ("verify", "file", "before", "after"),
    [
        ("make lint", "Makefile", "all:", "all:\nlint:\n\tsh check.sh"),
        ("npm run lint", "package.json", "{}", '{"scripts": {"lint": "sh check.sh"}}'),
    ],
    ids=["make", "npm"],
)
def test_a_script_that_the_goal_names_may_be_written_by_the_work(repo, verify, file, before, after):
    need(verify.split()[0])
    agent = Scripted(repo).cast(f"{say(after)} > {file}; {SOLVE}")
    repo.commit({file: f"{before}\n"})
    record = agent.run(goal="Add a lint script that checks the answer", verify=verify)
    assert outcome(record) == ("completed", 1), record["shown"]
