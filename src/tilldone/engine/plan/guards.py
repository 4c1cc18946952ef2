"""Compare what a plan's guards say before and after some work. `rules/guarding.py` decides."""

from collections.abc import Sequence

from tilldone.engine.plan.checker import Checker
from tilldone.rules import events as ev
from tilldone.rules import guarding, landing
from tilldone.rules.guarding import GuardResult, Regression
from tilldone.rules.landing import Candidate, Failure


def merge_failure(checker: Checker, candidate: Candidate, merged: ev.Version) -> Failure | None:
    """Find the first guard that a task's merge makes worse."""
    plan = checker.plan
    for guard in landing.guards_to_run(plan, candidate.task):
        said = _broken_by_merge(checker, guard, candidate, merged)
        if said:
            # A guard that is red for other reasons cannot join the task's verify command.
            check = guard
            if not checker.guard_result(guard, plan.tip).passed:
                check = landing.never_run(guard)
            return Failure(check, said, is_the_tasks=True)
    return None


def turned_red(checker: Checker, version: ev.Version, guards: Sequence[str]) -> str | None:
    """Find a guard that passes on the plan's branch and fails on this version."""
    for guard in guards:
        is_red = not checker.guard_result(guard, version).passed
        if is_red and checker.guard_result(guard, checker.plan.head).passed:
            return guard
    return None


def accept_failure(checker: Checker, guard: str, base: ev.Version, new: ev.Version) -> str | None:
    """Say what of a guard breaks when the landed work, merged onto the user's `base`, is `new`."""
    plan = checker.plan
    agreed = landing.paths_of(plan.agreed)
    before = checker.guard_result(guard, base)
    start = checker.guard_result(guard, plan.base)
    end = checker.guard_result(guard, plan.head)
    # Tests that the plan removed were answered for when their task landed.
    amended = bool(start.passing - end.passing)

    def compare(now: GuardResult) -> Regression | None:
        broken = guarding.regression(before, now, amended=amended)
        return broken or guarding.loses_gains(start, end, now)

    said = checker.guard_failure(guard, new, compare)
    if said:
        return said
    return _broken_as_written(checker, guard, base, (base, new), agreed)


def _broken_by_merge(
    checker: Checker, guard: str, candidate: Candidate, merged: ev.Version
) -> str | None:
    plan = checker.plan
    before = checker.guard_result(guard, plan.tip)
    amended = bool(candidate.agreed) or _has_allowed_amendments(checker, guard, merged)
    may_wait = landing.may_leave_tests_red(plan, candidate.task, guard)

    def compare(after: GuardResult) -> Regression | None:
        if may_wait and before.passed and guarding.only_new_tests_fail(before, after):
            return None  # the branch stays behind until a later task has made them pass
        return guarding.regression(before, after, amended=amended)

    said = checker.guard_failure(guard, merged, compare)
    if said:
        return said
    original = landing.before_unjudged_change(plan)
    agreed = landing.paths_of(candidate.agreed)
    if original:
        agreed += landing.paths_of(plan.agreed)
    elif not candidate.changed_checks:
        return None
    return _broken_as_written(checker, guard, original or plan.tip, (plan.tip, merged), agreed)


def _has_allowed_amendments(checker: Checker, guard: str, merged: ev.Version) -> bool:
    """Tell whether the work amends a guard's checks, and only where the user allows it."""
    allow = checker.plan.settings.allow
    if not allow:
        return False
    tip = checker.plan.tip.tree
    amends = checker.put_back(guard, tip, merged.tree, ()).paths
    return bool(amends) and not checker.put_back(guard, tip, merged.tree, allow).paths


def _broken_as_written(
    checker: Checker,
    guard: str,
    original: ev.Version,
    step: tuple[ev.Version, ev.Version],
    agreed: Sequence[str],
) -> str | None:
    """Compare a step's two ends by the checks of `original`, but for the `agreed` paths."""

    def as_written(version: ev.Version) -> ev.Version:
        tree = checker.put_back(guard, original.tree, version.tree, checker.consented(agreed)).tree
        return ev.Version(version.commit, tree)

    old, new = map(as_written, step)
    if new == step[1]:
        return None
    before = checker.guard_result(guard, old)
    said = checker.guard_failure(
        guard, new, lambda after: guarding.regression(before, after, amended=True)
    )
    if said:
        return f"With its checks as they were written, {said}"
    return None
