"""The judges' steps. They work in the spare checkout, so they can run tests and change nothing."""

from tilldone.agents.instruction_files import instructs_an_agent
from tilldone.engine.steps.answers import Answer, read_answer, schema_of
from tilldone.engine.steps.calling import Call, Caller
from tilldone.engine.steps.prompts import judge_prompt
from tilldone.engine.workspace import Workspace
from tilldone.errors import SetupFailed
from tilldone.rules import events as ev
from tilldone.rules.evidence import Review, Verdict
from tilldone.rules.state import State
from tilldone.rules.stream import Role
from tilldone.rules.text import one_line

NoAnswer = ev.Unanswered | ev.Faulted


def review(state: State, workspace: Workspace, caller: Caller) -> ev.Reviewed | NoAnswer:
    """Ask the verifier whether the work is done, and whether this iteration brought it closer."""
    answer = _ask(state, workspace, caller, "verifier", Review)
    if isinstance(answer, Review):
        return ev.Reviewed(answer)
    return answer


def gate(state: State, workspace: Workspace, caller: Caller) -> ev.Gated | NoAnswer:
    """Ask the gate to approve or reject the work."""
    answer = _ask(state, workspace, caller, "gate", Verdict)
    if isinstance(answer, Verdict):
        return ev.Gated(answer)
    return answer


def _ask(
    state: State, workspace: Workspace, caller: Caller, role: Role, kind: type[Answer]
) -> Answer | NoAnswer:
    # A worker could instruct its own judge through these files, so the judge gets the base's.
    changes = workspace.repo.changes(state.base.tree, state.head.tree)
    put_back = {change.path: change.old for change in changes if instructs_an_agent(change.path)}
    tree = workspace.repo.with_entries(state.head.tree, list(put_back.items()))

    logs = caller.log_folder(role)
    prompt = judge_prompt(state, role, list(put_back))
    try:
        workdir = workspace.clean_workdir(tree, state.head.commit, [logs])
    except SetupFailed as failure:  # the work broke it, and that is for the judge to weigh
        workdir = workspace.spare_workdir([logs])
        prompt += f"\nSetting this checkout up failed: {one_line(str(failure), 600)}\n"
    if state.stretch.unanswered and state.stretch.unanswered[-1].role == role:
        prompt += "\nThe last answer could not be used. Keep exactly to those keys and types.\n"

    call = caller.call(role, prompt, workdir, logs, schema=schema_of(kind))
    trouble = _trouble(call, role)
    if trouble:
        return trouble
    try:
        return read_answer(call.result.message, kind, prompt)
    except ValueError as error:
        return ev.Unanswered(role, str(error))


def _trouble(call: Call, role: Role) -> NoAnswer | None:
    """Return the event for a judge that did not finish."""
    if call.out_of_budget:
        return ev.Unanswered(role, "the budget ran out", out_of_budget=True)
    faulted = call.faulted()
    if faulted:
        return faulted
    if call.result.finished:
        return None
    if call.result.exit.timed_out:
        return ev.Unanswered(role, "it ran out of time")
    return ev.Unanswered(role, call.crash(300))
