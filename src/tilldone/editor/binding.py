"""Which conversation a checkout's loop belongs to. Every hook reads this, so it imports little."""

import json
import os

FILE_NAME = "tilldone-chat.json"
SEEN = "chat.jsonl"  # in the run's folder, for as long as a chat has the run


class Binding:
    """Ties a run to the conversation that does its work.

    It is stored in the git folder, where no `git clean` reaches it and no commit takes it.
    It is a plain class because importing `dataclasses` would slow every hook.
    """

    editor: str
    conversation: str
    run: str
    resumes: int  # any more, and someone else has taken the run
    seen: str  # the file that collects what happens in this turn
    context_log: str
    transcript_offset: int  # where this turn begins
    tokens: int  # what earlier turns read, estimated
    briefed: bool  # it is certain that the chat was given the prompt

    def __init__(self, **facts: object) -> None:
        vars(self).update(facts)

    def note(self, fact: dict[str, object]) -> None:
        """Add to what is known of this turn."""
        append(self.seen, json.dumps(fact) + "\n")

    @property
    def briefing_file(self) -> str:
        """The file in which the prompt waits for a chat that may not have been given it."""
        return f"{self.seen}.briefing"

    def take_briefing(self) -> str:
        """Return the prompt that waits, if any. Of hooks that run side by side, one gets it."""
        try:
            with open(self.briefing_file, encoding="utf-8") as file:
                os.unlink(self.briefing_file)
                return file.read()
        except FileNotFoundError:
            return ""


def binding_in(folder: str) -> Binding | None:
    """The binding of the checkout around the folder. None if it has none that can be read."""
    try:
        with open(path_for(folder), "rb") as file:
            return Binding(**json.loads(file.read(65536)))
    except (OSError, ValueError, TypeError):
        return None


def unbind(folder: str, bound: Binding | None) -> None:
    """Remove the binding and its notes, unless another chat has taken the loop since."""
    if bound is None:
        return
    current = binding_in(folder)
    if current is None or vars(current) != vars(bound):
        return
    for path in (path_for(folder), bound.seen, bound.briefing_file):
        if os.path.exists(path):
            os.unlink(path)


def path_for(folder: str) -> str:
    """Where the binding is stored. Running git would cost more than the rest of a hook."""
    folder = os.path.realpath(folder)
    dot_git = os.path.join(folder, ".git")
    while not os.path.exists(dot_git):
        if folder == os.path.dirname(folder):
            raise FileNotFoundError(dot_git)
        folder = os.path.dirname(folder)
        dot_git = os.path.join(folder, ".git")
    if os.path.isfile(dot_git):  # a linked worktree or a submodule
        with open(dot_git, "rb") as file:
            named = os.fsdecode(file.read(4096)).removeprefix("gitdir:").strip()
        dot_git = os.path.join(folder, named)
    return os.path.join(dot_git, FILE_NAME)


def append(path: str, text: str) -> None:
    """Append in one write, as hooks run side by side. A file that is gone is not made again."""
    try:
        file = os.open(path, os.O_WRONLY | os.O_APPEND)
    except OSError:
        return
    os.write(file, text.encode(errors="replace"))
    os.close(file)
