from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilldone.errors import BadInput, BrokenEnvironment
from tilldone.journal import log
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.evidence import VerifyResult
from tilldone.rules.settings import Settings
from tilldone.rules.task import Task
from tilldone.system.repository import Repository

VERSION = ev.Version("c" * 40, "d" * 40)
PLACE = ev.Place(root="/project", subdir="", base=VERSION, branch="b", worktree="/work")
EVENTS = [
    ev.RunStarted(format=1, id="RALPH-001", task=Task(goal="é"), settings=Settings(), place=PLACE),
    ev.Prepared(),
    ev.StepStarted("work"),
    ev.Worked(end="finished", summary="two\nlines"),
    ev.Checkpointed(VERSION, ("a",)),
    ev.Verified(VerifyResult(exit_code=1)),
    ev.Decided(iteration=1, progressed=True),
    ev.Stopped("max_iterations"),
]
LINES = [log.encode(event) + b"\n" for event in EVENTS]
WHOLE = b"".join(LINES)
PLACES = st.integers(0, len(WHOLE))


@pytest.fixture
def run(tmp_path):
    return Run("RALPH-001", tmp_path, tmp_path / "checkouts")


@pytest.fixture
def store(repo):
    return Store(Repository.around(repo.root))


@given(cut=PLACES, rubbish=st.sampled_from([b"", b"\0" * 50, b"\0\0\n"]))
def test_a_journal_torn_anywhere_keeps_its_whole_lines_and_can_go_on(run, cut, rubbish):
    run.journal.write_bytes(WHOLE[:cut] + rubbish)
    reader, whole = log.Reader(run.journal), EVENTS[: WHOLE[:cut].count(b"\n")]
    assert list(reader.events()) == whole
    writer = log.Writer(run.journal, reader.offset)
    added = writer.append(ev.Waited())
    writer.close()
    assert list(log.Reader(run.journal).events()) == [*whole, added]


@given(
    st.one_of(
        st.lists(st.sampled_from(LINES)).map(lambda lines: LINES[0] + b"".join(lines)),
        st.builds(
            lambda at, gone, new: WHOLE[:at] + new + WHOLE[at + gone :],
            PLACES,
            st.integers(0, 80),
            st.binary(max_size=8) | st.sampled_from([b"[" * 5000, b"1e999", b"null", b"\n"]),
        ),
    )
)
def test_a_damaged_journal_is_read_or_explained(run, data):
    run.journal.write_bytes(data)
    try:
        assert len(run.state().iterations) <= data.count(b"worked")
    except BrokenEnvironment as error:
        assert str(run.journal) in str(error)


def test_a_damaged_message_in_the_inbox_is_dropped(run):
    run.send(ev.Asked("stop"))
    (run.folder / "inbox/0.json").write_text("{")
    assert list(run.received()) == [ev.Asked("stop")]
    assert list(run.received()) == []


def test_numbers_follow_records_and_branches_and_are_never_shared(repo, store):
    repo.git("branch", "tilldone/RALPH-004")
    repo.write({"records/RALPH-007.json": "{}"})
    with ThreadPoolExecutor(4) as pool:
        claimed = pool.map(lambda _: store.claim(repo.root / "records").id, range(8))
    assert sorted(claimed) == [f"RALPH-{number:03}" for number in range(8, 16)]


def test_a_run_that_never_began_is_passed_over_and_a_damaged_one_hides_no_other(repo, store):
    good, damaged, never = (store.claim(repo.root / "records") for _ in range(3))
    good.journal.write_bytes(WHOLE)
    damaged.journal.write_bytes(b"?" + WHOLE)
    assert list(store.runs()) == [damaged, good]
    assert store.find("1") == good
    with pytest.raises(BadInput, match="The latest is RALPH-002"):
        store.find(never.id)
