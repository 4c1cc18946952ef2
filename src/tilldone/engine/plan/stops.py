"""Turn an error that a task met into its stop, so that it does not end the whole plan."""

from tilldone.errors import BrokenEnvironment, SetupFailed
from tilldone.rules import events as ev
from tilldone.system.git import GitFailed


def stop_for_error(task: str, error: BrokenEnvironment | OSError) -> ev.TaskStopped:
    """Stop a task, and leave it open.

    Git, a file or the setup may fail over something in this task's files. Any other fault, such as
    a network that is down, would meet the next task too, so it halts the plan.
    """
    may_be_the_tasks = isinstance(error, GitFailed | SetupFailed | OSError)
    return ev.TaskStopped(task, "blocked", str(error), halts=not may_be_the_tasks, outside=True)
