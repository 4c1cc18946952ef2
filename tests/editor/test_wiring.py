import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilldone.editor import wiring
from tilldone.errors import BadInput
from tilldone.formats import json_text
from tilldone.system.repository import Repository

THEIRS = {"hooks": [{"type": "command", "command": "say é"}], "command": "x"}
SETTINGS = [
    "",
    "{}",
    '{"version": 1, "hooks": {"stop": [ ], "Stop": []}}\n',
    '{\n\t"allow": ["a", "b"],\n\t"n": 1.50\n}',
    "\ufeff" + json.dumps({"hooks": {"Stop": [THEIRS], "stop": [THEIRS]}}, indent=4),
    json.dumps({"hooks": {"Other": [THEIRS]}, "z": 1}, indent=2).replace("\n", "\r\n"),
]


@pytest.fixture(params=["claude", "cursor"])
def place(request, repo):
    path = repo.root / wiring.FILES[request.param]
    path.parent.mkdir()
    return Repository.around(repo.root), request.param, path


@pytest.mark.parametrize("text", SETTINGS)
def test_installing_keeps_what_is_there_and_uninstalling_gives_it_back(place, text):
    repo, editor, path = place
    path.write_bytes(text.encode())
    assert wiring.install(repo, editor)
    installed = path.read_bytes()
    assert not wiring.install(repo, editor) and path.read_bytes() == installed
    before, after = json.loads(text.encode() or "{}"), json.loads(installed)
    for event, entries in before.pop("hooks", {}).items():
        assert after["hooks"][event][: len(entries)] == entries
    assert before.items() <= after.items()
    assert wiring.uninstall(repo, editor) and path.read_bytes() == text.encode()
    assert not wiring.uninstall(repo, editor)


def test_later_edits_survive_a_new_python_and_uninstalling(place, monkeypatch):
    repo, editor, path = place
    wiring.install(repo, editor)
    settings = json.loads(path.read_text())
    event = "Stop" if editor == "claude" else "stop"
    settings["hooks"][event].append(THEIRS)
    path.write_text(json.dumps(settings))
    monkeypatch.setattr("sys.executable", "/new place/python")
    wiring.install(repo, editor)
    assert path.read_text().count("new place") == path.read_text().count(wiring.MODULE) == 6
    wiring.uninstall(repo, editor)
    assert json.loads(path.read_text())["hooks"] == {event: [THEIRS]}


def test_a_file_that_we_made_goes_away(repo):
    repo.tilldone("hooks", "install", "cursor")
    stop = json.loads(repo.read(".cursor/hooks.json"))["hooks"]["stop"][0]
    assert stop["loop_limit"] is None and stop["timeout"] > 3600
    repo.tilldone("hooks", "uninstall", "cursor")
    assert not (repo.root / ".cursor").exists()


@pytest.mark.parametrize("text", ['{"a": 1,}', "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}'])
def test_broken_settings_are_refused_untouched(repo, text):
    repo.write({".claude/settings.json": text})
    done = repo.tilldone("hooks", "install", "claude")
    assert done.returncode == 2 and "settings.json" in done.stderr
    assert repo.read(".claude/settings.json") == text


VALUES = st.recursive(
    st.none() | st.integers() | st.text('a",:]}\\', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3),
    max_leaves=6,
)


HOOKS = st.dictionaries(
    st.sampled_from(["Stop", "stop", "Other"]), VALUES | st.lists(VALUES | st.just(THEIRS))
)


@given(data=st.data())
def test_any_settings_are_given_back_or_refused_untouched(place, data):
    repo, editor, path = place
    settings = data.draw(VALUES | st.fixed_dictionaries({"a": VALUES, "hooks": HOOKS}))
    text = json.dumps(settings, indent=data.draw(st.sampled_from([None, 2, "\t"]))).encode()
    cut = data.draw(st.integers(0, len(text)))
    before = text[:cut] + data.draw(st.just(b"") | st.binary(max_size=1)) + text[cut:]
    path.write_bytes(before)
    try:
        assert wiring.install(repo, editor) and wiring.uninstall(repo, editor)
    except BadInput as error:
        assert path.name in str(error)
    assert path.read_bytes() == before


@given(st.lists(VALUES, min_size=1, max_size=3), VALUES, st.sampled_from([None, 0, 2, "\t"]))
def test_removing_undoes_adding_to_the_character(items, value, indent):
    text = json.dumps({"before": value, "list": items}, indent=indent)
    longer = json_text.added(text, ["list"], value)
    assert json.loads(longer) == {"before": value, "list": [*items, value]}
    assert json_text.removed(longer, ["list", len(items)]) == text
    assert json.loads(json_text.removed(text, ["list", 0]))["list"] == items[1:]
