"""The message of the commit that holds a task's work."""

import re
import textwrap

from tilldone.rules.state import Iteration, State
from tilldone.rules.task import Task
from tilldone.rules.text import counted, one_line
from tilldone.system.github import Address
from tilldone.system.secrets import mask
from tilldone.views import metric

SUBJECT_WIDTH = 72
_TRAILER = re.compile(r"[\w-]+: \S.*")
# What GitHub obeys in a message: words that close an issue, and marks that turn its checks off.
_CLOSING = re.compile(
    r"\b(close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+(?=[\w./-]*#\d|gh-\d|https?://)", re.I
)
_SKIPPING = re.compile(r"\[((?:skip|no) (?:ci|actions)|(?:ci|actions) skip)\]", re.I)


def commit_message(state: State) -> str:
    """Use the workers' own messages if they committed, and else a subject from the task."""
    messages = []
    for iteration in kept_iterations(state):
        messages += [commit.message for commit in iteration.worked.commits]
    text = "\n\n".join(dict.fromkeys(messages))
    return with_footer(state, text or subject(state.task))


def with_footer(state: State, message: str) -> str:
    """Add how far the work is proven. Trailers stay last, since git looks for them only there."""
    paragraphs = as_plain_text(state.task, message).split("\n\n")
    place = len(paragraphs)
    if place > 1 and all(map(_TRAILER.fullmatch, paragraphs[-1].splitlines())):
        place -= 1
    paragraphs.insert(place, footer(state))
    return "\n\n".join(paragraphs)


def footer(state: State) -> str:
    tries = counted(len(state.iterations), "iteration")
    if not state.completed:
        return f"Unfinished work from tilldone run {state.id}, after {tries}."
    lines = [f"Completed by tilldone run {state.id} in {tries}."]
    if state.settings.verify:
        lines.append(f"Verified by: {one_line(mask(state.settings.verify), 500)}")
    numbers = metric.metric_facts(state)
    if numbers:
        lines.append(metric.headline(numbers))
    if state.task.issue:
        lines.append(closing_line(state.task))
    return "\n".join(lines)


def closing_line(task: Task) -> str:
    """The words by which GitHub closes the task's issue, once the work is merged."""
    return f"Closes {Address.of(task.issue).reference}"


def subject(task: Task) -> str:
    """Name the task in one line, with no Markdown and no full stop, and cut between words."""
    text = task.title
    if not text or text.endswith("…"):  # the goal has what the title lost
        first_line = task.goal.strip().partition("\n")[0]
        text = re.split(r"(?<=\w\w\w)[.!?] (?=[A-Z])", first_line)[0]
    text = re.sub(r"^#+ ", "", one_line(mask(text), 1000))
    text = re.sub(r"(?<!\S)\*\*(\w[^*]*)\*\*", r"\1", text)
    text = as_plain_text(task, re.sub(r"(?<=\w)\.$", "", text))
    shortened = textwrap.shorten(text, SUBJECT_WIDTH, placeholder="…", break_on_hyphens=False)
    if len(shortened) < SUBJECT_WIDTH // 2:  # it is short, or one long word would be lost
        return one_line(text, SUBJECT_WIDTH)
    return shortened


def as_plain_text(task: Task, text: str) -> str:
    """Keep words that may come from an issue's author from acting as commands to GitHub."""
    if not task.issue:
        return text
    return _SKIPPING.sub(r"(\1)", _CLOSING.sub(r"\1 issue ", text))


def kept_iterations(state: State) -> list[Iteration]:
    """List the iterations whose changes are in the work, which those that were rewound are not."""
    changing = [each for each in state.iterations if each.changed]
    kept = []
    wanted = state.result.tree
    while changing:
        iteration = changing.pop()
        assert iteration.checkpoint
        earlier = {iteration.before.tree, *(each.before.tree for each in changing)}
        if wanted == iteration.checkpoint.version.tree or wanted not in earlier:
            kept.append(iteration)
            wanted = iteration.before.tree
    return kept[::-1]
