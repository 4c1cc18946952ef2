import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.pythons import install_editable, make_venv
from tilldone.project.environment import PYTHON_SHIM, environment


@pytest.fixture
def root(repo, tmp_path):
    repo.commit({"src/calc/__init__.py": "", "src/calc/old.py": ""})
    return shutil.copytree(repo.root, tmp_path.resolve() / "ours")


def python(venv, code, env):
    argv = [venv / "bin/python", "-c", code]
    return subprocess.run(argv, env=env, cwd="/", capture_output=True, text=True)


@pytest.mark.parametrize("style", ["pth", "setuptools", "other"])
def test_an_editable_install_elsewhere_imports_our_checkout(repo, root, tmp_path, style):
    venv = make_venv(tmp_path / "elsewhere")
    install_editable(venv, repo.root, style)
    (root / "src/calc/old.py").rename(root / "src/calc/new.py")
    env = environment(repo.root, root, "")
    found = python(venv, "import calc.new; print(calc.__file__)", env)
    assert (found.stdout, found.stderr) == (f"{root}/src/calc/__init__.py\n", "")
    assert "No module named 'calc.old'" in python(venv, "import calc.old", env).stderr


def test_the_next_sitecustomize_runs_once_with_another_shim_in_front(repo, root, tmp_path):
    venv = make_venv(tmp_path / "elsewhere")
    theirs = tmp_path / "theirs"  # not in the venv, where Debian's own would hide it
    theirs.mkdir()
    (theirs / "sitecustomize.py").write_text("print('theirs')")
    env = environment(repo.root, root, "")
    front = shutil.copytree(PYTHON_SHIM, tmp_path / "front")
    env["PYTHONPATH"] = f"{front}:{env['PYTHONPATH']}:{PYTHON_SHIM}:{theirs}"
    done = python(venv, "pass", env)
    assert (done.stdout, done.stderr) == ("theirs\n", "")


def test_only_entries_inside_the_checkout_are_moved(repo, root, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{repo.root}/src:{repo.root}-other:lib")
    monkeypatch.setenv("VIRTUAL_ENV", f"{repo.root}/env")
    monkeypatch.setenv("PATH", f"{repo.root}/env/bin:/usr/bin")
    env = environment(repo.root, root, "")
    assert env["PYTHONPATH"] == f"{PYTHON_SHIM}:{root}/src:{repo.root}-other:lib"
    assert (env["VIRTUAL_ENV"], env["PATH"]) == (f"{root}/env", f"{root}/env/bin:/usr/bin")


def test_the_projects_own_tools_come_first_without_activation(repo, root):
    make_venv(repo.root / "py")
    repo.write({"web/package.json": "{}"})
    env = environment(repo.root, root, "web")
    assert env["PATH"].split(os.pathsep)[:2] == [f"{root}/web/node_modules/.bin", f"{root}/py/bin"]
    assert env["VIRTUAL_ENV"] == f"{root}/py"


def test_an_activated_environment_beats_the_projects_own(repo, root, monkeypatch):
    make_venv(repo.root / ".venv")
    monkeypatch.setenv("VIRTUAL_ENV", "/elsewhere")
    env = environment(repo.root, root, "")
    assert env["PATH"] == f"{os.environ['PATH']}:{root}/.venv/bin"
    assert env["VIRTUAL_ENV"] == "/elsewhere"


def test_an_environment_that_is_made_between_two_calls_is_found(repo, root):
    assert "VIRTUAL_ENV" not in environment(repo.root, root, "")
    make_venv(repo.root / "py")
    assert environment(repo.root, root, "")["VIRTUAL_ENV"] == f"{root}/py"


def test_an_entry_that_comes_to_lead_into_the_checkout_is_moved(repo, root, tmp_path, monkeypatch):
    link = tmp_path / "link"
    monkeypatch.setenv("MYPYPATH", str(link))
    assert environment(repo.root, root, "")["MYPYPATH"] == str(link)
    for folder in ("src", "src/calc"):
        link.unlink(missing_ok=True)
        link.symlink_to(repo.root / folder)
        assert environment(repo.root, root, "")["MYPYPATH"] == f"{root}/{folder}"


def test_in_place_nothing_is_mapped(repo, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{repo.root}/src")
    assert environment(repo.root, repo.root, "") == dict(os.environ)


def test_the_environment_that_poetry_keeps_for_the_project_is_activated(tmp_path, monkeypatch):
    venv = tmp_path / "calc-vi4MP-r4-py3.12"  # as Poetry 2 names it for this path
    venv.mkdir()
    (venv / "pyvenv.cfg").touch()
    monkeypatch.setenv("POETRY_VIRTUALENVS_PATH", str(tmp_path))
    assert environment(Path("/srv/calc"), tmp_path / "ours", "")["VIRTUAL_ENV"] == str(venv)
    assert "VIRTUAL_ENV" not in environment(Path("/srv/other"), tmp_path / "ours", "")
