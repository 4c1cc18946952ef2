"""The message of the commit that holds a task's work."""

from tilldone.rules.state import State
from tilldone.rules.text import counted, one_line
from tilldone.system.secrets import mask


def commit_message(state: State) -> str:
    """Name the task in the subject, and say in the body how far the work is proven."""
    subject = one_line(mask(state.task.title or state.task.goal), 72)
    tries = counted(len(state.iterations), "iteration")
    if not state.completed:
        return f"{subject}\n\nUnfinished work from tilldone run {state.id}, after {tries}."
    message = f"{subject}\n\nCompleted by tilldone run {state.id} in {tries}."
    if state.settings.verify:
        message += f"\nVerified by: {one_line(mask(state.settings.verify), 500)}"
    return message
