"""The pages and their parts. The server sends a part when it is opened; a report holds them all."""

import base64
import functools
import hashlib
from datetime import datetime
from pathlib import Path
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from tilldone.browser import diffs, drawings, logs, reading
from tilldone.errors import BadInput
from tilldone.journal import follow
from tilldone.journal.store import Run, Store
from tilldone.rules import quantities
from tilldone.rules.state import State
from tilldone.rules.text import counted, head, one_line, printable
from tilldone.system.git import GitFailed
from tilldone.system.secrets import known, mask
from tilldone.views import advice, either, plans, summary

TEMPLATES = Path(__file__).with_name("templates")
STYLE, SCRIPT = ((TEMPLATES / name).read_text("utf-8") for name in ("style.css", "live.js"))
# A report takes diffs and logs until it has the first size, and other parts until the second.
REPORT_LOGS, REPORT_PARTS = 3_000_000, 5_000_000


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


REPORT_POLICY = (
    f"default-src 'none'; style-src {_digest(STYLE)}; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)
POLICY = (
    f"{REPORT_POLICY}; script-src {_digest(SCRIPT)}; connect-src 'self'; frame-ancestors 'none'"
)


class Pages:
    """With no token, the pages are for sharing. For one thread at a time."""

    def __init__(self, store: Store, token: str = "", holdout: str | None = None) -> None:
        self.store, self._token, self._holdout, self._embedded = store, token, holdout, 0
        self._jinja = jinja2.Environment(
            loader=jinja2.FileSystemLoader(TEMPLATES),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
            # Every text passes here on its way into a page, so no template can forget to mask it.
            finalize=lambda value: self._clean(value) if type(value) is str else value,
        )
        self._jinja.filters |= {
            "line": lambda text, width=200: one_line(self._clean(text[:20_000]), width),
            "cut": lambda text, size=4000: head(self._clean(text[: 2 * size]), size),
            "counted": counted,
            "duration": quantities.show_duration,
            "tokens": quantities.show_tokens,
            "money": quantities.show_money,
            "when": lambda at: f"{datetime.fromtimestamp(at).astimezone():%d %b %Y, %H:%M %Z}",
        }
        self._jinja.globals |= {
            "shared": not token,
            "project": store.repo.root.name,
            "link": self._link,
            "embed": self._embed,
            "style": Markup(STYLE),
            "script": Markup(SCRIPT),
            "policy": Markup(REPORT_POLICY),
        }
        for module in (advice, drawings, either, plans, reading, summary):
            self._jinja.globals[module.__name__.rpartition(".")[2]] = module

    def stamp(self, name: str | None, page: int = 0) -> str:
        if name:
            return str(reading.stamp(follow.find(self.store, name)))
        return str(hash(tuple(reading.rows(self.store, page))))

    def runs(self, page: int) -> str:
        rows, count = reading.rows(self.store, page), len(reading.names(self.store))
        return self._render("runs", rows=rows, page=page, count=count, stamp=hash(tuple(rows)))

    def run(self, name: str) -> str:
        return self._about(follow.find(self.store, name), "run")

    def trouble(self, message: str) -> str:
        return self._render("trouble", message=message)

    def part(self, name: str, part: str, end: int | None = None) -> str:
        """`part` is `page`, `diff`, an iteration's number N, `N/diff`, or N and a log's name."""
        run = follow.find(self.store, name)
        state, (first, _, rest) = reading.state_of(run), part.partition("/")
        if part == "page":
            return self._about(run, "overview")
        if part == "diff":
            return self._diff(state, part, state.base.tree, state.head.tree)
        if isinstance(state, State) and first.isdecimal() and len(first) < 10:
            number = int(first)
            it = state.iterations[number - 1] if 0 < number <= len(state.iterations) else None
            found = logs.logs_in(run.logs(number))
            if not rest:
                return self._render("iteration", state=state, number=number, it=it, logs=found)
            if rest == "diff" and it and it.checkpoint:
                return self._diff(state, part, it.before.tree, it.checkpoint.version.tree)
            if size := next((log.size for log in found if log.name == rest), 0):
                piece = logs.piece(run.logs(number) / rest, min(end or size, size))
                return self._render("log", state=state, part=part, piece=piece)
        raise BadInput(f"{run.id} has no such part. `tilldone clean` may have removed its logs.")

    def _about(self, run: Run, template: str) -> str:
        stamp, live, state = reading.stamp(run), run.is_live(), reading.state_of(run)
        is_plan = not isinstance(state, State)
        # A worker has logs before it has an iteration, and keeps them if it never gets one.
        begun = isinstance(state, State) and run.logs(len(state.iterations) + 1).exists()
        facts = {"live": live, "stamp": stamp, "is_plan": is_plan, "next_begun": begun}
        return self._render(template, state=state, **facts)

    def _diff(self, state: follow.AnyState, part: str, old: str, new: str) -> str:
        try:
            files, more = diffs.between(self.store.repo.git, old, new)
        except GitFailed:
            return self._render("note", text="Git no longer has this work, so there is no diff.")
        proof = state.last.proof if isinstance(state, State) and state.last else None
        checks, command = proof.changed_checks if proof else (), f"git diff {old[:10]} {new[:10]}"
        values = {"files": files, "more": more, "checks": checks, "command": command}
        return self._render("diff", state=state, part=part, **values)

    def _embed(self, name: str, part: str) -> Markup:
        before = self._embedded  # the parts within this one add to it meanwhile
        if before > (REPORT_LOGS if "/" in part else REPORT_PARTS):
            html = self._render("note", text="Left out, to keep this report small.")
        else:
            try:
                html = self.part(name, part)
            except reading.TROUBLE as error:
                html = self._render("note", text=str(error))
        self._embedded = before + len(html.encode())
        return Markup(html)

    def _link(self, path: str, **query: object) -> str:
        return f"{path}?{urlencode({**query, 'token': self._token})}"

    def _clean(self, text: str) -> str:
        text = _masked(text, self._secrets) if len(text) < 200 else mask(printable(text))
        return text.replace(self._holdout, "[the holdout]") if self._holdout else text

    def _render(self, template: str, **values: object) -> str:
        self._secrets = known()  # reading a journal may have taught us more
        return self._jinja.get_template(f"{template}.html").render(values)


@functools.lru_cache(maxsize=4096)  # a long timeline says the same few words many times
def _masked(text: str, _secrets: tuple[str, ...]) -> str:
    return mask(printable(text))


def report(store: Store, run: Run) -> str:
    return Pages(store, holdout=reading.state_of(run).settings.holdout).run(run.id)
