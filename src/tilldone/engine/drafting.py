"""Have an agent draft a plan, and send it back until it is one that can be run."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from tilldone.agents.adapter import Request
from tilldone.agents.process import AgentResult, run_agent
from tilldone.agents.registry import adapter_for
from tilldone.engine.request import RunRequest, require_installed, require_sound
from tilldone.engine.running import place_for
from tilldone.engine.steps.prompts import render
from tilldone.engine.workspace import Workspace
from tilldone.errors import BadInput, BrokenEnvironment, Refused
from tilldone.formats.reader import read_text
from tilldone.journal.store import Run, Store
from tilldone.project import toolchain
from tilldone.proof.verify import run_verify
from tilldone.rules.plan_validation import problems
from tilldone.rules.settings import COMMAND_AGENT, Settings
from tilldone.rules.text import encodable, head, one_line
from tilldone.system.files import read_tail, remove
from tilldone.system.private_git import agent_environment

DRAFTS = 3
DRAFT_FILE = "Plans.md"
DRAFT_LIMIT = 2**20


def draft_plan(order: RunRequest, goal: str, settings: Settings, say: Callable[[str], None]) -> str:
    """The text of a plan that parses, has no cycle, and whose verify commands all fail today."""
    require_sound(settings)
    require_installed(settings)
    draft, objections = "", list[str]()
    with _scratch(order, settings) as workspace:
        for number in range(1, (settings.max_iterations or DRAFTS) + 1):
            say(f"Draft {number}: the agent reads the repository.")
            said = head("\n".join(f"- {text}" for text in objections), 6000)
            values = {"goal": goal, "file": DRAFT_FILE, "draft": draft, "objections": said}
            draft = _ask(workspace, number, render("planner", {}, values))
            if not (objections := list(_objections(workspace, draft))):
                return draft
            for text in objections[:10]:
                say(f"  {one_line(text, 300)}")
    raise Refused(
        f"No draft was fit to run, so nothing was written. The last objection: {objections[0]}\n"
        "Say more about the goal, or allow more drafts with --max-iter."
    )


@contextlib.contextmanager
def _scratch(order: RunRequest, settings: Settings) -> Iterator[Workspace]:
    home = Store(order.repo).home
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="draft-", dir=home))
    run = Run("draft", folder, folder / "checkouts")
    try:
        workspace = Workspace(run, place_for(order.repo, run, settings, None)[0], lambda: settings)
        with workspace.guardian:
            yield workspace
    finally:
        remove(folder)


def _ask(workspace: Workspace, number: int, prompt: str) -> str:
    settings, base, folder = workspace.settings, workspace.place.base, workspace.run.logs(number)
    folder.mkdir(parents=True)
    workdir = workspace.clean_workdir(base.tree, base.commit, [folder])
    remove(workdir.cwd / DRAFT_FILE)
    request = Request(
        role="planner",
        prompt=encodable(prompt),
        prompt_file=folder / "prompt.md",
        root=workdir.root,
        cwd=workdir.cwd,
        iteration=number,
        model=settings.model,
        args=(*filter(None, [settings.agent_cmd]), *settings.agent_args),
        sandboxed=settings.sandbox,
    )
    request.prompt_file.write_text(request.prompt, encoding="utf-8")
    workdir = replace(workdir, env={**workdir.env, **agent_environment(workdir.root)})
    adapter = adapter_for(settings.agent or COMMAND_AGENT)(request)
    turn = run_agent(adapter, workdir, folder / "transcript.log", settings.timeout, lambda _: False)
    if turn.fault:
        raise BrokenEnvironment(turn.fault.message)
    return read_tail(workdir.cwd / DRAFT_FILE, DRAFT_LIMIT) or _from_message(turn, prompt)


def _from_message(turn: AgentResult, prompt: str) -> str:
    """An agent that wrote no file may have answered with the plan, perhaps in a code fence."""
    text = turn.message.replace(prompt.strip(), "")
    fenced = [block.partition("\n")[2] for block in text.split("```")[1::2] if "|" in block]
    return max(fenced, key=len, default=text).strip() + "\n"


def _objections(workspace: Workspace, draft: str) -> Iterator[str]:
    try:
        reading = read_text(draft, DRAFT_FILE)
    except BadInput as error:
        yield f"The draft cannot be read. {error}"
        return
    plan, base = reading.plan, workspace.place.base
    assert plan  # a file of that name is a plan, or an error
    yield from problems(plan, [task.id for task in plan.tasks])
    commands = {}
    for task in plan.tasks:
        if task.status != "open":
            yield f"Task {task.id} must have the status cc:TODO."
        if task.ralph and not task.verify:
            yield f"Task {task.id} is marked [ralph], but has no `Verify:` line under its row."
        if task.verify:
            commands[task.verify] = task.id
    workdir = workspace.clean_workdir(base.tree, base.commit)
    for command, name in commands.items():
        log = workspace.run.logs(0) / "verify.log"
        check = run_verify(workdir, command, log, workspace.settings.verify_timeout)
        if check.passed or check.timed_out:
            how = "already passes today, so it proves nothing" if check.passed else "never ends"
            yield f"The verify command of task {name} {how}: `{command}`"
        elif why := toolchain.why_verify_cannot_run(command, check, workdir, workspace.repo.root):
            yield f"The verify command of task {name} cannot run. {why}"
