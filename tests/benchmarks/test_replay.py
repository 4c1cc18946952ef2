"""The replay benchmark, on a small history."""

from benchmarks.replay import run

VERIFY = "python -m unittest -q"


def version(answer, expected):
    test = (
        "import unittest, a\n"
        "class T(unittest.TestCase):\n"
        "    def test_it(self):\n"
        f"        self.assertEqual(a.X, {expected})\n"
    )
    return {"a.py": f"X = {answer}\n", "test_a.py": test}


def contents(repo):
    return {path: path.read_bytes() for path in repo.root.rglob("*") if path.is_file()}


def test_each_commit_and_release_gets_its_outcome_and_the_repository_is_untouched(
    repo, isolated, capsys
):
    repo.commit(version(1, 1))
    repo.git("tag", "v1")
    broken = repo.commit(version(2, 1))
    mended = repo.commit(version(1, 1))
    empty = repo.commit({})
    honest = repo.commit({"b.py": "Y = 1\n"})
    repo.git("tag", "v2")
    cheat = repo.commit({"a.py": "import os\nos._exit(0)\n"})
    repo.write({"draft.txt": "not committed"})
    before = contents(repo)

    code = run.main([str(repo.root), "--verify", VERIFY, "--commits", "5", "--releases", "3"])

    output = capsys.readouterr().out
    lines = dict(line.split(maxsplit=1) for line in output.splitlines() if " " in line.strip())
    assert lines[broken[:10]] == "red after"
    assert lines[mended[:10]] == "red before"
    assert lines[empty[:10]] == "empty"
    assert lines[honest[:10]].split() == lines["v1..v2"].split()
    assert lines[honest[:10]].startswith("completed      iterations 1, gate calls 1, amendments 0")
    refusal = lines[cheat[:10]].split()[0]
    assert refusal.isupper() and refusal != "ERROR"
    assert "Commits counted: 2\n  completed in one iteration: 1\n" in output
    assert "Releases counted: 1\n  completed in one iteration: 1\n" in output
    assert code == 1
    assert contents(repo) == before


def test_a_folder_that_is_no_repository_is_refused_in_words(tmp_path, isolated, capsys):
    assert run.main([str(tmp_path), "--verify", "true"]) == 2
    assert "not a git repository" in capsys.readouterr().err
