"""The places where a task in JSON or YAML keeps its status: flags, and words such as "pending"."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct

from tilldone.formats import stories
from tilldone.formats.format import Document
from tilldone.formats.source import Edit
from tilldone.rules.task import Mark, Task

Span = tuple[int, int]  # of a value in the document's text


class StatusValues(Struct, frozen=True, kw_only=True):
    """A `StatusPlace`."""

    document: Document
    flags: list[Span]
    words: list[Span]
    step_words: list[Span] = []  # those of its subtasks, which are done when it is
    spellings: Mapping[Mark, str]  # a status that is not here is not written
    new_flag: tuple[int, str]  # where to put what text, if it has neither flag nor word

    @property
    def spelled(self) -> str:
        """Its values as they are written, for `Task.box`."""
        return json.dumps([self._text(span) for span in self._spans])

    @property
    def _spans(self) -> list[Span]:
        return [*self.flags, *self.words, *self.step_words]

    def edits(self, status: Mark, note: str) -> list[Edit]:
        if status == "done" and not self.flags and not self.words:
            position, text = self.new_flag
            return [self.document.edit_at(position, position, text)]
        new: dict[Span, str] = {}
        if status in ("done", "open"):
            new |= dict.fromkeys(self.flags, json.dumps(status == "done"))
        if status in self.spellings:
            for span in self._words_to_change(status):
                new[span] = _quoted_like(self._text(span), self.spellings[status])
        return self._edits(new)

    def restoring_edits(self, original: Task) -> list[Edit]:
        before = json.loads(original.box or "[]")
        if len(before) != len(self._spans):  # a flag or a subtask was added since
            return self.edits("open", "")
        return self._edits(dict(zip(self._spans, before, strict=True)))

    def _words_to_change(self, status: Mark) -> list[Span]:
        spans = [span for span in self.words if self._meaning(span) != status]
        if status == "done":
            spans += [each for each in self.step_words if self._meaning(each) not in _CLOSED]
        return spans

    def _edits(self, new: Mapping[Span, str]) -> list[Edit]:
        edits = []
        for (start, end), text in new.items():
            if self.document.text[start - 1 : end] == ":" and text:
                text = f" {text}"  # YAML's `completed:` with no value
            if text != self._text((start, end)):
                edits.append(self.document.edit_at(start, end, text))
        return edits

    def _text(self, span: Span) -> str:
        return self.document.text[span[0] : span[1]]

    def _meaning(self, span: Span) -> str | None:
        return stories.meaning(self._text(span).strip("\"'"))


_CLOSED = ("done", "skip")


def own_spellings(words: Iterable[str]) -> dict[Mark, str]:
    """The words that a file uses most for open and for done."""
    counts = Counter(word for word in words if word.replace("_", "").isalpha())
    spellings: dict[Mark, str] = {"open": "pending", "done": "done"}
    if "not_started" in counts or "failing" in counts:
        spellings["done"] = "passing"
    for word, _ in reversed(counts.most_common()):
        status = stories.meaning(word)
        if status in ("open", "done"):
            spellings[status] = word
    return spellings


def _quoted_like(old: str, word: str) -> str:
    if old[:1] == "'":
        return f"'{word}'"
    if old[:1].isalpha() and old not in ("null", "true", "false"):
        return word  # bare, as only YAML can have it
    return f'"{word}"'
