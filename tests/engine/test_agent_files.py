"""Which of the user's agent files a run carries. The agent here is a scripted command."""

import os

from tilldone.agents.instruction_files import instructs_an_agent, local_files


def write(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{path}\n")


def test_ignored_and_personal_files_are_found_and_other_work_is_not(repo, tmp_path):
    repo.commit({".gitignore": ".claude/\nbuild/\n.env\n", "CLAUDE.md": "", "web/app.js": ""})
    wanted = [".claude/skills/a/SKILL.md", "CLAUDE.local.md", "web/.claude/settings.json"]
    write(
        repo.root, *wanted, ".env", "build/CLAUDE.md", ".claude/worktrees/x/a.py", "web/AGENTS.md"
    )
    write(repo.root, ".claude/skills/a/node_modules/b/index.js")
    write(tmp_path, "elsewhere/SKILL.md")
    (repo.root / ".claude/skills/linked").symlink_to(tmp_path / "elsewhere")
    (repo.root / ".claude/broken").symlink_to("nowhere")
    (repo.root / ".claude/up").symlink_to("..")
    os.mkfifo(repo.root / ".claude/pipe")

    assert local_files(repo.root, ["claude"]) == sorted([*wanted, ".claude/skills/linked"])
    assert all(map(instructs_an_agent, wanted))


def test_the_next_worker_gets_the_files_back_and_the_holdout_stays_behind(repo):
    repo.commit({".gitignore": ".claude/\n"})
    write(repo.root, ".claude/rules/a.md", ".claude/rules/b.md", ".claude/hidden.sh")
    (repo.root / ".claude/hidden.sh").write_text("test -f answer\n")
    worker = """
        if [ $TILLDONE_ITERATION = 1 ]; then
            echo spoilt > .claude/rules/a.md; rm .claude/rules/b.md .gitignore; git add -Af
        else
            cat .claude/rules/* .claude/*.sh > answer; echo '<promise>COMPLETE</promise>'
        fi
    """
    holdout = f"sh {repo.root}/.claude/hidden.sh"
    flags = ["--verify", "test -f answer", "--holdout", holdout, "--max-iter", "2", "--no-gate"]
    repo.tilldone("run", "Answer", "--agent-cmd", worker, *flags)

    branch = "tilldone/RALPH-001"
    assert repo.git("show", f"{branch}:answer") == ".claude/rules/a.md\n.claude/rules/b.md"
    assert ".claude" not in repo.git("ls-tree", "-r", branch)


def test_doctor_lists_what_each_installed_agent_would_get(repo, tmp_path, monkeypatch):
    write(tmp_path, "bin/claude")
    (tmp_path / "bin/claude").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    repo.commit({".gitignore": ".claude/\n", "CLAUDE.md": ""})
    write(
        repo.root, ".claude/settings.local.json", ".claude/skills/a/x.md", ".claude/skills/b/x.md"
    )
    write(repo.root.parent, "CLAUDE.md")

    shown = repo.tilldone("doctor").stdout
    assert "claude gets from the project: CLAUDE.md" in shown
    assert "never committed: .claude/settings.local.json, .claude/skills/ (2 files)" in shown
    assert f"claude gets from above: {repo.root.parent}/CLAUDE.md" in shown
