"""Which agent `tilldone plan` asks for a draft. The agent is scripted."""

from tests.support.plans import row, table
from tests.support.scripted import Scripted, claude_result, say


def test_with_no_agent_named_the_installed_one_drafts(repo, monkeypatch):
    draft = table(row("first"))
    agent = Scripted(repo).as_claude(monkeypatch)
    agent.script.write_text(f"{say(draft.rstrip())} > Plans.md\n{claude_result('Drafted.')}\n")
    done = repo.tilldone("plan", "Build it")
    assert done.returncode == 0, done.stderr
    assert repo.read("Plans.md").startswith(draft)
