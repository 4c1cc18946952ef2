"""Beads as a place that tasks come from. All reading and writing goes through its program, `bd`."""

import shutil
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from tilldone.errors import BadInput
from tilldone.formats import beads, identity, new_item, reader
from tilldone.formats.beads import Issue
from tilldone.formats.format import Reading
from tilldone.rules.task import Mark, Task
from tilldone.rules.text import one_line
from tilldone.system import programs

_WORDS: dict[Mark, str] = {
    "open": "open",
    "wip": "in_progress",
    "done": "closed",
    "blocked": "blocked",
}


class BeadsSource:
    """`path` is the export, which is read in the database's place only if `bd` cannot answer."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def name(self) -> str:
        return "Beads"

    def read(self, like: Task | None = None) -> Reading:
        try:
            export = self._bd("export")
        except BadInput as error:
            reading = reader.read_file(self.path)
            warning = (
                f"{error} So {self.path.name} is read, which may be out of date, and no issue "
                "will be closed: close them yourself."
            )
            return replace(reading, warnings=(warning, *reading.warnings))
        return reader.read_text(export, str(self.path))

    def mark(
        self,
        task: Task,
        status: Mark | None,
        note: str = "",
        only_if: Callable[[Task], bool] | None = None,
    ) -> bool:
        export = self._bd("export")
        now = identity.find(task, reader.items_in(export, self.path.name))
        if now is None or now.id != task.id:  # Beads never gives an issue another id
            return False
        if only_if and not only_if(now):
            return True
        issue = beads.issues_in(export)[task.id]
        if status == "done":
            self._close(issue, note)
        elif status is None:
            self._set(issue, task.box or "open")
        else:
            self._set(issue, _WORDS[status])
        return True

    def shows(self, task: Task, status: Mark, note: str = "") -> bool:
        return task.box == _WORDS[status]

    def add(self, title: str) -> bool:
        title = new_item.plain_title(title)
        if not title:
            return False
        issues = beads.issues_in(self._bd("export")).values()
        if all(issue.values.text("title") != title for issue in issues):
            self._bd("create", f"--title={title}")
        return True

    def _close(self, issue: Issue, commit: str) -> None:
        """Close an issue, and then each parent that has waited only for it."""
        reason = f"Done by tilldone {one_line(commit, reader.MAX_NOTE)}".strip()
        for each in (issue, *issue.ancestors):
            if any(leaf is not issue and leaf.word != "closed" for leaf in each.leaves):
                return
            if each.word != "closed":
                self._bd("close", f"--reason={reason}", "--", each.id)

    def _set(self, issue: Issue, word: str) -> None:
        """Give an issue a status. If that opens it again, the parents closed with it open too."""
        if issue.word == word:
            return
        self._bd("update", f"--status={word}", "--", issue.id)
        if issue.word == "closed":
            for parent in issue.ancestors:
                if parent.word == "closed":
                    self._bd("update", "--status=open", "--", parent.id)

    def _bd(self, *args: str) -> str:
        folder = self.path.absolute().parent
        if folder.name != ".beads":  # bd would answer for some other database
            raise BadInput(f"{self.path.name} is not in a .beads folder.")
        if not shutil.which("bd"):
            raise BadInput("Beads' program, bd, is not installed.")
        return programs.output(["bd", *args], folder.parent, {"BEADS_DIR": str(folder)})
