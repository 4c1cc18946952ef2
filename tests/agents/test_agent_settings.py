"""What the adapters make of the user's own settings, without starting a program."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilldone.agents.adapter import Request
from tilldone.agents.registry import NAMES, adapter_for
from tilldone.agents.settings_files import parse_json
from tilldone.agents.trust import trust_in

JSON = st.recursive(
    st.none() | st.integers() | st.text('/*,]}"\\ \na'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('/*,"'), inner),
    max_leaves=8,
)
SETTINGS = (
    "home/.codex/config.toml",
    "home/.gemini/settings.json",
    "home/.gemini/trustedFolders.json",
    "home/.qwen/trustedFolders.json",
    "home/.copilot/config.json",
    "copy/.cursor/mcp.json",
)


@pytest.fixture
def make(tmp_path):
    """Make an adapter for the folder `copy`, which is a copy of `mine`, after writing the files."""

    def make(name, files=(), env=(), cwd=".", **options):
        for path, text in dict(files).items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        root = tmp_path / "copy"
        options.setdefault("checkout", tmp_path / "mine")
        request = Request(
            role="worker",
            prompt="",
            prompt_file=tmp_path / "p",
            root=root,
            cwd=root / cwd,
            **options,
        )
        adapter = adapter_for(name)(request)
        adapter.env = {"HOME": str(tmp_path / "home"), **dict(env)}
        return adapter

    return make


def overrides(codex):
    argv = codex.launch().argv
    return tomllib.loads("\n".join(argv[at + 1] for at, word in enumerate(argv) if word == "-c"))


@given(JSON)
def test_comments_and_last_commas_are_dropped_but_never_from_a_string(value):
    assert parse_json(f"// one\n[{json.dumps(value)} /* two */,\n] // three") == [value]


@pytest.mark.parametrize(
    ("rules", "trust"),
    [
        ({}, "undecided"),
        ({"/a": "TRUST_FOLDER"}, "trusted"),
        ({"/a/other": "TRUST_PARENT"}, "trusted"),
        ({"/a/pro": "TRUST_FOLDER", "/a/project/sub": "TRUST_FOLDER"}, "undecided"),
        ({"/a/project": "DO_NOT_TRUST", "/a": "TRUST_FOLDER"}, "distrusted"),
        ({"/a": "DO_NOT_TRUST", "/a/project": "TRUST_FOLDER"}, "trusted"),
        ({"": "TRUST_FOLDER", "/a": ["odd"]}, "undecided"),
    ],
)
def test_the_longest_rule_that_covers_a_folder_decides_its_trust(tmp_path, rules, trust):
    (tmp_path / "rules").write_text(json.dumps(rules))
    assert trust_in(tmp_path / "rules", Path("/a/project")) == trust


@pytest.mark.parametrize("text", ["", "[1]", "{", 'projects = 1\nmcp_servers = "x"', "\0"])
@pytest.mark.parametrize("name", NAMES)
def test_broken_settings_are_left_for_the_agent_to_complain_of(make, name, text):
    launch = make(name, dict.fromkeys(SETTINGS, text), args=["x"], command_timeout=500).launch()
    assert "x" in launch.argv


def test_codex_gets_each_of_the_users_decisions_at_our_path(make, tmp_path):
    mine = tmp_path / "mine"
    config = f"""
        projects."{mine}".trust_level = "trusted"
        projects."{mine}/vendor".trust_level = "untrusted"
        hooks.state."{mine}/.codex/hooks.json:stop:0:0".trusted_hash = "abc"
        hooks.state."{mine}-not/.codex/hooks.json:stop:0:0".trusted_hash = "def"
    """
    files = {
        "home/.codex/config.toml": config,
        "home/.codex/work.config.toml": 'mcp_servers."of.profile".url = "x"',
        "copy/vendor/.codex/config.toml": 'mcp_servers.untrusted.url = "x"',
    }
    settings = overrides(make("codex", files, cwd="vendor", args=["--profile=work"]))

    copy = tmp_path / "copy"
    assert settings["projects"] == {
        str(copy): {"trust_level": "trusted"},
        f"{copy}/vendor": {"trust_level": "untrusted"},
    }
    hook = f"{copy}/.codex/hooks.json:stop:0:0"
    assert settings["hooks"]["state"] == {hook: {"trusted_hash": "abc"}}
    assert list(settings["mcp_servers"]) == ["of.profile"]


def test_codex_trusts_a_linked_worktree_like_its_main_one_and_not_by_a_parent(make, repo, tmp_path):
    repo.git("commit", "--allow-empty", "-m", "Begin")
    repo.git("worktree", "add", str(tmp_path / "mine"))
    for folder, is_trusted in ((repo.root, True), (tmp_path, False)):
        files = {"home/.codex/config.toml": f'projects."{folder}".trust_level = "trusted"'}
        assert ("projects" in overrides(make("codex", files))) == is_trusted


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("codex", "CODEX_HOME"),
        ("gemini", "GEMINI_CLI_HOME"),
        ("opencode", "XDG_DATA_HOME"),
        ("copilot", "COPILOT_HOME"),
        ("qwen", "QWEN_HOME"),
    ],
)
def test_an_agents_state_is_writable_wherever_the_user_has_moved_it(make, name, variable):
    env = {variable: "/elsewhere"}
    writable = make(name, env=env).writable()

    assert any(path.is_relative_to("/elsewhere") for path in writable)
    assert make("acp", env=env, args=["npx", "-y", f"@maker/{name}-acp"]).writable() == writable


def test_qwen_gets_the_time_of_verify_only_if_that_is_longer_than_its_own(make, tmp_path):
    defaults = tmp_path / "p.defaults.json"
    make("qwen", command_timeout=30).launch()
    assert not defaults.exists()

    argv = make("qwen", command_timeout=777).launch().argv
    assert f"QWEN_CODE_SYSTEM_DEFAULTS_PATH={defaults}" in argv
    assert json.loads(defaults.read_text())["tools"]["shell"] == {"defaultTimeoutMs": 777_000}


def test_cursor_approves_mcp_servers_only_if_the_user_has_approved_the_projects(make, tmp_path):
    assert "--approve-mcps" in make("cursor").launch().argv

    cursor = make("cursor", {"copy/.cursor/mcp.json": '{"mcpServers": {"my-db": {}}}'})
    assert "--approve-mcps" not in cursor.launch().argv
    assert ["my-db" in note.text for note in cursor.notes] == [True]

    slug = re.sub(r"[\W_]+", "-", str(tmp_path / "mine")).strip("-")
    approvals = {f"home/.cursor/projects/{slug}/mcp-approvals.json": '["my-db-0123456789abcdef"]'}
    assert "--approve-mcps" in make("cursor", approvals).launch().argv


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("You've hit your usage limit. It will reset when your monthly cycle ends.", "capped"),
        ("Cannot use this model: gpt-9", "fatal"),
        ("ConnectError: [resource_exhausted] Error", "limit"),
    ],
)
def test_cursors_errors_are_known(make, said, kind):
    assert [fault.kind for fault in make("cursor").finish(1, said)][:1] == [kind]
