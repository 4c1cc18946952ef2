"""What the loop tells the next worker about an iteration: signs that last, and remarks."""

from tilldone.rules import gutter
from tilldone.rules.assessment import Assessment
from tilldone.rules.checklist import ListHistory
from tilldone.rules.signs import learned
from tilldone.rules.task import Sign
from tilldone.rules.text import counted


def dead_end_signs(seen: Assessment) -> list[Sign]:
    """Return a sign if the present approach should be given up."""
    now = seen.now
    if gutter.needs_warning(seen):
        name = gutter.failure_name(seen)
        advice = f'Several attempts left "{name}" as it was. Find its cause before editing again.'
        return [learned(f"Repeated failure: {name}", f"When you see: {name}", advice, now.number)]
    if now.worked.claims.gutter:
        tried = now.worked.summary or "the last approach"
        advice = f"A worker found this to be a dead end; try another way: {tried}"
        return [learned("A dead end", "When choosing an approach", advice, now.number)]
    return []


def false_report_signs(seen: Assessment) -> list[Sign]:
    """Return a sign if the worker's report was false and the run goes on all the same."""
    if not seen.false_report or seen.state.settings.on_mismatch != "continue":
        return []
    advice = "Run the exact verify command after your last edit, and report its real exit code."
    return [learned("Report only what you ran", "When writing the report", advice, seen.now.number)]


def remarks(seen: Assessment) -> list[str]:
    """Say why the iteration did not count as done, where the worker may think that it did."""
    said = []
    if seen.facts.flaky and seen.now.failed_check:
        said.append(
            "Verify gave different results on the same files, and failed too often to count as "
            "passing. It is flaky, or depends on something that is not committed."
        )
    if seen.state.checklist:
        return [*said, *_about_the_list(seen, seen.state.checklist)]
    if seen.state.verifier_on or seen.state.search or seen.facts.loop_done:
        return said
    return [*said, *_about_the_promise(seen)]


def _about_the_promise(seen: Assessment) -> list[str]:
    said = []
    claims = seen.now.worked.claims
    if claims.near_miss:
        said.append(f"The promise did not count: {claims.near_miss}.")
    if seen.now.failed_check:
        if claims.promised:
            said.append("The promise was made, but verify fails.")
    elif not claims.promised and not claims.blocked:
        said.append(
            "Verify passes, and the last worker did not say that the task is done. Compare the "
            "work with the task, and go on with whatever is missing."
        )
    return said


def _about_the_list(seen: Assessment, history: ListHistory) -> list[str]:
    """A classic loop's prompt sends the worker to the list, so say when that is not enough."""
    if history.now.trouble:
        base = seen.state.base.commit[:12]
        return [
            f"{history.now.trouble} Put the list back, with what is done ticked. "
            f"`git log -p {base}..HEAD -- {history.path}` shows what it held."
        ]
    if history.is_closed:
        return [
            f"Nothing in {history.path} is open, but the work is not done until what is said here "
            "is put right."
        ]
    if seen.now.worked.claims.promised:
        left = counted(len(history.open), "open item")
        return [f"A promise does not end this loop: {history.path} still has {left}."]
    return []
