import pytest

from tilldone.rules.stream import Context, Final, Text, ToolCall, ToolResult, change_of
from tilldone.rules.stream_monitor import StreamMonitor


def shell(command, output=None):
    return [ToolCall("1", "shell", command), ToolResult("1", output is not None, 9, output or "")]


def edits(path, contents):
    calls = (ToolCall("1", "edit", path, change_of({"content": each})) for each in contents)
    return [event for call in calls for event in (call, ToolResult("1"))]


def read(path, size=100):
    return [ToolCall("1", "read", path), ToolResult("1", size=size)]


def tries(count):
    return [event for n in range(count) for event in edits("a", [str(n)]) + shell("make", "boom")]


FULL = Context(170, 200)
STREAMS = {
    "one failure three times": (shell("make", "boom") * 3, "gutter"),
    "with other work between": ((shell("make", "boom") + read("a")) * 3, "gutter"),
    "with only its time differing": (
        [event for n in range(3) for event in shell("make", f"boom in 0.{n}s")],
        "gutter",
    ),
    "four times, with edits between": (tries(4), None),
    "five times, with edits between": (tries(5), "gutter"),
    "four times, with edits by a command": ((shell("sed -i") + shell("make", "boom")) * 4, None),
    "three times since the last edit": (tries(2) + shell("make", "boom") * 2, "gutter"),
    "one failure twice": (shell("make", "boom") * 2, None),
    "fewer failures each time": ([e for n in "321" for e in shell("make", f"{n} failed")], None),
    "a pass between failures": ((shell("make", "boom") * 2 + shell("make")) * 2, None),
    "different commands": ([event for name in "abc" for event in shell(name, "boom")], None),
    "a file back and forth": (edits("a", "xyxy"), "gutter"),
    "one edit taken back": (edits("a", "xyx"), None),
    "many steady edits": (edits("a", "abcdefghijkl"), None),
    "two files in turn": ((edits("a", "x") + edits("b", "y")) * 4, None),
    "a full context, after a call": ([FULL, *read("a")], "rotated"),
    "a full context, during a call": ([FULL, ToolCall("1", "shell", "make")], None),
    "a full context, during an edit": ([FULL, *read("a"), ToolCall("2", "edit", "a")], None),
    "room left": ([Context(150, 200), *read("a")], None),
    "a worker that has finished": ([FULL, *shell("make", "boom") * 3, Final("Done")], None),
}


@pytest.mark.parametrize(("events", "reason"), STREAMS.values(), ids=STREAMS)
def test_a_worker_is_ended_only_for_circles_or_a_full_context(events, reason):
    assert StreamMonitor(0.8, lambda _: "as it is now").see(events) == reason


def test_an_edit_that_does_not_say_what_it_writes_is_judged_by_the_file():
    contents = iter("xyxy")
    edit = [ToolCall("1", "edit", "a", change_of({"file_path": "a"})), ToolResult("1")]
    assert StreamMonitor(0.8, lambda _: next(contents)).see(edit * 4) == "gutter"


def test_an_edit_is_known_by_what_it_writes_alone():
    edit = {"old_string": "a", "new_string": "b"}
    assert change_of(edit) == change_of({"description": "Once more", **edit})
    assert change_of(edit) != change_of({"old_string": "b", "new_string": "a"})


def test_a_threshold_in_tokens_ignores_the_window_and_the_next_worker_is_told_what_went_on():
    monitor = StreamMonitor(120, str)
    assert monitor.see([Text("Now the parser."), Context(120, 10**6), *read("a.py")]) == "rotated"
    assert monitor.handover() == 'It last said: "Now the parser.". Its last actions: read a.py.'
    assert monitor.reads == {"a.py": 100}
