import pytest

from tilldone.agents.registry import NAMES, adapter_for
from tilldone.rules.settings import Settings
from tilldone.rules.task import Task
from tilldone.views.run_view import briefing_of


@pytest.mark.parametrize("agent", NAMES)
def test_a_run_in_place_does_not_say_that_the_agent_keeps_to_a_worktree(agent):
    settings = Settings(agent=agent, in_place=True)
    said = "\n".join(briefing_of(Task(goal="Fix it"), settings, adapter_for(agent).rights))

    assert "in your checkout" in said
    assert "worktree" not in said
