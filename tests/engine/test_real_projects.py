"""Ordinary projects through the real command, with a scripted agent and no settings."""

import json
import os

import pytest

from tests.support.outside import need
from tests.support.pythons import install_editable, make_venv, make_wheel, site_packages

PYTHON = {
    ".gitignore": ".venv\n__pycache__\n",
    "pyproject.toml": "[project]\nname = 'calc'\nversion = '1'\n",
    "src/calc/__init__.py": "def add(a, b):\n    return a - b\n",
    "tests/test_add.py": "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n",
}
NODE = {
    ".gitignore": "node_modules\n",
    "package.json": json.dumps({"scripts": {"test": "node --test"}}),
    "node_modules/five/index.js": "module.exports = 5",
    "calc.js": "exports.add = (a, b) => a - b",
    "calc.test.js": "require('node:test')('add', () => "
    "require('assert').equal(require('./calc').add(2, 3), require('five')))",
}
GO = {
    "go.mod": "module calc\n\ngo 1.18\n",
    "calc.go": "package calc\nfunc Add(a, b int) int { return a - b }\n",
    "calc_test.go": 'package calc\nimport "testing"\n'
    "func TestAdd(t *testing.T) { if Add(2, 3) != 5 { t.Fail() } }\n",
}
RUST = {
    ".gitignore": "target\nCargo.lock\n",
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\n",
    "tests/add.rs": "#[test]\nfn add() { assert_eq!(calc::add(2, 3), 5); }\n",
}
PROMISE = "echo '<promise>COMPLETE</promise>'"


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    for name in ("npm_config_offline", "UV_OFFLINE", "PIP_NO_INDEX", "CARGO_NET_OFFLINE"):
        monkeypatch.setenv(name, "true")


def fix(path):
    return f"perl -pi -e 's/a - b/a + b/' {path}"


def completed_files(repo, verify, work, *args, **options):
    """Run to completion in one iteration, and name the files on the branch that changed."""
    agent = f"{work} && {PROMISE}"
    run = ("run", "Fix add", "--verify", verify, "--agent-cmd", agent, "--max-iter", "1")
    record = repo.record(*run, *args, **options)
    assert record.get("completed"), record
    assert record["proof"]["clean"] == "held"
    assert repo.git("diff", "HEAD") == ""
    return repo.git("diff", "--name-only", "HEAD", record["branch"]).split("\n")


def test_an_editable_install_in_the_checkout_needs_no_activation(repo):
    repo.commit(PYTHON)
    install_editable(make_venv(repo.root / ".venv"), repo.root, "pth")
    path = "src/calc/__init__.py"
    assert completed_files(repo, "pytest -q", fix(path)) == [path]


@pytest.mark.parametrize("style", ["pth", "setuptools"])
def test_an_editable_install_elsewhere_tests_the_work(repo, tmp_path, style):
    repo.commit(PYTHON)
    venv = make_venv(tmp_path / "elsewhere")
    install_editable(venv, repo.root, style)
    path = "src/calc/__init__.py"
    assert completed_files(repo, f"{venv}/bin/python -m pytest -q", fix(path)) == [path]


def test_an_environment_that_git_does_not_ignore_is_not_committed(repo, monkeypatch):
    repo.commit(PYTHON)
    install_editable(make_venv(repo.root / "env"), repo.root, "setuptools")
    monkeypatch.setenv("VIRTUAL_ENV", str(repo.root / "env"))
    monkeypatch.setenv("PATH", f"{repo.root}/env/bin:{os.environ['PATH']}")
    path = "src/calc/__init__.py"
    assert completed_files(repo, "pytest -q", fix(path)) == [path]


@pytest.mark.parametrize(
    ("verify", "files", "path"),
    [("npm test", NODE, "calc.js"), ("go test", GO, "calc.go"), ("cargo test", RUST, "src/lib.rs")],
    ids=["node", "go", "rust"],
)
def test_an_ordinary_project_completes(repo, verify, files, path):
    need(verify.split()[0])
    repo.commit(files)
    assert completed_files(repo, verify, fix(path)) == [path]


def test_a_package_in_a_subfolder_finds_its_node_modules(repo):
    need("npm")
    repo.commit({f"web/{name}": text for name, text in NODE.items()})
    assert completed_files(repo, "npm test", fix("calc.js"), cwd="web") == ["web/calc.js"]


def test_a_new_python_dependency_is_proven_and_stays_out_of_the_users_environment(repo, tmp_path):
    repo.commit(PYTHON)
    venv = make_venv(repo.root / ".venv")
    install_editable(venv, repo.root, "pth")
    wheel = make_wheel(tmp_path, "plus", "def add(a, b): return a + b")
    work = (
        f"""echo 'dependencies = ["plus @ {wheel.as_uri()}"]' >> pyproject.toml"""
        f" && python -m pip install -q {wheel}"
        " && echo 'from plus import add' > src/calc/__init__.py"
    )
    assert completed_files(repo, "pytest -q", work) == ["pyproject.toml", "src/calc/__init__.py"]
    assert not (site_packages(venv) / "plus.py").exists()


def test_a_copied_file_is_there_for_verify_and_never_committed(repo):
    repo.commit({".gitignore": ".env\n", ".env": "WORD=secret\n"})
    verify = ". ./.env && test $WORD = secret && test -f made"
    work = "touch made && : > .gitignore && git add -f .env"
    assert completed_files(repo, verify, work, "--copy", ".env") == [".gitignore", "made"]


def test_a_missing_ignored_file_gets_a_warning(repo):
    repo.commit({".gitignore": ".env\n", ".env": ""})
    done = repo.tilldone("run", "Fix it", "--verify", "cat .env", "--agent-cmd", "true")
    assert "--copy .env" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("verify", "advice"),
    [
        ("pytets -q", "Did you mean `pytest`?"),
        ("pytets -q | tail", "Did you mean `pytest`?"),
        ("pytest -q", "pip install -e ."),
    ],
)
def test_a_verify_that_cannot_run_costs_no_agent_call(repo, tmp_path, verify, advice):
    repo.commit(PYTHON)
    agent = f"touch {tmp_path}/called"
    done = repo.tilldone("run", "Fix add", "--verify", verify, "--agent-cmd", agent, "--json")
    assert done.returncode in (2, 3)
    assert advice in done.stdout
    assert not (tmp_path / "called").exists()
