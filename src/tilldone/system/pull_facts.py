"""Ask GitHub how a pull request stands: its checks, its reviews and their threads."""

from typing import Generic, NamedTuple, TypeVar
from urllib.parse import urlsplit

from msgspec import Struct

from tilldone.system.github import Address, Gh, GhFailed

T = TypeVar("T")

# A check that was cancelled, or that waits for someone's approval, says nothing of the work.
_FAILURES = ("FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE")
# A review says whether its author has write access. Unlike the list of collaborators, that is also
# shown to someone who works from a fork.
_REVIEWS = """
query Reviews($owner: String!, $name: String!, $number: Int!, $endCursor: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      latestOpinionatedReviews(first: 100) {
        nodes { body state isMinimized authorCanPushToRepository }
      }
      reviewThreads(first: 50, after: $endCursor) {
        pageInfo { hasNextPage endCursor }
        nodes {
          isResolved path line originalLine
          comments(first: 100) {
            nodes { body isMinimized pullRequestReview { state authorCanPushToRepository } }
          }
        }
      }
    }
  }
}
"""


class Check(Struct, frozen=True, rename="camel"):
    """A check run, or else a commit status, which has the last three fields instead."""

    name: str = ""
    workflow_name: str = ""
    conclusion: str = ""
    started_at: str = ""
    details_url: str = ""
    context: str = ""
    state: str = ""
    target_url: str = ""

    @property
    def title(self) -> str:
        return " / ".join(filter(None, (self.workflow_name, self.name, self.context)))

    @property
    def has_failed(self) -> bool:
        return (self.conclusion or self.state) in _FAILURES


class Review(Struct, frozen=True, rename="camel"):
    state: str  # PENDING while it is a draft that only its author sees
    author_can_push_to_repository: bool
    body: str = ""
    is_minimized: bool = False


class Comment(Struct, frozen=True, rename="camel"):
    body: str
    is_minimized: bool
    pull_request_review: Review | None


class Nodes(Struct, Generic[T], frozen=True):
    nodes: list[T]


class Thread(Struct, frozen=True, rename="camel"):
    is_resolved: bool
    path: str
    comments: Nodes[Comment]
    line: int | None = None  # none if the comment is on a whole file, or its line has changed
    original_line: int | None = None


class Reviews(NamedTuple):
    verdicts: list[Review]  # each reviewer's latest
    threads: list[Thread]


class _Overview(Struct, frozen=True, rename="camel"):
    state: str = ""
    status_check_rollup: list[Check] | None = None


class _PullRequest(Struct, frozen=True, rename="camel"):
    latest_opinionated_reviews: Nodes[Review]
    review_threads: Nodes[Thread]


class _Repository(Struct, frozen=True, rename="camel"):
    pull_request: _PullRequest


class _Data(Struct, frozen=True):
    repository: _Repository


class _Page(Struct, frozen=True):
    data: _Data


class PullFacts(NamedTuple):
    """Reads one pull request."""

    gh: Gh
    url: str

    def state(self) -> str:
        """Return "open", "closed" or "merged"."""
        return self._view("state").state.lower()

    def failed_checks(self) -> list[Check]:
        """List the checks of its newest commit whose latest run has failed."""
        runs = self._view("statusCheckRollup").status_check_rollup or []
        latest = {check.title: check for check in sorted(runs, key=lambda run: run.started_at)}
        return [check for check in latest.values() if check.has_failed]

    def reviews(self) -> Reviews:
        address = Address.of(self.url)
        owner, _, name = address.repository.partition("/")
        asked = ["api", "graphql", "--hostname", address.host, "--paginate", "--slurp"]
        asked += ["-f", f"query={_REVIEWS}", "-f", f"owner={owner}", "-f", f"name={name}"]
        verdicts = []
        threads = []
        for page in self.gh.read(list[_Page], *asked, "-F", f"number={address.number}"):
            pull = page.data.repository.pull_request
            verdicts = pull.latest_opinionated_reviews.nodes  # the same on each page
            threads += pull.review_threads.nodes
        return Reviews(verdicts, threads)

    def log_of(self, check: Check) -> str:
        """Return the log of a job of GitHub Actions. It is empty if there is none to be had."""
        address = Address.of(self.url)
        path, _, job = urlsplit(check.details_url).path.rpartition("/job/")
        if not (job.isdecimal() and path.startswith(f"/{address.repository}/actions/runs/")):
            return ""
        logs = f"repos/{address.repository}/actions/jobs/{job}/logs"
        try:
            return self.gh("api", logs, "--hostname", address.host, "--allow-escape-sequences")
        except GhFailed:  # logs expire, and a token may lack the right to read them
            return ""

    def _view(self, fields: str) -> _Overview:
        return self.gh.read(_Overview, "pr", "view", self.url, "--json", fields)
