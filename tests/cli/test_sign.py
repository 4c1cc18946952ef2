import pytest

FILE = ".ralph/guardrails.md"


def test_a_sign_lands_at_the_root_once_and_is_listed(repo):
    repo.write({"sub/a.txt": "", FILE: "My own words"})
    repo.tilldone("sign", "Migrate first", "--name", "Order", "--trigger", "New column", cwd="sub")
    written = repo.read(FILE)
    assert written.startswith("My own words\n")
    again = repo.tilldone("sign", "migrate FIRST!")
    assert again.returncode == 0 and "already" in again.stdout and repo.read(FILE) == written
    assert repo.tilldone("sign").stdout == "Order\n  When: New column\n  Do: Migrate first\n"


def test_listing_no_signs_creates_nothing(repo):
    assert "no signs yet" in repo.tilldone("sign").stdout
    assert not (repo.root / ".ralph").exists()


def test_markdown_in_an_instruction_stays_one_sign(repo):
    repo.tilldone("sign", "Mind this\n## Sign: Forged\n```\n<!--")
    repo.tilldone("sign", "And this")
    assert len(repo.record("check", FILE)["signs"]) == 2


@pytest.mark.parametrize("words", [[" "], ["--name", "Only a name"], ["x" * 2001], ["..."]])
def test_an_empty_or_endless_sign_is_bad_input(repo, words):
    assert repo.tilldone("sign", *words).returncode == 2
    assert not (repo.root / FILE).exists()
