"""What is never part of the work. The agent is scripted."""

from tests.support.scripted import SOLVE, Scripted


def test_a_forced_file_is_work_in_a_folder_that_only_ends_like_a_cache(repo):
    repo.commit({".gitignore": "*.dat\n"})
    make = "mkdir node_modules fake_node_modules; touch node_modules/a.dat fake_node_modules/a.dat"
    record = Scripted(repo).cast(f"{make}; git add --force */a.dat; {SOLVE}").run()
    assert record["history"][0]["files_changed"] == ["answer", "fake_node_modules/a.dat"]
