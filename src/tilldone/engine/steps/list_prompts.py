"""What the prompts of a classic loop say about its list."""

from tilldone.rules.checklist import ListHistory
from tilldone.rules.text import head

ITEMS_BYTES = 100_000

_WORDS = {"open": "still open", "done": "ticked", "skip": "set aside"}


def for_a_judge(history: ListHistory, base_commit: str) -> str:
    """List every item that was ever in the list. The removed come first, as the file lacks them."""
    lines = [f"- (removed when {_WORDS[item.status]}) {item.text}" for item in history.removed]
    lines += [f"- ({_WORDS[item.status]}) {item.text}" for item in history.now.items]
    parts = [
        f"The task above was given to one worker after another, and they edited {history.path} as "
        "they went. The work is the whole of that list, even if the task says to do one thing. "
        "These are all the items that were ever in it. A tick is only a worker's claim. An item "
        "that was removed or set aside must be done too, unless it was reworded, the user had set "
        "it aside, or the repository shows that it is not needed.",
        history.now.trouble,
        head("\n".join(lines), ITEMS_BYTES),
        f"`git log -p {base_commit}..HEAD -- {history.path}` shows each edit of the list, and "
        "with the file itself it has whatever is cut short here.",
    ]
    return "\n\n".join(filter(None, parts))
