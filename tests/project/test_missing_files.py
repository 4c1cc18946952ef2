"""A baseline that fails for want of something ignored names the --copy that gives it."""

import pytest

from tilldone.project.missing_files import hints
from tilldone.rules.evidence import VerifyResult
from tilldone.system.workdir import Workdir


@pytest.fixture
def hints_for(repo, tmp_path):
    repo.commit(
        {
            ".gitignore": "node_modules\ndist\n.env*\n*_pb2.py\ndata/\n__pycache__\n",
            "packages/core/package.json": '{"scripts": {"build": "tsc"}}',
            "app/main.py": "",
        }
    )
    ignored = ("packages/core/dist/index.js", "app/api_pb2.py", "data/x.csv", "__pycache__/a.pyc")
    repo.write({**dict.fromkeys(ignored, ""), ".env.test": "export DB_URL=x\n"})
    root = tmp_path / "work"
    for folder in (repo.root, root):
        (folder / "node_modules/@shop").mkdir(parents=True)
        (folder / "node_modules/@shop/core").symlink_to("../../packages/core")

    def ask(output):
        check = VerifyResult(exit_code=1, excerpt=output.format(root=root))
        return hints(check, Workdir(root, root, {}, None), repo.root)

    return ask


@pytest.mark.parametrize(
    ("output", "path"),
    [
        ("Cannot find module '{root}/node_modules/@shop/core/dist/index.js'", "packages/core/dist"),
        ('Failed to resolve entry for package "@shop/core".', "packages/core/dist"),
        ("ModuleNotFoundError: No module named 'app.api_pb2'", "app/api_pb2.py"),
        ("cat: data/x.csv: No such file or directory", "data"),
        ("DB_URL is not set", ".env.test"),
    ],
)
def test_the_ignored_path_is_named(hints_for, output, path):
    (hint,) = hints_for(output)
    assert f"--copy {path}." in hint
    assert ("--setup 'npm run build --prefix packages/core'" in hint) == path.endswith("dist")


def test_an_ordinary_failure_gets_no_hint(hints_for):
    assert hints_for("FAILED app/main.py::test_sum - assert 1 == 2") == []
