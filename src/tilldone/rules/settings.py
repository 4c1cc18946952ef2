"""How a run is to go. Fixed when it starts; only `resume` changes them."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from tilldone.rules.task import Task

DEFAULT_ITERATIONS = 10
SPARE_ITERATIONS = 5  # beyond one for each open criterion
FIERCE_ITERATIONS = 20  # also the most in one stretch
# With a metric, most iterations are misses, and --patience ends a run that has stopped gaining.
EXPERIMENTS = 50
EXPERIMENTS_UNDER_A_BUDGET = 1000  # so that the user's own bound is the one that ends the run
DEFAULT_PATIENCE = 20
COMMAND_AGENT = "command"

Direction = Literal["minimize", "maximize"]


class Metric(NamedTuple):
    """A number to make better, and the command that prints it."""

    direction: Direction
    command: str


class Settings(Struct, frozen=True, kw_only=True):
    # Who works and who judges.
    agent: str | None = None
    agent_cmd: str | None = None
    agent_args: tuple[str, ...] = ()
    model: str | None = None
    judge: str | None = None
    judge_model: str | None = None
    escalate: str | None = None
    fallback: str | None = None
    # What counts as done.
    verify: str | None = None
    promise: str = "COMPLETE"
    until: str | None = None  # a classic loop's list, from the repository's root
    fierce: bool = False
    no_gate: bool = False
    protect: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    holdout: str | None = None
    on_mismatch: Literal["stop", "continue"] = "stop"
    # A number to make better. Only one of the two commands is set.
    minimize: str | None = None
    maximize: str | None = None
    target: float | None = None
    patience: int | None = None  # experiments in a row that are not kept
    # Bounds. Durations are in seconds.
    max_iterations: int | None = None
    budget: int | None = None
    max_cost: float | None = None
    max_time: float | None = None
    timeout: float = 30 * 60
    verify_timeout: float = 10 * 60
    idle_timeout: float = 15 * 60  # of an agent's event stream, while no command of its runs
    max_wait: float = 6 * 3600  # outlasts a five-hour usage window
    rotate_at: float = 0.8  # a share of the context window, or above 1 a number of tokens
    # Where the work happens.
    setup: str | None = None
    copy: tuple[str, ...] = ()
    sandbox: bool = False
    in_place: bool = False
    runs_dir: str = ".ralph/runs"
    notify: tuple[str, ...] = ()  # Apprise URLs, which are secrets, or $NAME of a variable
    # Plans.
    jobs: int = 1
    recheck_time: float = 120  # past this, earlier tasks' checks run in batches
    # Files whose text goes into prompts.
    worker_persona: str | None = None
    judge_persona: str | None = None
    learnings: str | None = None
    progress_doc: str | None = None
    prompts: str | None = None

    @property
    def metric(self) -> Metric | None:
        if self.minimize:
            return Metric("minimize", self.minimize)
        if self.maximize:
            return Metric("maximize", self.maximize)
        return None

    @property
    def most_misses(self) -> int:
        return self.patience or DEFAULT_PATIENCE

    @property
    def iteration_limit(self) -> int:
        if self.max_iterations:
            return self.max_iterations
        if self.metric and (self.budget or self.max_cost or self.max_time):
            return EXPERIMENTS_UNDER_A_BUDGET
        if self.metric:
            return max(EXPERIMENTS, self.most_misses)
        if self.fierce:
            return FIERCE_ITERATIONS
        return DEFAULT_ITERATIONS


def cap_for_criteria(task: Task, settings: Settings) -> int | None:
    """Return a cap with room for a task's open criteria, if the one in force has too little.

    It is for a task on which the user has put no cap.
    """
    if task.checklist:  # its cap is not fixed at the start
        return None
    needed = SPARE_ITERATIONS + sum(not criterion.done for criterion in task.criteria)
    if needed > settings.iteration_limit:
        return needed
    return None


def notify_urls(settings: Settings, environment: Mapping[str, str]) -> list[str]:
    """Return the URLs to notify, with each $NAME looked up.

    A variable that is not set gives none, so that a team can share one tilldone.toml.
    """
    urls = []
    for url in settings.notify:
        if url.startswith("$"):
            url = environment.get(url[1:], "")
        if url and url not in urls:
            urls.append(url)
    return urls
