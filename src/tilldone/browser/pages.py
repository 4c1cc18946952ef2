"""The pages and their parts. The server sends a part when it is opened; a report holds them all."""

import base64
import functools
import hashlib
from datetime import datetime
from pathlib import Path
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from tilldone.browser import colours, diffs, drawings, logs, reading
from tilldone.errors import BadInput
from tilldone.journal import follow
from tilldone.journal.masking import recall_secrets
from tilldone.journal.store import Run, Store
from tilldone.rules import quantities
from tilldone.rules.numbers import show_number
from tilldone.rules.text import counted, head, one_line, printable
from tilldone.system.git import GitFailed
from tilldone.system.secrets import known, mask
from tilldone.views import metric, wording
from tilldone.views.run_view import RunView

TEMPLATES = Path(__file__).with_name("templates")
STYLE = (TEMPLATES / "style.css").read_text("utf-8")
SCRIPT = (TEMPLATES / "live.js").read_text("utf-8")
# A report takes diffs and logs until it has the first size, and other parts until the second.
REPORT_LOGS = 3_000_000
REPORT_PARTS = 5_000_000


def _digest(text: str) -> str:
    """Return the hash by which a content security policy allows this script or style."""
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


REPORT_POLICY = (
    f"default-src 'none'; style-src {_digest(STYLE)}; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)
POLICY = (
    f"{REPORT_POLICY}; script-src {_digest(SCRIPT)}; connect-src 'self'; frame-ancestors 'none'"
)


class Pages:
    """Renders pages, for one thread at a time. With no token, they are pages for sharing."""

    def __init__(self, store: Store, token: str = "", holdout: str | None = None) -> None:
        self.store = store
        self._token = token
        self._holdout = holdout
        self._secrets = known()
        self._embedded = 0  # bytes of the parts that a report holds so far
        self._jinja = jinja2.Environment(
            loader=jinja2.FileSystemLoader(TEMPLATES),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
            # Every text passes here on its way into a page, so no template can forget to mask it.
            finalize=self._finalize,
        )
        self._jinja.filters |= {
            "line": lambda text, width=200: one_line(self._clean(text[:20_000]), width),
            "cut": lambda text, size=4000: head(self._clean(text[: 2 * size]), size),
            "counted": counted,
            "number": show_number,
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
            "drawings": drawings,
            "metric": metric,
            "reading": reading,
            "wording": wording,
        }

    def stamp(self, name: str | None, page: int = 0) -> str:
        if name:
            return str(reading.stamp(follow.find(self.store, name)))
        return str(hash(tuple(reading.rows(self.store, page))))

    def runs(self, page: int) -> str:
        rows = reading.rows(self.store, page)
        count = len(reading.names(self.store))
        return self._render("runs", rows=rows, page=page, count=count, stamp=hash(tuple(rows)))

    def run(self, name: str) -> str:
        return self._about(follow.find(self.store, name), "run")

    def trouble(self, message: str) -> str:
        return self._render("trouble", message=message)

    def part(self, name: str, part: str, end: int | None = None) -> str:
        """`part` is `page`, `diff`, an iteration's number N, `N/diff`, or N and a log's name."""
        run = follow.find(self.store, name)
        if part == "page":
            return self._about(run, "overview")
        view = self._view(run)
        if part == "diff":
            return self._diff(run, view, None)
        html = self._part_of_iteration(run, view, part, end)
        if html is None:
            raise BadInput(
                f"{run.id} has no such part. `tilldone clean` may have removed its logs."
            )
        return html

    def _part_of_iteration(self, run: Run, view: RunView, part: str, end: int | None) -> str | None:
        digits, _, name = part.partition("/")
        iterations = view.iterations()
        if iterations is None or not digits.isdecimal() or len(digits) >= 10:
            return None
        number = int(digits)
        iteration = None
        if 0 < number <= len(iterations):
            iteration = iterations[number - 1]
        if name == "diff" and iteration and iteration.checkpoint:
            return self._diff(run, view, number)
        if name:
            return self._log(view, part, run.logs(number), name, end)
        found = logs.logs_in(run.logs(number))
        return self._render("iteration", state=view.state, number=number, it=iteration, logs=found)

    def _log(
        self, view: RunView, part: str, folder: Path, name: str, end: int | None
    ) -> str | None:
        for log in logs.logs_in(folder):
            if log.name == name:
                piece = logs.piece(folder / name, min(end or log.size, log.size))
                return self._render("log", state=view.state, part=part, piece=piece)
        return None

    def _view(self, run: Run) -> RunView:
        view = reading.view_of_run(run)
        recall_secrets(self.store.repo.git)
        self._secrets = known()  # reading a journal may have taught us more
        return view

    def _about(self, run: Run, template: str) -> str:
        stamp = reading.stamp(run)
        view = self._view(run)
        # A worker has logs before it has an iteration, and keeps them if it never gets one.
        next_begun = run.logs(len(view.iterations() or ()) + 1).exists()
        return self._render(
            template, view=view, state=view.state, stamp=stamp, next_begun=next_begun
        )

    def _diff(self, run: Run, view: RunView, number: int | None) -> str:
        """Render the diff of one iteration, or of all the work."""
        repo = self.store.repo
        try:
            old, new, note = view.comparison(repo, run, number)
            files, more = diffs.between(repo.git, old, new, self._clean)
        except GitFailed:
            return self._render("note", text="Git no longer has this work, so there is no diff.")
        return self._render(
            "diff",
            view=view,
            number=number,
            files=files,
            html=colours.as_html(files),
            more=more,
            note=note,
        )

    def _embed(self, name: str, part: str) -> Markup:
        before = self._embedded  # the parts within this one add to it meanwhile
        is_diff_or_log = "/" in part  # of an iteration
        limit = REPORT_LOGS if is_diff_or_log else REPORT_PARTS
        if before > limit:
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

    def _finalize(self, value: object) -> object:
        if isinstance(value, str) and not isinstance(value, Markup):
            return self._clean(str(value))
        return value

    def _clean(self, text: str) -> str:
        if len(text) < 200:
            text = _masked(text, self._secrets)
        else:
            text = mask(printable(text))
        if self._holdout:
            text = text.replace(self._holdout, "[the holdout]")
        return text

    def _render(self, template: str, **values: object) -> str:
        self._secrets = known()
        return self._jinja.get_template(f"{template}.html").render(values)


@functools.lru_cache(maxsize=4096)  # a long timeline says the same few words many times
def _masked(text: str, _secrets: tuple[str, ...]) -> str:
    return mask(printable(text))


def report(store: Store, run: Run) -> str:
    return Pages(store, holdout=reading.state_of(run).settings.holdout).run(run.id)
