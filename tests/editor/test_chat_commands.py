import pytest

from tilldone.editor.chat_commands import command_in


@pytest.mark.parametrize(
    ("prompt", "target"),
    [
        ("Start a Ralph loop on this task", None),
        ("  please START a ralph-loop on this task, thanks", None),
        ("Can you start the Ralph Wiggum loop?", None),
        ("I wrote the tests. Start a Ralph loop on this task.", None),
        ("Start a Ralph loop on this task @T.md", "T.md"),
        ("@T.md Start a Ralph loop on this task", "T.md"),
        ("Start a Ralph loop on this task as it stands; see README.md", None),
        ("Start a Ralph loop. Be brief.", None),
        ("Start a Ralph loop on @docs/TASK.md.", "docs/TASK.md"),
        ("Start a Ralph loop on the task in `T.md` please", "T.md"),
        ('Start a Ralph loop on "my task.md"', "my task.md"),
        ("Start a Ralph loop on this task: make it fast", "make it fast"),
        ("Start a Ralph loop to fix the parser", "fix the parser"),
        ("Start a Ralph loop on README.md to fix typos", "README.md to fix typos"),
        ("Start a Ralph loop on the task queue's retries", "the task queue's retries"),
    ],
)
def test_a_request_starts_a_loop_on_what_it_names(prompt, target):
    command = command_in(prompt)
    assert (command.action, command.target) == ("start", target)


@pytest.mark.parametrize(
    "prompt",
    [
        "Ralph wrote this loop",
        "How do I start a Ralph loop on this task?",
        "Don't start a Ralph loop on this task",
        '"Start a Ralph loop on this task" does nothing. Why?',
        "Start a Ralph loop is what the README says",
        "The docs say:\n\nStart a Ralph loop on this task",
        "Explain this\n```\nInstall it.\nStart a Ralph loop on this task\n```",
        "Start Ralph's server",
        "[tilldone] Do it. Continue the Ralph loop",
        "stop",
        "start a " * 200_000,
        "a\n" * 500_000,
    ],
    ids=lambda prompt: prompt[:30],
)
def test_talk_about_the_loop_asks_for_nothing(prompt):
    assert command_in(prompt) is None


@pytest.mark.parametrize(
    ("prompt", "action"),
    [
        ("stop", "stop"),
        ("OK, stop the loop please.", "stop"),
        ("Cancel the Ralph loop", "stop"),
        ("Stop using tabs", None),
        ("Stop the server first", None),
        ("Take over the Ralph loop", "continue"),
    ],
)
def test_in_a_loop_a_plain_stop_is_enough(prompt, action):
    assert getattr(command_in(prompt, in_loop=True), "action", None) == action
