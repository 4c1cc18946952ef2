"""The history of a classic loop's list, under any edits."""

from hypothesis import given
from hypothesis import strategies as st

from tilldone.rules.checklist import ListHistory, iteration_cap
from tilldone.rules.events import Listed
from tilldone.rules.settings import Settings
from tilldone.rules.task import Checklist, ListItem, Task

items = st.builds(ListItem, st.sampled_from("abcdef"), st.sampled_from(["open", "done", "skip"]))
lists = st.lists(items, unique_by=lambda item: item.text).map(tuple)
readings = lists.map(Listed) | st.just(Listed(trouble="It is gone."))


@given(lists, st.lists(readings))
def test_no_item_is_forgotten_and_only_a_readable_list_is_closed(first, later):
    history = ListHistory(Checklist("list.md", first), "base")
    seen = {item.text for item in first}
    for number, reading in enumerate(later):
        history.note(f"tree {number}", reading)
        seen |= {item.text for item in reading.items}
        shown = [item.text for item in (*history.removed, *history.now.items)]
        assert sorted(shown) == sorted(seen)
        has_open = any(item.status == "open" for item in reading.items)
        assert history.is_closed == (not has_open and not reading.trouble)
    history.rewind("base")
    assert history.now.items == first and not history.removed


@given(lists)
def test_reordering_rewording_or_losing_the_list_closes_nothing(first):
    history = ListHistory(Checklist("list.md", first), "base")
    reworded = [ListItem(f"{item.text}!") if item.status == "open" else item for item in first]
    history.note("reworded", Listed(tuple(reversed(reworded))))
    history.note("gone", Listed(trouble="It is gone."))
    assert not history.closed_an_item("base", "reworded")
    assert not history.closed_an_item("base", "gone")


def test_the_default_cap_has_room_but_is_a_bound():
    task = Task(goal="", checklist=Checklist("list.md", tuple(ListItem(f"{n}") for n in range(30))))
    assert [iteration_cap(task, Settings(), added) for added in (0, 4, 9000)] == [35, 39, 85]
    assert iteration_cap(task, Settings(max_iterations=3), 4) == 3
