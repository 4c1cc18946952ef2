import pytest

from tests.support.github import standing_in


@pytest.fixture
def github(repo, tmp_path, monkeypatch):
    """A stand-in for GitHub, which holds the remote `origin` of `repo`."""
    with standing_in(tmp_path / "github", monkeypatch) as stand_in:
        stand_in.origin = stand_in.add_remote(repo, "origin", "team")
        yield stand_in
