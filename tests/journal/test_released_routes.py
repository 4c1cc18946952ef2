"""The routes and the posted JSON of the first release's `tilldone ui`. The agent is scripted."""

import contextlib
import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from tests.lifecycle.drivers import SOLVE
from tests.support.plans import row, table
from tests.support.scripted import TRY, VERIFY, Scripted
from tests.support.steering import Turnstile, events, running, until

RUN = "/runs/RALPH-001"


class Client:
    def __init__(self, printed_url):
        self.url = urlsplit(printed_url.strip())

    @contextlib.contextmanager
    def request(self, method, path, body=None):
        separator = "&" if "?" in path else "?"
        headers = {"Origin": f"http://{self.url.netloc}"}
        with contextlib.closing(HTTPConnection(self.url.netloc, timeout=90)) as connection:
            connection.request(method, f"{path}{separator}{self.url.query}", body, headers)
            yield connection.getresponse()

    def get(self, path):
        with self.request("GET", path) as response:
            assert response.status == 200, path
            return response.read().decode()

    def post(self, **fields):
        with self.request("POST", RUN, json.dumps(fields)) as response:
            return response.status


@pytest.fixture
def client(repo):
    with running(repo, "ui", "--no-open") as server:
        yield Client(server.stdout.readline())


def test_every_released_page_is_still_served(repo, client):
    agent = Scripted(repo).cast(SOLVE)
    agent.run()
    repo.commit({"Plans.md": table(row("first", verify=VERIFY))})
    plan = agent.run(goal="Plans.md")
    assert plan["completed"], plan["shown"]
    pages = {
        "/": "RALPH-002",
        "/?page=0": "RALPH-001",
        RUN: "Find the answer",
        f"{RUN}/page": "Find the answer",
        f"{RUN}/diff": "+42",
        f"{RUN}/1": "transcript",
        f"{RUN}/1/diff": "+42",
        f"{RUN}/1/worker/transcript.log": "Solved it.",
        "/runs/RALPH-002": "Make first",
        "/runs/RALPH-002/diff": "+42",
        "/runs/RALPH-002.1/1/diff": "+42",
    }
    for path, text in pages.items():
        assert text in client.get(path), path
    assert "Solved it." not in client.get(f"{RUN}/1/worker/transcript.log?end=3")
    for path in ("/events", "/events?run=RALPH-001"):
        with client.request("GET", path) as response:
            assert response.getheader("Content-Type").startswith("text/event-stream")
            assert response.readline().startswith(b"data: ")


def test_every_released_action_is_still_taken(repo, client, tmp_path):
    def journalled(kind):
        return [event for event in events() if event["type"] == kind]

    turnstile = Turnstile(tmp_path)
    agent = Scripted(repo).cast(f"{turnstile.snippet}; {TRY}", SOLVE)
    with running(repo, *agent.words()) as process:
        turnstile.prompt(1)
        assert client.post(action="steer", text="Later") == 200
        assert client.post(action="steer_now", text="At once") == 200
        turnstile.prompt(2)  # the worker was started again
        assert client.post(action="pause") == 200
        until(lambda: journalled("asked"))
        assert client.post(action="go_on") == 200
        assert client.post(action="stop") == 200
        turnstile.let()
        process.communicate()
    assert [event["text"] for event in journalled("steered")] == ["Later", "At once"]
    assert [event["action"] for event in journalled("asked")] == ["pause", "go_on", "stop"]

    assert client.post(action="unheard_of") == 400
    assert client.post(action="accept") == 409
    assert agent.tilldone("resume")["completed"]
    assert client.post(action="accept") == 200
    assert repo.git("show", "HEAD:answer") == "42"
