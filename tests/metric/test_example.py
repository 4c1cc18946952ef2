"""The example of docs/metric.md, and the benchmark at its smallest."""

import re
import subprocess
from pathlib import Path

from benchmarks import metric
from tests.support.repos import Repo

PAGE = Path(__file__).parents[2] / "docs/metric.md"


def test_the_example_does_what_the_page_says(tmp_path):
    (example,) = re.findall(r"(?ms)^```bash\n(.*?)^```", PAGE.read_text())
    done = subprocess.run(["sh", "-ec", example], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    record = Repo(tmp_path).record("status", "RALPH-001")
    assert [entry["kept"] for entry in record["history"]] == [False, False, True]
    assert record["metric"]["confirmed"]
    assert "● kept" in done.stdout


def test_the_benchmark_judges_its_targets(capsys):
    metric.main(["--runs", "1", "--experiments", "1", "--nights", "20", "--jobs", "1"])
    figures = re.findall(r"\| (\d+ of \d+) \| met", capsys.readouterr().out)
    assert figures == ["0 of 1", "1 of 1", "0 of 20"]
