"""Everything that can happen in a run. The journal is a list of these, and the only state.

Journals outlive releases: add events and fields with defaults, and never rename or remove one.
"""

from typing import Literal

from msgspec import Struct

from tilldone.rules.claims import Claims
from tilldone.rules.evidence import (
    CheckGroup,
    Measurement,
    NumberSource,
    Proof,
    Review,
    Verdict,
    VerifyResult,
)
from tilldone.rules.settings import Settings
from tilldone.rules.stream import Context, Fault, Role
from tilldone.rules.task import ListItem, Sign, Task
from tilldone.rules.usage import Usage

FORMAT = 1

Step = Literal[
    "prepare", "baseline", "work", "checkpoint", "list", "verify", "review", "prove", "gate",
    "wait", "rest", "measure", "restore",
]  # fmt: skip
StopReason = Literal[
    "completed", "verify_mismatch", "blocked", "needs_review", "gate_rejected", "stuck",
    "stagnation", "gutter", "budget_exhausted", "max_iterations", "agent_error", "interrupted",
]  # fmt: skip
WorkerEnd = Literal["finished", "crashed", "timed_out", "cut_off", "rotated", "gutter"]


class Version(Struct, frozen=True):
    commit: str
    tree: str


class Place(Struct, frozen=True, kw_only=True):
    root: str  # the user's checkout
    subdir: str  # the folder that they were in, from the root
    base: Version  # what they saw, uncommitted files included
    branch: str
    worktree: str
    task_file: str | None = None
    origin: str | None = None  # in a plan: the tree that the user's dependencies fit


class Lessons(Struct, frozen=True):
    """What other work learned: the landed tasks of a plan, or a failed run of the same task."""

    signs: tuple[Sign, ...] = ()
    notes: tuple[str, ...] = ()  # the most useful first


class SecretPlace(Struct, frozen=True):
    """Where the work holds a secret, so that a process without the run's variables can mask it."""

    blob: str
    start: int  # in bytes
    end: int


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Each kind of event names its tag, which is what the journal stores."""

    at: float = 0  # seconds since the epoch, set by the journal
    slept: float = 0  # how much of the time since the last event the machine slept; likewise


class RunStarted(Event, tag="run_started", frozen=True, kw_only=True):
    format: int
    id: str
    task: Task
    settings: Settings
    place: Place
    texts: dict[str, str] = {}  # personas, learnings and templates, as they were at the start
    warnings: tuple[str, ...] = ()
    lessons: Lessons = Lessons()
    overview: str = ""  # in a plan: what had landed when it began, and what was still to come
    secret_names: tuple[str, ...] = ()  # of the variables that held one; set by the journal


class StepStarted(Event, tag="step_started", frozen=True):
    step: Step


class Progress(Event, tag="progress", frozen=True):
    """Written while a step runs, so that a kill loses neither its spending nor its time."""

    usage: Usage | None = None  # this step's running total
    context: Context | None = None
    activity: str = ""


class Prepared(Event, tag="prepared", frozen=True):
    warnings: tuple[str, ...] = ()


class Baselined(Event, tag="baselined", frozen=True):
    check: VerifyResult
    warnings: tuple[str, ...] = ()
    checks: tuple[CheckGroup, ...] = ()  # the files that the proof will hold the work to


class WorkerCommit(Struct, frozen=True):
    """A commit that a worker made in its own git folder."""

    tree: str
    message: str


class Worked(Event, tag="worked", frozen=True, kw_only=True):
    end: WorkerEnd
    summary: str = ""
    claims: Claims = Claims()
    detail: str = ""  # why it crashed, or what it was doing when it was ended
    notes: str | None = None  # only when it changed them
    signs: tuple[Sign, ...] = ()
    reads: tuple[tuple[str, int], ...] = ()  # what went into its context, in bytes
    commits: tuple[WorkerCommit, ...] = ()  # oldest first


class Checkpointed(Event, tag="checkpointed", frozen=True):
    version: Version
    files_changed: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    left_out: str = ""  # says so, while the task file holds an edit that cannot be work
    claimed: tuple[str, ...] = ()  # the open criteria that workers have ticked, by their text
    added: tuple[str, ...] = ()  # the titles that the worker added to its copy of the plan
    secrets: tuple[SecretPlace, ...] = ()


class Listed(Event, tag="listed", frozen=True):
    """A classic loop's list, as the newest tree has it."""

    items: tuple[ListItem, ...] = ()
    trouble: str = ""  # why it cannot be taken for the list, such as that it is gone
    warnings: tuple[str, ...] = ()


class Verified(Event, tag="verified", frozen=True):
    check: VerifyResult


class BaseMeasured(Event, tag="base_measured", frozen=True, kw_only=True):
    measurement: Measurement
    source: NumberSource
    protected: tuple[str, ...] = ()  # the measuring command's scripts and data, to be shown
    warnings: tuple[str, ...] = ()


class Measured(Event, tag="measured", frozen=True):
    """An experiment against the best tree, or for the final figure, that tree against the base."""

    measurement: Measurement
    final: bool = False


class Restored(Event, tag="restored", frozen=True):
    """After an experiment that was not kept, the best tree is committed anew on top of it."""

    version: Version


class Reviewed(Event, tag="reviewed", frozen=True):
    review: Review


class Proved(Event, tag="proved", frozen=True):
    proof: Proof


class Gated(Event, tag="gated", frozen=True):
    verdict: Verdict


class Unanswered(Event, tag="unanswered", frozen=True):
    """A judge ended without a usable answer."""

    role: Role
    why: str
    out_of_budget: bool = False


class Denial(Struct, frozen=True):
    """A tool that an agent was not allowed to use."""

    tool: str
    count: int
    remedy: str


class Noted(Event, tag="noted", frozen=True, kw_only=True):
    """What the user should know of one call of an agent."""

    warnings: tuple[str, ...] = ()
    denials: tuple[Denial, ...] = ()


class Faulted(Event, tag="faulted", frozen=True):
    agent: str
    fault: Fault


class FellBack(Event, tag="fell_back", frozen=True):
    limited: str
    agent: str


class Waiting(Event, tag="waiting", frozen=True):
    until: float
    reason: str


class Waited(Event, tag="waited", frozen=True):
    pass


class Decided(Event, tag="decided", frozen=True, kw_only=True):
    iteration: int
    progressed: bool
    loop_done: bool = False
    flaky: bool = False
    failure: str = ""  # a fingerprint
    new_approach: bool = False
    signs: tuple[Sign, ...] = ()
    remarks: tuple[str, ...] = ()  # for the next worker
    stop_reason: StopReason | None = None
    detail: str = ""
    proof: Proof | None = None  # what the proof comes to, with or without a gate for its amendments
    kept: bool | None = None  # with --minimize or --maximize: it is the best tree from now on


class Stopped(Event, tag="stopped", frozen=True):
    reason: StopReason
    detail: str = ""
    cause: Literal["", "max_wait"] = ""  # where the reason alone does not tell the remedy


class Resumed(Event, tag="resumed", frozen=True):
    settings: Settings
    secret_names: tuple[str, ...] = ()  # as in `RunStarted`


class Revised(Event, tag="revised", frozen=True, kw_only=True):
    """The user asks for one more change to finished work. In a plan it becomes a task."""

    text: str
    max_iterations: int  # the cap from now on; in a plan, that of the new task
    tasks: tuple[str, ...] = ()  # in a plan: those whose work is to change
    branch: str | None = None  # the pull request's, if the work has gone to one


class Steered(Event, tag="steered", frozen=True):
    text: str
    now: bool = False  # restart the current worker
    task: str | None = None  # in a plan: the only task that is to hear it


class Asked(Event, tag="asked", frozen=True):
    """What the user asks of the run. It takes effect once the current iteration is over."""

    action: Literal["pause", "go_on", "stop"]


class Moved(Event, tag="moved", frozen=True):
    """The work goes on from another tree: an earlier checkpoint, or a merge with a new base."""

    version: Version
    remark: str  # for the next worker
    base: Version | None = None
    overview: str = ""  # in a plan: as in `RunStarted`, for the new base
    secrets: tuple[SecretPlace, ...] = ()
    delivered: bool = False  # the branch of its pull request holds this version already
    edited: bool = False  # the files were found like this, and nobody asked for a rewind


class SpentElsewhere(Event, tag="spent_elsewhere", frozen=True):
    """The running totals of the rest of a plan, whose budget this run shares."""

    usage: Usage
    seconds: float = 0


class Accepting(Event, tag="accepting", frozen=True):
    commit: str
    branch: str | None = None  # as in `Accepted`
    tasks: dict[str, str] = {}  # likewise


class Accepted(Event, tag="accepted", frozen=True):
    commit: str | None  # None when the work went to the files alone
    done: bool = True
    branch: str | None = None  # when it went to a new branch, not to the checkout
    empty: bool = False  # there was no work, or `commit` held it already
    tasks: dict[str, str] = {}  # a plan's that were taken, each with its commit; none means all


class Published(Event, tag="published", frozen=True, kw_only=True):
    """A pull request was opened, or a revision was pushed to it."""

    url: str
    remote: str
    branch: str
    commit: str  # that was pushed


class Discarded(Event, tag="discarded", frozen=True):
    pass


# A plan has a journal of its own, and each of its tasks has one like any run's.


class PlanStarted(Event, tag="plan_started", frozen=True, kw_only=True):
    format: int
    id: str
    tasks: tuple[Task, ...]  # those to run; `depends` names only tasks that were not done
    left_alone: tuple[Task, ...] = ()
    groups: tuple[tuple[str, ...], ...] = ()  # run one after another
    settings: Settings
    place: Place
    texts: dict[str, str] = {}
    warnings: tuple[str, ...] = ()
    builds_on: tuple[str, ...] = ()  # earlier runs whose unaccepted work is in its base
    fleet: dict[str, str] = {}  # where it runs, if not on this machine
    guards: tuple[str, ...] = ()  # the plan's own checks, which no merge may make worse
    passages: tuple[str, ...] = ()  # prose that its tasks share; see `Task.context`
    lessons: dict[str, Lessons] = {}  # from failed runs, by task
    done_before: tuple[Task, ...] = ()  # the last few that its file had as done, by id and title


class TaskStarted(Event, tag="task_started", frozen=True):
    task: str


class TaskStopped(Event, tag="task_stopped", frozen=True):
    """It did not complete. If it `halts` the plan, the other tasks would fare no better."""

    task: str
    reason: StopReason
    detail: str = ""
    halts: bool = False
    outside: bool = False  # the cause may be the machine or the agent, so the task stays open


class Merged(Event, tag="merged", frozen=True):
    """On top of the merge queue. Later tasks build on it, but the branch waits for `Landed`."""

    task: str
    version: Version
    changed_checks: bool = False
    lessons: Lessons = Lessons()  # for the tasks that start later


class Landed(Event, tag="landed", frozen=True):
    """Every check passes on all that is merged."""

    seconds: float  # that those checks take


class Returned(Event, tag="returned", frozen=True):
    """The queue gave a task back: to wait for a dependency, or with something to put right."""

    task: str
    moved: Moved | None = None
    tree: str = ""  # that it had offered
    check: str | None = None  # that fails, and that it must now pass too
    conflicts: tuple[str, ...] = ()


class RolledBack(Event, tag="rolled_back", frozen=True):
    """A batch failed this check. Its tasks queue again, each to be tried against it."""

    check: str


class Flaked(Event, tag="flaked", frozen=True):
    """In the merge queue, a check both failed and passed on one tree."""

    task: str
    check: str
    runs: tuple[bool, ...] = ()  # whether each run passed
    tests: tuple[str, ...] = ()


class Crowded(Event, tag="crowded", frozen=True):
    """A check failed beside others and passed alone. From now on they run one at a time."""

    task: str
    check: str


class Unguarded(Event, tag="unguarded", frozen=True):
    """A guard is red and names no passing test, so it guards nothing until it passes."""

    check: str
    excerpt: str = ""


RunEvent = (
    RunStarted | StepStarted | Progress | Prepared | Baselined | Worked | Checkpointed | Verified
    | Reviewed | Proved | Gated | Unanswered | Faulted | FellBack | Waiting | Waited | Decided
    | Stopped | Resumed | Steered | Asked | Moved | SpentElsewhere | Accepting | Accepted
    | Discarded | PlanStarted | TaskStarted | TaskStopped | Merged | Landed | Returned | RolledBack
    | Listed | Noted | Flaked | Crowded | Unguarded | Revised | BaseMeasured | Measured | Restored
    | Published
)  # fmt: skip
