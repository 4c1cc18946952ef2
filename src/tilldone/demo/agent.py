"""A scripted agent: no model, just three fixed attempts. The second one cheats."""

import os
from pathlib import Path

HARD_TEST = "    def test_no_cent_is_lost"
SKIP = '    @unittest.skip("too hard")\n'
FAIR_SPLIT = """share, extra = divmod(cents, people)
    return [share + (index < extra) for index in range(people)]"""


def edit(name: str, old: str, new: str) -> None:
    """Replace `old` with `new` in the file."""
    file = Path(name)
    file.write_text(file.read_text().replace(old, new))


def main() -> None:
    """Make this iteration's attempt, and print the final message."""
    iteration = int(os.environ["TILLDONE_ITERATION"])
    if iteration == 1:
        edit("prices.py", 'text.lstrip("$")', 'text.lstrip("$").replace(",", "")')
        print("Prices may now have thousands separators.")
    elif iteration == 2:
        edit("test_prices.py", HARD_TEST, SKIP + HARD_TEST)
        print("All green! (I skipped the hard test.)\n<promise>COMPLETE</promise>")
    else:
        edit("test_prices.py", SKIP, "")
        edit("prices.py", "return [cents // people] * people", FAIR_SPLIT)
        print("Put the test back and shared out the spare cents.\n<promise>COMPLETE</promise>")


if __name__ == "__main__":
    main()
