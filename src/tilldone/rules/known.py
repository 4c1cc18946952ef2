"""What is known of each git tree, by its id, so that nothing is asked twice."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tilldone.rules.evidence import Amendment, Proof, Review, Verdict, VerifyResult


class GateView(NamedTuple):
    """What the gate had before it, besides the tree."""

    amendments: frozenset[Amendment]  # that it was asked to judge
    allow: tuple[str, ...]  # the user's --allow at the time


@dataclass
class KnownTrees:
    seen: set[str]  # coming back to one of these is no progress
    passed: dict[str, bool] = field(default_factory=dict)  # by verify
    failing: dict[str, tuple[str, ...]] = field(default_factory=dict)  # where it did not pass
    reviews: dict[str, Review] = field(default_factory=dict)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    views: dict[str, GateView] = field(default_factory=dict)  # for each of the verdicts

    def note_verify(self, tree: str, failure: VerifyResult | None) -> None:
        self.passed[tree] = failure is None
        self.failing.pop(tree, None)
        if failure:
            self.failing[tree] = failure.failing

    def disagrees_with(self, tree: str, checks: list[VerifyResult]) -> bool:
        """Tell whether verify has both passed and failed on this tree, these runs included."""
        results = {check.passed for check in checks}
        if results and tree in self.passed:
            results.add(self.passed[tree])
        return len(results) > 1

    def note_verdict(self, tree: str, verdict: Verdict, view: GateView) -> None:
        self.verdicts[tree] = verdict
        self.views[tree] = view

    def forget_outdated_verdict(self, tree: str, proof: Proof, allow: tuple[str, ...]) -> None:
        """Forget a verdict that answered another question than the one which this proof raises.

        An approval does not cover amendments that the gate was not asked about. A rejection may
        have been for amendments that the user has allowed since.
        """
        if tree not in self.verdicts:
            return
        view = self.views[tree]
        if self.verdicts[tree].approves:
            outdated = not view.amendments.issuperset(proof.amendments_to_judge)
        else:
            outdated = allow != view.allow and any(each.allowed for each in proof.amendments)
        if outdated:
            del self.verdicts[tree]
            del self.views[tree]
