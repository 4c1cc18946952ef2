"""Have an agent draft a plan, and send it back until it is one that can be run."""

import contextlib
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tilldone.agents.registry import adapter_for
from tilldone.engine.agent_call import Job, call_agent
from tilldone.engine.places import place_for
from tilldone.engine.preflight import require_installed, require_sound
from tilldone.engine.request import RunRequest
from tilldone.engine.steps.templating import render
from tilldone.engine.workspace import Workspace
from tilldone.errors import BadInput, BrokenEnvironment, Refused
from tilldone.formats.reader import read_text
from tilldone.journal.store import Run, Store
from tilldone.project import toolchain
from tilldone.proof.verify import run_verify
from tilldone.rules.plan_validation import problems
from tilldone.rules.settings import Settings
from tilldone.rules.steps import main_agent
from tilldone.rules.task import Plan, Task
from tilldone.rules.task_selection import select_tasks
from tilldone.rules.text import head, listed, one_line
from tilldone.system.files import read_tail, remove

DRAFTS = 3
DRAFT_FILE = "Plans.md"
DRAFT_LIMIT = 2**20


def draft_plan(
    request: RunRequest, goal: str, settings: Settings, say: Callable[[str], None]
) -> str:
    """Return the text of a plan that holds the goal, and of which a run would take every task."""
    require_sound(settings)
    require_installed(settings)
    drafts = settings.max_iterations or DRAFTS
    draft = ""
    objections: list[str] = []
    with _scratch_workspace(request, settings) as workspace:
        for number in range(1, drafts + 1):
            say(f"Draft {number}: the agent reads the repository.")
            draft = _ask(workspace, number, _prompt(goal, draft, objections))
            objections = _objections(workspace, draft, goal)
            if not objections:
                return _with_goal(draft, goal)
            for text in objections[:10]:
                say(f"  {one_line(text, 300)}")
    raise Refused(
        f"No draft was fit to run, so nothing was written. The last objection: {objections[0]}\n"
        "Say more about the goal, or allow more drafts with --max-iter."
    )


@contextlib.contextmanager
def _scratch_workspace(request: RunRequest, settings: Settings) -> Iterator[Workspace]:
    """Make a workspace that belongs to no stored run, and remove it afterwards."""
    home = Store(request.repo).home
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="draft-", dir=home))
    run = Run("draft", folder, folder / "checkouts")
    try:
        place, _ = place_for(request.repo, run, settings, None)
        workspace = Workspace(run, place, lambda: settings)
        with workspace.guardian:
            yield workspace
    finally:
        remove(folder)


def _prompt(goal: str, draft: str, objections: list[str]) -> str:
    bullets = "\n".join(f"- {text}" for text in objections)
    values = {"goal": goal, "file": DRAFT_FILE, "draft": draft, "objections": head(bullets, 6000)}
    return render("planner", {}, values)


def _ask(workspace: Workspace, number: int, prompt: str) -> str:
    """Have a fresh agent write a draft in a clean checkout, and return its text."""
    base = workspace.place.base
    logs = workspace.run.logs(number)
    logs.mkdir(parents=True)
    workdir = workspace.clean_workdir(base.tree, base.commit, [logs])
    file = workdir.cwd / DRAFT_FILE
    remove(file)  # a plan that the project already has must not pass for the draft
    job = Job("planner", prompt, workdir, logs, iteration=number)
    result = call_agent(job, main_agent(workspace.settings), workspace, adapter_for)
    if result.fault:
        raise BrokenEnvironment(result.fault.message)
    return read_tail(file, DRAFT_LIMIT) or _draft_in_message(result.message, prompt)


def _draft_in_message(message: str, prompt: str) -> str:
    """Take the plan from the answer of an agent that wrote no file.

    It is the longest code block that holds a table, or else the whole answer.
    """
    text = message.replace(prompt.strip(), "")
    tables = []
    for block in text.split("```")[1::2]:  # every second piece is inside a fence
        if "|" in block:
            _language, _, content = block.partition("\n")
            tables.append(content)
    return max(tables, key=len, default=text).strip() + "\n"


def _with_goal(draft: str, goal: str) -> str:
    """Add the goal to a plan, in a fence, so that no box or table in it is read as a task."""
    longest = max(map(len, re.findall("`+", goal)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{draft.rstrip()}\n\n## The goal\n\n{fence}text\n{goal.strip()}\n{fence}\n"


def _objections(workspace: Workspace, draft: str, goal: str) -> list[str]:
    """List the reasons why a draft cannot be run, in words for the agent."""
    try:
        reading = read_text(draft, DRAFT_FILE)
    except BadInput as error:
        return [f"The draft cannot be read. {error}"]
    plan = reading.plan
    assert plan  # a file of that name is a plan, or an error
    return [
        *problems(plan, [task.id for task in plan.tasks]),
        *reading.warnings,  # each is about something that was left out or guessed at
        *_objections_to_rows(plan),
        *_objections_to_commands(workspace, plan, goal),
    ]


def _objections_to_rows(plan: Plan) -> Iterator[str]:
    for task in plan.tasks:
        if task.status != "open":
            yield f"Task {task.id} must have the status cc:TODO."
    left_alone = select_tasks(plan, picked=(), everything=False, jobs=1).left_alone
    unmarked = [task.id for task in left_alone if task.status == "open"]
    if unmarked:
        yield (
            f"A run would leave out {listed(unmarked, 20)}, as only other tasks are marked "
            "[ralph]. Remove every such mark."
        )


def _objections_to_commands(workspace: Workspace, plan: Plan, goal: str) -> Iterator[str]:
    """Run each verify command on today's files. All must run, and a task's own must fail."""
    base = workspace.place.base
    workdir = workspace.clean_workdir(base.tree, base.commit)
    suite = toolchain.suggest_verify(workdir.cwd)
    if suite and not plan.verify:
        yield (
            "Nothing runs the whole test suite. Put a `Verify:` line for it above the table. "
            f"It seems to be: {suite}"
        )
    own = {task.verify for task in plan.tasks}
    asked = _all_that_is_asked(goal, plan.tasks)
    log = workspace.run.logs(0) / "verify.log"
    for command, subject in _named_commands(plan).items():
        check = run_verify(workdir, command, log, workspace.settings.verify_timeout)
        why = toolchain.why_verify_cannot_run(command, check, workdir, workspace.repo.root, asked)
        if why:
            yield f"{subject} cannot run. {why}"
        elif check.timed_out:
            yield f"{subject} never ends: `{command}`"
        elif check.passed and command in own:
            yield f"{subject} already passes today, so it proves nothing: `{command}`"


def _named_commands(plan: Plan) -> dict[str, str]:
    """Each verify command, with the words by which an objection names it."""
    names = {}
    for task in plan.tasks:
        if task.verify:
            names[task.verify] = f"The verify command of task {task.id}"
    if plan.verify:
        names.setdefault(plan.verify, "The plan's verify command")
    return names


def _all_that_is_asked(goal: str, tasks: Sequence[Task]) -> str:
    """Join the goals, since one task may add the script that another's verify command runs."""
    return "\n".join([goal, *(task.goal for task in tasks)])
