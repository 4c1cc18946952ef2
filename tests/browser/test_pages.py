"""A page can be opened at any instant of a run."""

import contextlib

import pytest

from tests.support import simulation as sim
from tilldone.browser.pages import Pages
from tilldone.journal import log
from tilldone.journal.store import Store
from tilldone.rules import events as ev
from tilldone.rules.evidence import Tally, VerifyResult
from tilldone.rules.stream import Context, Fault
from tilldone.rules.task import Sign
from tilldone.system.repository import Repository


def eventful_run(**settings):
    counted = VerifyResult(exit_code=1, tests=Tally(1, 2), failing=("test_a",), excerpt="It fails.")
    run = sim.Simulation(criteria=["It works"], budget=10**6, max_time=10**6, **settings)
    run.record(ev.Progress(context=Context(10, 100)))
    run.play(
        ev.Faulted("claude", Fault("limit", "Slow down.")),
        sim.Attempt(checks=(counted,), end="timed_out", notes="Notes.", signs=(Sign("Care"),)),
        sim.Attempt(checks=(VerifyResult(exit_code=1, timed_out=True, tests=Tally()),), tokens=5),
    )
    for event in (ev.Steered("Go left."), ev.Asked("pause"), ev.StepStarted("rest")):
        run.record(event)
    run.record(ev.Asked("go_on"))
    run.play(sim.solved(proof=sim.CHEATED, cost=0.5), sim.Attempt(blocked="No key."))
    run.record(ev.Moved(ev.Version("moved", "moved"), "Rewound."))
    run.resume().play(sim.solved(verdict=sim.REJECTED), sim.solved())
    run.record(ev.Accepted(None))
    return run


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("settings", [{}, {"verify": None}])
def test_a_page_says_done_exactly_when_the_run_is(repo, live, settings):
    store, played = Store(Repository.around(repo.root)), eventful_run(**settings)
    run, pages, done = store.claim(repo.root / "records"), Pages(store, "token"), False
    with run.lock() if live else contextlib.nullcontext(), open(run.journal, "ab", 0) as journal:
        for event in played.events:
            journal.write(log.encode(event) + b"\n")
            if isinstance(event, ev.Stopped | ev.Moved):
                done = isinstance(event, ev.Stopped) and event.reason == "completed"
            page = pages.run(run.id)
            assert ("<strong>Done</strong>" in page) == done
            assert ('id="accept"' in page) == (done and not isinstance(event, ev.Accepted))
            assert live or 'id="stop"' not in page
    assert done
    for number in range(len(played.state.iterations) + 1):
        assert "There are no logs." in pages.part(run.id, str(number))
    assert "Git no longer has this work" in pages.part(run.id, "diff")
