import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.steering import PROMISE, Turnstile, counting, folder_of, ok, running, until
from tilldone.system import secrets

KEY = "sk-made-up-4f9Qz71LmX0a"


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("OPENAI_API_KEY", KEY, True),
        ("npm_config__authToken", KEY, True),
        ("PGPASSWORD", "supersecret", True),
        ("GITHUB_PAT", KEY, True),
        ("AWS_SECRET_ACCESS_KEY", "/made/up+Zx81kk", True),
        ("API_KEY", "test", False),
        ("DB_PASSWORD", "postgres", False),
        ("MAX_THINKING_TOKENS", "10000000", False),
        ("TOKENIZERS_PARALLELISM", "whatever-else", False),
        ("GIT_AUTHOR_NAME", "Some Author", False),
        ("SSH_KEY", os.path.abspath(__file__), False),
    ],
)
def test_keys_are_masked_and_plain_values_are_not(monkeypatch, name, value, is_secret):
    monkeypatch.setenv(name, value)
    assert secrets.mask(f"a {value} b") == ("a *** b" if is_secret else f"a {value} b")


def test_a_secret_is_masked_when_escaped_cut_short_or_inside_a_url(monkeypatch):
    monkeypatch.setenv("A_TOKEN", KEY)
    monkeypatch.setenv("B_TOKEN", 'quo"ted\\value')
    monkeypatch.setenv("DATABASE_URL", "postgres://app:Zq81-made-up@db/app")
    assert secrets.mask(f"a {KEY[:14]}… b …{KEY[9:]} c") == "a ***… b …*** c"
    assert secrets.mask(json.dumps('quo"ted\\value')) == '"***"'
    assert secrets.mask(os.environ["DATABASE_URL"]) == "postgres://app:***@db/app"
    assert secrets.masked({"commit": KEY, "a": [KEY, 1]}) == {"commit": KEY, "a": ["***", 1]}


@given(st.lists(st.sampled_from([KEY, KEY[:9], "x", "\n", "é"])), st.integers(1, 40))
def test_a_log_is_masked_however_it_arrives(tmp_path_factory, pieces, size):
    path, text = tmp_path_factory.getbasetemp() / "growing.log", "".join(pieces)
    with pytest.MonkeyPatch.context() as patch, open(path, "wb", buffering=0) as file:
        patch.setenv("A_TOKEN", KEY)
        masker, data = secrets.LogMasker(path), text.encode()
        for start in range(0, len(data), size):
            file.write(data[start : start + size])
            masker.keep_up()
    assert path.read_bytes() == text.replace(KEY, "*" * len(KEY)).encode()


def holders(secret, *roots):
    files = (path for root in roots for path in Path(root).rglob("*") if path.is_file())
    return sorted(path.name for path in files if secret.encode() in path.read_bytes())


def test_what_agents_and_checks_print_leaves_no_secret_behind(repo, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", KEY)
    repo.commit({
        ".gitignore": ".env\n",
        "test_it.py": "import os, unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n"
        "        self.assertTrue(os.path.exists('2.txt'), os.environ['SERVICE_TOKEN'])\n",
    })  # fmt: skip
    repo.write({".env": 'export MAIL_PASSWORD="Zq81-made-up"\n'})
    leak = "echo $SERVICE_TOKEN $(cat .env)"
    agent = f"touch $TILLDONE_ITERATION.txt; {leak} | tee .ralph/notes.md >&2; {leak}; {PROMISE}"
    flags = ("--setup", leak, "--copy", ".env", "--events", "--accept")
    done = repo.tilldone(
        "run", "Go", "--verify", "python -m unittest", "--agent-cmd", agent, *flags
    )
    assert done.returncode == 0, done.stderr
    shown = done.stdout + done.stderr + ok(repo, "logs", "1") + repo.git("log", "--all")
    for secret in (KEY, "Zq81-made-up"):
        assert secret not in shown
        found = holders(secret, folder_of(), repo.root / ".ralph")
        assert [name for name in found if not name.endswith(".tests.json")] == []
    assert "***" in repo.record("status")["history"][0]["summary"]


def test_a_command_that_holds_a_secret_is_shown_masked_and_resumed_whole(repo, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", KEY)
    verify, agent = (
        f'test -f 2 -a "$SERVICE_TOKEN" = {KEY}',
        f"touch $TILLDONE_ITERATION; {PROMISE}",
    )
    flags = ("--verify", verify, "--agent-cmd", agent, "--promise", f"{KEY} works", "--max-iter", 1)
    first = repo.tilldone("run", f"Use {KEY}", *flags, "--events")
    shown = first.stdout + first.stderr + ok(repo, "resume", "--max-iter", 2, "--accept", "--json")
    assert KEY not in shown + repo.git("log", "--all")
    assert holders(KEY, folder_of(), repo.root / ".ralph") == ["journal.jsonl"]


def test_a_transcript_is_masked_while_its_worker_runs(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", KEY)
    gate = Turnstile(tmp_path)
    with running(repo, *counting(1, first=f"echo $SERVICE_TOKEN; {gate.snippet}")):
        gate.prompt(1)
        transcript = folder_of() / "logs/0001/worker/transcript.log"
        assert until(lambda: transcript.read_text() == "*" * len(KEY) + "\n")
