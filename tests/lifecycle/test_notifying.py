"""Each end of a run is told once, through the real Apprise, to a server of our own on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.lifecycle.drivers import SOLVE
from tests.support.scripted import TRY
from tests.support.steering import until


class Inbox(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.messages.append(json.loads(body))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Inbox) as server:
        server.messages = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_stop_is_told_and_so_is_the_completion_after_a_resume(driver, service):
    def ends():
        """A plan also warns of each task that is blocked, which is not an end."""
        return [message for message in service.messages if message["type"] != "warning"]

    driver.start(TRY, max_iter=1, notify=[f"json://127.0.0.1:{service.server_port}"])
    until(ends, seconds=30)
    assert driver.resume(SOLVE)["completed"]
    until(lambda: len(ends()) > 1, seconds=30)

    assert [message["type"] for message in ends()] == ["failure", "success"]
    assert all("RALPH-001" in message["title"] for message in ends())
