"""Which of a run's findings stop counting when it is resumed with other settings.

Other checks may give the work as it stands another result, and finding that out needs no new
worker. So the findings that depend on a changed setting are forgotten, and the loop gathers them
again before it does anything else.

The journal holds only the new settings, so this rule runs each time that a journal is folded.
Changing it therefore changes the state of runs that are already stored.
"""

from typing import Literal

from tilldone.rules.events import Revised, Stopped
from tilldone.rules.settings import Settings
from tilldone.rules.task import Criterion

# What the first worker after `tilldone revise` is told.
ONE_MORE_CHANGE = (
    "The work was finished, and the user has asked for one more change, which is the last "
    "criterion. Make that change, and keep the rest working."
)

Outdated = Literal[
    "results",  # all that verify and the judges said of any tree, the baseline included
    "failures",  # only that verify failed on a tree
    "decision",  # the last iteration's proof, verdict and decision
]


def outdated_by(before: Settings, after: Settings, ending: Stopped | None) -> set[Outdated]:
    """Tell what a change of settings outdates. `ending` is a stop that is decided but not made."""
    outdated: set[Outdated] = set()
    if (before.verify, before.setup) != (after.verify, after.setup):
        outdated.update(("results", "decision"))
    if before.verify_timeout != after.verify_timeout:
        # A verify that only needed more time must not look flaky when it passes.
        outdated.add("failures")
    if _proof_settings(before) != _proof_settings(after):
        outdated.add("decision")
    if ending is not None and ending.reason == "completed":
        # The run was about to complete, and the new settings may ask for more, such as a gate.
        outdated.add("decision")
    return outdated


def criterion_for(revised: Revised) -> Criterion:
    """Word a request as a criterion. A reviewer may well ask for what the task itself ruled out."""
    return Criterion(f"Asked for in review, and overruling anything above: {revised.text}")


def _proof_settings(settings: Settings) -> tuple[object, ...]:
    return settings.allow, settings.protect, settings.holdout
