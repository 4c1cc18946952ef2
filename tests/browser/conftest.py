"""The real `tilldone ui`, and a real Chromium."""

import http.client
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.browser import QUIET
from tests.support.outside import need

expect.set_options(timeout=60_000)


@dataclass
class Ui:
    process: subprocess.Popen
    port: int
    token: str

    @classmethod
    def of(cls, process):
        url = urlsplit(process.stdout.readline().strip())
        assert url.hostname == "127.0.0.1"
        return cls(process, url.port, url.query.removeprefix("token="))

    def url(self, path="/"):
        return f"http://127.0.0.1:{self.port}{path}?token={self.token}"

    def ask(self, path, wish=None, *, token=None, query="", **headers):
        """The response, with its `text`. A wish is posted as a page of the server's would."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        if wish is not None:
            headers = {"Origin": f"http://127.0.0.1:{self.port}", **headers}
        connection.request(
            "GET" if wish is None else "POST",
            f"{path}?token={self.token if token is None else token}{query}",
            None if wish is None else json.dumps(wish),
            {name: value for name, value in headers.items() if value},
        )
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response


@pytest.fixture
def start(repo):
    """Starts commands that are ended after the test."""
    started = []

    def start(*args):
        started.append(repo.start(*args))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            process.terminate()
        assert "Traceback" not in process.communicate(timeout=60)[0]


@pytest.fixture
def serve(start):
    def serve(*args):
        return Ui.of(start("ui", "--no-open", *args))

    return serve


@pytest.fixture(scope="module")
def serve_for_long():
    """Starts a server that the tests of one file share."""
    started = []

    def serve(repo):
        started.append(repo.start("ui", "--no-open"))
        return Ui.of(started[-1])

    yield serve
    for process in started:
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=60)[0]


@pytest.fixture
def first_run():
    """The folder of RALPH-001, once there is one."""
    return lambda: next(Path(os.environ["TILLDONE_STATE_DIR"]).glob("runs/*/RALPH-001"))


@pytest.fixture(scope="module")  # while Playwright lives, no other test can run an event loop
def chromium():
    program = need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """A script's error, or anything that the page's policy had to block, fails the test."""
    page, faults = chromium.new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
    yield page
    page.close()
    assert not faults
