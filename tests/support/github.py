"""The real `gh`, and a stand-in for GitHub on loopback.

`gh` speaks plain HTTP to the host github.localhost. The stand-in is its proxy for every host, so
that it can reach nothing else. The stand-in answers by the name of a query, and checks no schema.
"""

import contextlib
import json
import os
import re
import shlex
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from tests.support.outside import unavailable
from tests.support.repos import Repo

GH = Path(__file__).parents[2] / ".tools/trackers/bin/gh"
SITE = "http://github.localhost"
PAGE = 100


def comment(login, body, **more):
    return {"author": login and {"login": login}, "body": body, **more}


def review(body="", state="COMMENTED", *, writer=True):
    facts = {"body": body, "state": state, "isMinimized": False}
    return {**facts, "authorCanPushToRepository": writer}


def remark(body, *, hidden=False, **facts):
    """A review comment. `facts` are those of the review that it belongs to."""
    return {"body": body, "isMinimized": hidden, "pullRequestReview": review(**facts)}


def thread(*remarks, path="it", line=1, resolved=False):
    facts = {"isResolved": resolved, "path": path, "line": line, "originalLine": 1}
    return {**facts, "comments": {"nodes": list(remarks)}}


def check(name, conclusion, job=1):
    """A job of GitHub Actions. One with a higher number started later."""
    facts = {"__typename": "CheckRun", "name": name, "status": "COMPLETED"}
    facts["checkSuite"] = {"workflowRun": {"workflow": {"name": "CI"}}}
    facts["detailsUrl"] = f"{SITE}/team/project/actions/runs/1/job/{job}"
    return {**facts, "conclusion": conclusion, "startedAt": f"2026-01-01T00:00:{job:02}Z"}


def page_of(items, cursor, size=PAGE):
    start = int(cursor or 0)
    more = {"hasNextPage": start + size < len(items), "endCursor": str(start + size)}
    return {"nodes": items[start : start + size], "totalCount": len(items), "pageInfo": more}


class StandIn:
    """It holds the repository team/project. The logins are roles: writer, reader and stranger."""

    def __init__(self, folder):
        self.folder = folder
        self.issues = {}
        self.pulls = []
        self.logs = {}  # by the number of the job
        self.asked = []  # the name of each query, or the path
        self.strays = []  # requests for any other host
        self.refused = set()  # names that get an error
        readers = [
            {"login": f"reader{n or ''}", "permissions": {"push": False}} for n in range(PAGE)
        ]
        self.collaborators = [*readers, {"login": "writer", "permissions": {"push": True}}]

    def add_issue(self, number, title, body="", labels=("ready",), **more):
        url = f"{SITE}/team/project/issues/{number}"
        facts = {"number": number, "title": title, "body": body, "url": url, "state": "OPEN"}
        self.issues[number] = {**facts, "labels": labels, "comments": [], "blockers": [], **more}
        return self.issues[number]

    def add_remote(self, repo, name, owner):
        """The remote has GitHub's address, and what is pushed to it goes to a bare repository."""
        bare = self.folder / f"{owner}.git"
        repo.git("init", "-q", "--bare", str(bare))
        repo.git("remote", "add", name, f"{SITE}/{owner}/project.git")
        repo.git("config", f"url.{bare}.pushInsteadOf", f"{SITE}/{owner}/project.git")
        repo.git("push", "-q", name, "main")
        return Repo(bare)

    def rest(self, url):
        """Return the body, and the address of the next page if there is one."""
        parts = urlsplit(url)
        if parts.path == "/repos/team/project/collaborators":
            number = int(parse_qs(parts.query).get("page", ["1"])[0])
            page = page_of(self.collaborators, (number - 1) * PAGE)
            following = f"http://{parts.netloc}{parts.path}?page={number + 1}"
            return page["nodes"], page["pageInfo"]["hasNextPage"] and following
        job = re.fullmatch(r"/repos/team/project/actions/jobs/(\d+)/logs", parts.path)
        if job:
            return self.logs[int(job[1])], None
        raise LookupError(parts.path)

    def graphql(self, name, query, given):
        if "__type(" in query:
            asked = re.findall(r"(\w+): ?__type\(.*?\)\s*{\s*(\w+)", query)
            return {alias: {field: []} for alias, field in asked}
        return getattr(self, name)(given)

    def _shown(self, issue):
        blockers = [{key: each[key] for key in ("url", "state")} for each in issue["blockers"]]
        return {
            **{key: issue[key] for key in ("number", "title", "body", "url", "state")},
            "__typename": "Issue",
            "id": str(issue["number"]),
            "comments": page_of(issue["comments"], None),
            "blockedBy": page_of(blockers, None, 50),
        }

    def IssueByNumber(self, given):
        if given["number"] not in self.issues:
            raise LookupError("Could not resolve to an issue or pull request")
        issue = self._shown(self.issues[given["number"]])
        return {"repository": {"hasIssuesEnabled": True, "issue": issue}}

    def CommentsForIssue(self, given):
        comments = self.issues[int(given["id"])]["comments"]
        return {"node": {"comments": page_of(comments, given["endCursor"])}}

    def IssueSearch(self, given):
        words = shlex.split(given["query"])
        [label] = [word.removeprefix("label:") for word in words if word.startswith("label:")]
        assert "state:open" in words and "repo:team/project" in words
        found = [each for each in self.issues.values() if label in each["labels"]]
        shown = [self._shown(each) for each in reversed(found) if each["state"] == "OPEN"]
        page = page_of(shown, given.get("after"), given["limit"])
        return {
            "repository": {"hasIssuesEnabled": True},
            "search": {**page, "issueCount": len(shown)},
        }

    def RepositoryInfo(self, given):
        owner = given["owner"]
        facts = {"id": owner, "name": "project", "owner": {"login": owner}}
        facts |= {"nameWithOwner": f"{owner}/project", "defaultBranchRef": {"name": "main"}}
        return {"repository": {**facts, "viewerPermission": "WRITE"}}

    def PullRequestForBranch(self, given):
        nodes = [each for each in self.pulls if each["headRefName"] == given["headRefName"]]
        return {
            "repository": {"pullRequests": {"nodes": nodes}, "defaultBranchRef": {"name": "main"}}
        }

    def _pull(self, number):
        return next(each for each in self.pulls if each["number"] == number)

    def PullRequestByNumber(self, given):
        pull = self._pull(given["pr_number"])
        commit = {"statusCheckRollup": {"contexts": page_of(pull["checks"], None)}}
        shown = {key: pull[key] for key in ("id", "number", "url", "state")}
        shown["statusCheckRollup"] = {"nodes": [{"commit": commit}]}
        return {"repository": {"pullRequest": shown}}

    def Reviews(self, given):
        pull = self._pull(given["number"])
        shown = {"latestOpinionatedReviews": {"nodes": pull["verdicts"]}}
        shown["reviewThreads"] = page_of(pull["threads"], given.get("endCursor"), 50)
        return {"repository": {"pullRequest": shown}}

    def PullRequestCreate(self, given):
        """As GitHub does, it looks for a head with no owner in the base repository."""
        asked = given["input"]
        owner, _, branch = asked["headRefName"].rpartition(":")
        owner = owner or asked["repositoryId"]
        for holder, name in ((owner, branch), (asked["repositoryId"], asked["baseRefName"])):
            if not Repo(self.folder / f"{holder}.git").git("branch", "--list", name):
                raise LookupError("Head sha can't be blank, Base sha can't be blank")
        if any(each["headRefName"] == branch and each["state"] == "OPEN" for each in self.pulls):
            raise LookupError(f"A pull request already exists for {owner}:{branch}.")
        number = 500 + len(self.pulls)
        url = f"{SITE}/{asked['repositoryId']}/project/pull/{number}"
        pull = {**asked, "id": f"PR{number}", "number": number, "url": url, "state": "OPEN"}
        pull |= {"headRefName": branch, "headRepositoryOwner": {"login": owner}}
        pull |= {"checks": [], "verdicts": [], "threads": []}
        self.pulls.append({**pull, "isCrossRepository": owner != asked["repositoryId"]})
        return {"createPullRequest": {"pullRequest": {"id": pull["id"], "url": url}}}


class Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.github.strays.append(self.path)
        self.send_error(403)

    def do_GET(self):
        github = self.server.github
        parts = urlsplit(self.path)
        if parts.netloc != "api.github.localhost":
            return self.do_CONNECT()
        github.asked.append(parts.path)
        if parts.path.rpartition("/")[2] in github.refused:
            return self._send(403, {"message": "Must have push access"})
        try:
            return self._send(200, *github.rest(self.path))
        except LookupError:
            return self._send(404, {"message": "Not Found"})

    def do_POST(self):
        github = self.server.github
        if self.path != "http://api.github.localhost/graphql":
            return self.do_CONNECT()
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        kind, name = re.search(r"(query|mutation) (\w+)", asked["query"]).groups()
        github.asked.append(f"{kind} {name}")
        try:
            if name in github.refused:
                raise LookupError("Something went wrong")
            answer = {"data": github.graphql(name, asked["query"], asked.get("variables"))}
        except (LookupError, AttributeError) as error:
            answer = {"errors": [{"message": str(error)}]}
        return self._send(200, answer)

    def _send(self, status, body, following=None):
        is_text = isinstance(body, str)
        data = (body if is_text else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.send_header("Content-Length", str(len(data)))
        if following:
            self.send_header("Link", f'<{following}>; rel="next"')
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def standing_in(folder, monkeypatch):
    """Put on PATH a `gh` that is the real one, with no environment but what leads it here."""
    if not GH.exists():
        unavailable("gh is not installed in .tools/trackers.")
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.github = StandIn(folder)
        proxy = f"http://127.0.0.1:{server.server_port}"
        env = {"HOME": folder, "PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": 1}
        env |= {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "GH_HOST": "github.localhost"}
        env |= {"GH_TOKEN": "dummy", "GH_NO_UPDATE_NOTIFIER": 1, "GH_TELEMETRY": 0}
        command = shlex.join(["env", "-i", *(f"{k}={v}" for k, v in env.items()), str(GH)])
        (folder / "gh").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / "gh").chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.github
        finally:
            server.shutdown()
        assert server.github.strays == []
