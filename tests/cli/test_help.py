import re
from importlib.resources import files

import pytest

from tilldone.cli.help import GUIDES
from tilldone.cli.main import COMMANDS, tilldone

PRINCIPLES = (
    "iteration over perfection",
    "failures are data",
    "the operator's skill matters",
    "persistence wins",
)


def test_the_list_of_commands_opens_with_five_and_gives_each_one_whole_line(repo):
    text = repo.tilldone("--help").stdout
    first_group = text.split("Start here:\n")[1].split("\n\n")[0]
    first_names = [line.split()[0] for line in first_group.splitlines()]
    assert first_names == ["demo", "run", "status", "diff", "accept"]
    rows = [line.split(maxsplit=1) for line in text.splitlines()]
    for name, entry in COMMANDS.items():
        assert [name, entry.summary] in rows


@pytest.mark.parametrize("name", COMMANDS)
def test_a_listed_command_is_in_the_module_that_the_list_names(name):
    assert tilldone.get_command(None, name).name == name


def test_help_names_the_principles_and_the_guides(repo):
    text = repo.tilldone("help", cwd="..").stdout.lower()
    assert all(words in text for words in (*PRINCIPLES, *GUIDES))


@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_is_printed(repo, guide):
    assert repo.tilldone("help", guide).stdout.lower().startswith(f"# {guide.replace('-', ' ')}")


@pytest.mark.parametrize("command", [["run"], ["hooks", "install"]])
def test_help_on_a_command_is_that_commands_help(repo, command):
    assert repo.tilldone("help", *command).stdout == repo.tilldone(*command, "--help").stdout != ""


def test_an_unknown_topic_is_bad_input_that_names_the_topics(repo):
    done = repo.tilldone("help", "../errors")
    assert done.returncode == 2 and "when-to-ralph" in done.stderr


def test_the_guides_name_real_commands_and_flags_and_a_task_that_reads_cleanly(repo):
    text = "".join(file.read_text() for file in (files("tilldone") / "guides").iterdir())
    assert set(re.findall(r"(?:`|    )tilldone (\w+)", text)) <= COMMANDS.keys()
    flags = set(re.findall(r"--[a-z-]+\b", repo.tilldone("run", "--help").stdout))
    assert set(re.findall(r"--[a-z][a-z-]+", text)) <= flags
    repo.write({"RALPH_TASK.md": re.search(r"```markdown\n(.*?)```", text, re.S)[1]})
    read = repo.record("check", "RALPH_TASK.md")
    assert (len(read["criteria"]), read["max_iterations"], read["warnings"]) == (2, 8, [])
