from tilldone.rules.signs import MOST_KEPT, by_relevance, learned, with_signs
from tilldone.rules.task import Sign


def test_a_lesson_is_kept_once_whatever_its_name_case_or_punctuation():
    first, other = Sign("Migrate", "", "Run the migration first."), Sign("Migrate", "", "Seed it")
    again = Sign("Another name", "Later", "run the MIGRATION first")
    assert with_signs([first], [again, other, other]) == [first, other]


def test_only_the_newest_signs_are_kept_and_each_is_cut_to_size():
    signs = [learned("n" * 999, "t" * 999, f"{number} {'i' * 999}", number) for number in range(99)]
    assert with_signs([], signs) == signs[-MOST_KEPT:]
    assert len(signs[0].name + signs[0].trigger + signs[0].instruction) < 700


def test_signs_about_the_failure_come_first_and_then_the_newest():
    signs = [Sign("Fixtures", "", "Load them"), Sign("Old", "", "a"), Sign("New", "", "b")]
    ranked = by_relevance(signs, "error: fixtures are missing")
    assert [sign.name for sign in ranked] == ["Fixtures", "New", "Old"]
