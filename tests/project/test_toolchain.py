import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.outside import need
from tests.support.pythons import make_venv, site_packages
from tilldone.project.environment import environment
from tilldone.project.missing_files import hints
from tilldone.project.toolchain import suggest_verify, why_verify_cannot_run
from tilldone.rules.evidence import VerifyResult
from tilldone.system.process import Guardian
from tilldone.system.workdir import Workdir, shell

JEST = '{"scripts": {"test": "jest"}, "devDependencies": {"jest": "1", "left-pad": "1"}}'
OPTIONAL = "import pytest\ndef test_a(): pytest.importorskip('zq')\ndef test_b(): assert 0\n"
PROJECT = "[project]\nname = 'calc'\ndependencies = ['Left_Pad>=1']\n"


@pytest.fixture
def baseline(repo, tmp_path):
    """Really run a command on a clone, and give the arguments that describe the result."""
    with Guardian(tmp_path) as guardian:

        def run(command, files):
            repo.commit(files)
            root = tmp_path.resolve() / "ours"
            repo.git("clone", "-q", ".", str(root))
            workdir = Workdir(root, root, environment(repo.root, root, ""), guardian)
            code = workdir.run(shell(command), stdout=tmp_path / "log", timeout=120).code
            return (
                VerifyResult(exit_code=code, excerpt=(tmp_path / "log").read_text()),
                workdir,
                repo.root,
            )

        yield run


@pytest.mark.parametrize(
    ("program", "command", "files", "fix"),
    [
        ("bash", "pytets -q", {}, "Did you mean `pytest`?"),
        ("bash", "pytets -q 2>&1 | tail", {}, "Did you mean `pytest`?"),
        ("bash", "echo a | zzqx | cat", {}, "`zzqx`, which is not installed"),
        ("bash", "/no/such/tool", {}, "not installed"),
        ("bash", "./check.sh", {"check.sh": "true"}, "chmod +x"),
        ("bash", "sh check.sh", {"check.sh": "zzqx"}, "`zzqx`"),
        ("bash", "echo 'open", {}, "Correct --verify"),
        ("bash", "true && && true", {}, "syntax error"),
        ("bash", "python -m pytets", {}, "Did you mean `pytest`?"),
        ("bash", "python -S -m pytest", {}, ".venv/bin/pip install pytest'"),
        ("bash", "python -c 'import left_pad'", {"pyproject.toml": PROJECT}, "install -e .'"),
        ("bash", "python -c 'import zq'", {"requirements.txt": "zq==1"}, "-r requirements.txt"),
        ("bash", ".venv/bin/pytest", {"pyproject.toml": PROJECT, "uv.lock": ""}, "uv sync"),
        ("make", "make test", {"Makefile": "test:\n\tzzqx\n"}, "`zzqx`"),
        ("make", "make tset", {"Makefile": "test:\n"}, "seem to run with: make test"),
        ("npm", "npm test", {"package.json": JEST, "package-lock.json": ""}, "--setup 'npm ci'"),
        ("npm", "npm run tset", {"package.json": JEST}, "seem to run with: npm test"),
        ("node", "node -r left-pad -e 1", {"package.json": JEST}, "--setup 'npm install"),
        ("go", "go tset", {}, "unknown command"),
        ("cargo", "cargo tset", {}, "no such command"),
    ],
)
def test_a_verify_that_cannot_run_is_explained(baseline, program, command, files, fix):
    need(program)
    assert fix in why_verify_cannot_run(command, *baseline(command, files))


@pytest.mark.parametrize(
    ("program", "command", "files"),
    [
        ("bash", "false", {}),
        ("bash", "exit 127", {}),
        ("bash", "zzqx || true", {}),
        ("bash", "A=1 true | cat", {}),
        ("bash", "./to-be-written.sh", {}),
        ("bash", "bash to-be-written.sh", {}),
        ("bash", "bash broken.sh", {"broken.sh": "if then"}),
        ("bash", "cat missing.txt", {}),
        ("bash", "sort < missing.txt", {}),
        ("bash", "python -m calc", {"pyproject.toml": PROJECT}),
        ("bash", "python -c 'import unwritten'", {"pyproject.toml": PROJECT}),
        ("bash", "pytest -rs", {"requirements.txt": "zq", "test_a.py": OPTIONAL}),
        ("make", "make test", {"Makefile": "test: unwritten.c\n"}),
        ("node", "node -r ./unwritten -e 1", {"package.json": JEST}),
    ],
)
def test_a_failure_that_the_work_could_mend_is_left_to_it(baseline, program, command, files):
    need(program)
    assert why_verify_cannot_run(command, *baseline(command, files)) is None


PIECES = (
    "sh: 1: ", ": not found", "ModuleNotFoundError: No module named ", "Cannot find module '",
    "a" * 280, "/", "..", "\0", "é", "\n", " | ", "'", "*",
)  # fmt: skip
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@given(command=TEXTS, output=TEXTS)
def test_any_output_gets_bounded_advice_or_none(repo, tmp_path, command, output):
    workdir = Workdir(tmp_path / "ours", tmp_path / "ours", {}, Guardian(tmp_path))
    check = VerifyResult(exit_code=127, excerpt=output)
    assert len(why_verify_cannot_run(command, check, workdir, repo.root) or "") < 1000
    assert hints(check, workdir, repo.root) == []


def test_the_setup_that_is_advised_uses_the_projects_environment(baseline):
    check, workdir, source = baseline("python -S -m pytest", {})
    (site_packages(make_venv(workdir.root / "env")) / "zz_tools.pth").unlink()
    why = why_verify_cannot_run("python -m pytest", check, workdir, source)
    assert "env/bin/python -m pip install pytest" in why


def test_an_ignored_program_is_to_be_copied(baseline):
    result = baseline("bin/check", {".gitignore": "bin\n", "bin/check": ""})
    assert "--copy bin/check" in why_verify_cannot_run("bin/check", *result)


def test_an_ignored_file_in_the_output_gets_a_hint(baseline):
    files = {".gitignore": ".env\nother\n", ".env": "", "other": ""}
    (hint,) = hints(*baseline("cat README.md nothing $PWD/.env", files))
    assert "--copy .env" in hint


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"package.json": JEST, "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, None),
        ({"package.json": "[", "go.mod": ""}, "go test ./..."),
        ({"Cargo.toml": ""}, "cargo test"),
        ({"tests/test_a.py": ""}, "pytest -q"),
        ({"pyproject.toml": "", "uv.lock": ""}, "uv run pytest -q"),
        ({"Makefile": "all:\ncheck: all\n"}, "make check"),
        ({}, None),
    ],
)
def test_the_projects_test_command_is_suggested(repo, files, command):
    repo.write(files)
    assert suggest_verify(repo.root) == command


@pytest.mark.parametrize(
    ("command", "files"),
    [("npm run lint", {"package.json": JEST}), ("make lint", {"Makefile": "test:\n"})],
)
def test_a_script_that_is_yet_to_be_written_must_be_named_in_the_goal(baseline, command, files):
    need(command.split()[0])
    result = baseline(command, files)
    for goal in (f"Get {command} to pass.", "Add a lint script", "Add `lint`", "A target: lint."):
        assert why_verify_cannot_run(command, *result, goal) is None
    for goal in ("", "Fix the lint errors", "Add an eslint script", "Add a lint:css script"):
        assert "name it in the goal" in why_verify_cannot_run(command, *result, goal)
