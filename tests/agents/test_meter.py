"""The running total of one agent process."""

from pathlib import Path

import pytest

from tilldone.agents.adapter import Request
from tilldone.agents.claude import Claude
from tilldone.agents.meter import Meter
from tilldone.agents.prices import price
from tilldone.rules.stream import Fault, Spent, SubagentSpent
from tilldone.rules.usage import Usage


def measured(events, **options):
    here = Path()
    request = Request(role="worker", prompt="", prompt_file=here, root=here, cwd=here, **options)
    meter = Meter(Claude(request))
    seen = [*meter.measure(events), *meter.close()]
    return meter.usage, [event.kind for event in seen if isinstance(event, Fault)]


def test_each_subagent_counts_once_at_the_price_of_its_own_model():
    small, large = Usage(output=10), Usage(output=1000)
    cheap = "claude-haiku-4-5"
    events = [SubagentSpent("a", small, cheap), Spent(small), SubagentSpent("a", large, cheap)]
    usage, _ = measured(events, model="claude-opus-4-5")

    assert usage.output == 1010
    assert usage.cost == pytest.approx(price(small, "claude-opus-4-5") + price(large, cheap))


@pytest.mark.parametrize(("max_cost", "faults"), [(None, []), (1.0, ["fatal"])])
def test_a_cost_of_zero_for_an_unpriced_model_is_no_figure(max_cost, faults):
    free = Spent(Usage(output=1000, cost=0))
    assert measured([free], model="house/made", max_cost=max_cost) == (Usage(output=1000), faults)
