"""Ask for one more change to finished work. The command, the page and --from-pr all come here."""

import math
from collections.abc import Mapping

from tilldone.engine.lifecycle.open_run import OpenRun
from tilldone.engine.lifecycle.opening import open_run, tasks_named
from tilldone.engine.lifecycle.settling import settle_killed_accept
from tilldone.engine.request import with_options
from tilldone.errors import BadInput, Refused
from tilldone.formats.settings import checked
from tilldone.journal.follow import AnyState
from tilldone.journal.store import Run
from tilldone.rules import revising
from tilldone.rules.budget import Amount
from tilldone.rules.settings import Settings
from tilldone.rules.text import printable

TEXT_LIMIT = 20_000


def request_change(
    run: Run,
    text: str,
    options: Mapping[str, object] | None = None,
    *,
    task: str | None = None,
    branch: str | None = None,
) -> dict[str, object]:
    """Record the request, after which any resume carries it out. A refusal changes nothing.

    `run` may be a task of a plan, or `task` may name one. `options` are those of a resume, and the
    ones that it still needs are returned. `branch` is that of the pull request which the request
    comes from.

    The request is one event, so a kill leaves the run either finished as it was or reopened.
    """
    text = _checked_text(text)
    options = options or {}
    if checked(options).get("no_gate"):
        raise BadInput("Only the gate can check that the change was made. Leave out --no-gate.")
    whole = run.whole
    if whole.is_live():
        raise Refused(
            f'{whole.id} is running. Tell its workers with `tilldone steer "TEXT" {whole.id}`, '
            "or revise it once it has stopped."
        )
    with open_run(whole) as opened:
        settle_killed_accept(opened)
        task = _one_task(opened, run, task)
        if revising.is_under_way(opened.state, text, task):
            return dict(options)
        refusal = revising.why_not(opened.state, task, branch)
        if refusal:
            raise Refused(refusal)
        _require_able(opened, options)
        cap = checked(options).get("max_iterations")
        opened.record(revising.request(opened.state, text, task, branch, cap))
    # The cap is in the event. Given to a plan's resume as well, it would reach the other tasks.
    return {name: value for name, value in options.items() if not _sets_cap(name, value)}


def _checked_text(text: str) -> str:
    text = printable(text).strip()
    if not text:
        raise BadInput('Say what is to change: tilldone revise "also handle an empty list"')
    if len(text) > TEXT_LIMIT:
        raise BadInput(f"Ask in at most {TEXT_LIMIT:,} characters. Point to a file for more.")
    return text


def _one_task(opened: OpenRun, run: Run, task: str | None) -> str | None:
    named = tasks_named(opened, run, [task] if task else [])
    if len(named) > 1:
        raise BadInput(f"{run.id} is not task {task}. Name the task in one way only.")
    return next(iter(named), None)


def _sets_cap(name: str, value: object) -> bool:
    return "max_iterations" in checked({name: value})


def _require_able(opened: OpenRun, options: Mapping[str, object]) -> None:
    """Refuse what would stop the change at once, while the finished work is still finished."""
    settings = with_options(opened.state.settings, options)
    _require_budget(opened.state, settings)
    opened.require_resumable(settings)


def _require_budget(state: AnyState, settings: Settings) -> None:
    limits = Amount(
        tokens=settings.budget or math.inf,
        cost=settings.max_cost or math.inf,
        seconds=settings.max_time or math.inf,
    )
    if not limits.covers(state.usage, state.seconds):
        raise Refused(
            f"{state.id} has reached a limit, which is a total for the whole run. "
            "Give the change room with a higher --budget, --max-cost or --max-time."
        )
