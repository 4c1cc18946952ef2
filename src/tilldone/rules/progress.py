"""What counts as progress, short of being done."""

import re

from tilldone.rules.state import Iteration, State

# The files in which agents keep notes and logs of their own, wherever in the project they lie.
_NOTES = re.compile(
    r"(^|/)(\w+[-_.])?(notes?|progress|todo|scratchpad|journal|worklog|handoff|handover)"
    r"([-_.][\w-]+)?\.(md|txt)$"
    r"|(^|/)(notes|\.agent|\.ralph)/.*\.(md|txt)$"
    r"|\.log$",
    re.IGNORECASE,
)


def progressed(state: State, now: Iteration) -> bool:
    """Tell whether the iteration made progress: by the verifier's word, or else by being new.

    While a classic loop's list has open items, being new is not enough: one must be closed.
    """
    if now.progressed is not None:  # judging it again does not change what the worker did
        return now.progressed
    if _closed_an_item(state, now) and state.head.tree not in state.known.seen:
        return True
    if now.review:
        return now.review.progressed
    if state.verifier_on:  # a review that is only remembered says nothing of this iteration
        return False
    if state.checklist and not state.checklist.was_closed(now.before.tree):
        return False
    return state.head.tree not in state.known.seen and not _wrote_only_notes(state, now)


def got_closer(state: State, iteration: Iteration, made_progress: bool) -> bool:
    """Tell whether more speaks for an iteration than that its files are new.

    The verifier said so, an item of the list was closed, or real changes came with a criterion
    that no worker had claimed.
    """
    if not made_progress:
        return False
    if state.verifier_on or iteration.review or _closed_an_item(state, iteration):
        return True
    earlier = state.iterations[: iteration.number - 1]
    return bool(_claimed([iteration]) - _claimed(earlier))


def may_be_within_an_item(state: State, iterations: list[Iteration]) -> bool:
    """Tell whether a classic loop's iterations changed more than its list and notes.

    One item may take several iterations, and only a judge can tell that from churn.
    """
    if state.checklist is None:
        return False
    paths = {
        path for each in iterations if each.checkpoint for path in each.checkpoint.files_changed
    }
    return any(path != state.checklist.path and not _NOTES.search(path) for path in paths)


def _closed_an_item(state: State, iteration: Iteration) -> bool:
    if state.checklist is None or iteration.checkpoint is None:
        return False
    return state.checklist.closed_an_item(iteration.before.tree, iteration.checkpoint.version.tree)


def _claimed(iterations: list[Iteration]) -> set[str]:
    return {text for each in iterations if each.checkpoint for text in each.checkpoint.claimed}


def _wrote_only_notes(state: State, now: Iteration) -> bool:
    """A file's name can mislead, so a change that verify noticed is never only a note."""
    if now.checkpoint is None or not now.checkpoint.files_changed:
        return False
    if not all(_NOTES.search(path) for path in now.checkpoint.files_changed):
        return False
    before = state.baseline
    if now.number > 1:
        before = state.iterations[now.number - 2].failed_check
    if before is None or before.passed:
        return now.failed_check is None
    return now.failed_check is not None and now.failed_check.fingerprint == before.fingerprint
