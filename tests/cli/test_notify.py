"""The real Apprise, against a server of our own on loopback."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import plans
from tests.support.steering import counting, ok, running, until
from tilldone.fleet.client import _without_secrets
from tilldone.rules.settings import Settings, notify_urls

SECRET_PATH = "hook-7f3a9c1e55"


@pytest.fixture
def service(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.told.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            server.answers.wait()
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.told, server.answers = [], threading.Event()
        server.url = f"json://127.0.0.1:{server.server_port}/{SECRET_PATH}"
        server.answers.set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.answers.set()
        server.shutdown()


def test_the_end_is_told_again_after_a_resume_and_the_address_is_never_shown(repo, service):
    flags = ("--max-iter", "1", "--notify", service.url, "--notify", "nonsense", "--events")
    first = repo.tilldone(*counting(2, *flags, first=f"echo {service.url}"))
    assert first.returncode == 1
    assert "max_iterations" in until(lambda: service.told)[0]["title"]
    shown = first.stdout + first.stderr + ok(repo, "resume", "--max-iter", "2") + ok(repo, "logs")
    told = until(lambda: service.told[1:])[0]
    assert (told["type"], told["title"]) == (
        "success",
        "RALPH-001 is done: completed in 2 iterations.",
    )
    assert "Count up" in told["message"]
    shown += repo.read(".ralph/runs/RALPH-001.json") + repo.read(".ralph/progress.md")
    assert SECRET_PATH not in shown + json.dumps(service.told)


def test_a_service_that_never_answers_does_not_hold_the_run(repo, service):
    service.answers.clear()
    ok(repo, *counting(1, "--notify", f"{service.url}?rto=600"))
    assert until(lambda: service.told)


def test_a_plan_tells_of_a_blocked_task_and_of_its_end(repo, service, tmp_path, monkeypatch):
    monkeypatch.setenv("TEAM_CHAT", service.url)
    monkeypatch.setenv("DB_PASSWORD", "s3cr3t-Value-9")
    plan = plans.table(plans.row("a"), plans.row("b"))
    repo.commit({"Plans.md": plan, "tilldone.toml": 'notify = ["$TEAM_CHAT", "$NOT_SET"]\n'})
    blocked = 'echo "<blocked>$DB_PASSWORD is refused</blocked>"; exit'
    repo.record("run", "--agent-cmd", plans.scripted_agent(tmp_path / "calls", a=blocked))
    until(lambda: service.told[1:])
    told = {each["type"]: each for each in service.told}
    assert len(service.told) == 2
    assert "[a]" in told["warning"]["message"] and "*** is refused" in told["warning"]["message"]
    assert "1 of 2 tasks landed" in told["failure"]["title"]


def test_a_wait_for_a_limit_is_told(repo, service, tmp_path, monkeypatch):
    limit = {"type": "result", "is_error": True, "api_error_status": 429, "result": "Rate limit"}
    scripted_claude = tmp_path / "claude"
    scripted_claude.write_text(f"#!/bin/sh\necho '{json.dumps(limit)}'; exit 1\n")
    scripted_claude.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with running(repo, "run", "Go", "--verify", "false", "--notify", service.url):
        told = until(lambda: service.told)[0]
    assert "waiting on a usage limit" in told["title"] and "Rate limit" in told["message"]


def test_settings_for_a_fleet_name_their_urls_and_do_not_hold_them(monkeypatch):
    monkeypatch.setattr(os, "environ", {"CHAT": "json://chat"})
    settings = Settings(
        **_without_secrets({"notify": (f"json://{SECRET_PATH}", "$CHAT"), "jobs": 2})
    )
    assert SECRET_PATH not in repr(settings) and settings.jobs == 2
    assert notify_urls(settings, os.environ) == [f"json://{SECRET_PATH}", "json://chat"]
