import json
import os
import random
import shutil
import subprocess

import pytest

from tests.support.outside import need
from tests.support.pythons import install_editable, make_venv, make_wheel, site_packages
from tilldone.project.copies import Copies
from tilldone.project.dependencies import find
from tilldone.project.installing import install_commands


@pytest.fixture
def root(tmp_path):
    (tmp_path / "our checkout").mkdir()
    return tmp_path.resolve() / "our checkout"


@pytest.fixture
def copy(repo, root):
    return lambda: Copies(repo.root, root, root.parent / "stamp").bring(find(repo.root, []))


def output(command, cwd):
    done = subprocess.run(["bash", "-c", command], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_dependency_folders_are_found_at_any_depth_and_under_any_name(repo):
    ignored = "node_modules\n.direnv\n*.egg-info\nbuild\n.env\n.tox\n_version.py\n/vendor/bundle\n"
    repo.commit({".gitignore": ignored, "web/app.js": "", "src/a.py": "", "vendor/keep": ""})
    wanted = [
        ".direnv/python-3", "node_modules", "ours é", "src/_version.py", "src/a.egg-info",
        "untracked/node_modules", "vendor/bundle", "web/node_modules",
    ]  # fmt: skip
    files = [
        ".direnv/python-3/pyvenv.cfg", "node_modules/a/node_modules/b/x", "ours é/pyvenv.cfg",
        "src/_version.py", "src/a.egg-info/x", "untracked/node_modules/x", "untracked/app.js",
        "vendor/bundle/x", "vendor/new.rb", "web/node_modules/x", "build/out", ".env",
        ".tox/py/pyvenv.cfg",
    ]  # fmt: skip
    repo.write(dict.fromkeys(files, ""))
    assert find(repo.root, []) == wanted


def test_copy_globs_choose_among_ignored_files_only(repo):
    repo.commit({".gitignore": ".env*\ndata/\n", "tracked.csv": ""})
    repo.write(dict.fromkeys([".env", ".env.prod", "api/.env", "data/a.csv", "data/b.bin"], ""))
    assert find(repo.root, [".env", "*.csv"]) == [".env", "api/.env", "data/a.csv"]
    assert find(repo.root, ["./data/"]) == ["data/a.csv", "data/b.bin"]


@pytest.mark.parametrize("style", ["pth", "setuptools"])
def test_a_copied_virtual_environment_belongs_to_our_checkout(repo, root, copy, style):
    repo.commit({"src/calc/__init__.py": ""})
    install_editable(make_venv(repo.root / "env"), repo.root, style)
    shutil.copytree(repo.root / "src", root / "src")
    copy()
    shutil.rmtree(repo.root / "env")
    show = "python -c 'import calc, sys; print(calc.__file__, sys.prefix)'"
    assert output(f". env/bin/activate; {show}", root) == f"{root}/src/calc/__init__.py {root}/env"
    assert output("env/bin/pytest --version 2>&1", root).startswith("pytest")


def test_no_link_leads_back_to_the_users_files(repo, root, copy, tmp_path):
    repo.commit({".gitignore": "node_modules\n", "packages/a/index.js": "theirs"})
    (tmp_path / "store").mkdir()
    (tmp_path / "store/file").write_text("theirs")
    (tmp_path / "store/a").symlink_to(repo.root / "packages/a")
    (repo.root / "node_modules").symlink_to(tmp_path / "store")
    copy()
    (root / "node_modules/file").write_text("ours")
    assert (tmp_path / "store/file").read_text() == "theirs"
    assert (root / "node_modules/a").resolve() == root / "packages/a"


def test_a_relative_link_out_of_the_checkout_still_works(repo, root, copy, tmp_path):
    (tmp_path / "sibling").write_text("there")
    (repo.root / "web/node_modules").mkdir(parents=True)
    (repo.root / "web/node_modules/sibling").symlink_to("../../../sibling")
    copy()
    assert (root / "web/node_modules/sibling").read_text() == "there"


@pytest.mark.parametrize(
    "tampering",
    [
        "cp -p a/index.js /tmp/$$.was; printf fake > a/index.js; touch -r /tmp/$$.was a/index.js;"
        " rm /tmp/$$.was",
        "touch a/extra.js",
        "rm a/index.js",
        "mkdir extra; chmod 0 a",
        "cd ..; rm -r node_modules; ln -s /nowhere node_modules",
    ],
)
def test_a_changed_copy_is_put_back(repo, root, copy, tampering):
    repo.write({"node_modules/a/index.js": "real"})
    copy()
    output(tampering, root / "node_modules")
    copy()
    assert output("find node_modules -mindepth 1; cat node_modules/a/*", root).split() == [
        "node_modules/a",
        "node_modules/a/index.js",
        "real",
    ]


def test_new_caches_are_dropped_without_copying_again(repo, root, copy):
    repo.write({"vendor/a.py": "", "vendor/__pycache__/a.pyc": "", "vendor/__pycache__/b.pyc": ""})
    copy()
    before = (root / "vendor/a.py").stat().st_ctime_ns
    output("echo poison > __pycache__/a.pyc; mkdir .vite; touch .vite/x", root / "vendor")
    copy()
    assert (root / "vendor/a.py").stat().st_ctime_ns == before
    assert (root / "vendor/__pycache__/a.pyc").read_text() == ""
    assert not (root / "vendor/.vite/x").exists()


def test_a_copy_cut_short_is_finished(repo, root, copy):
    repo.write({"vendor/a": "whole", "vendor/b": "whole"})
    output("mkdir vendor; printf wh > vendor/a; printf '{\"ven' > ../stamp", root)
    copy()
    assert output("cat vendor/*", root) == "wholewhole"


def test_a_link_in_place_of_a_parent_is_not_followed(repo, root, copy):
    repo.write({"web/node_modules/a": "theirs"})
    (root / "web").symlink_to(repo.root / "web")
    copy()
    assert repo.read("web/node_modules/a") == "theirs"


def test_a_moved_virtual_environment_belongs_to_its_new_checkout(repo, root, copy, tmp_path):
    repo.commit({"src/calc/__init__.py": ""})
    install_editable(make_venv(repo.root / "env"), repo.root, "setuptools")
    copy()
    inode = (root / "env/pyvenv.cfg").stat().st_ino
    other = tmp_path.resolve() / "other"
    shutil.copytree(repo.root / "src", other / "src")
    taker = Copies(repo.root, other, tmp_path / "record")
    assert taker.take(Copies(repo.root, root, root.parent / "stamp"), "env")
    taker.bring(["env"])
    show = ". env/bin/activate; python -c 'import calc, sys; print(calc.__file__, sys.prefix)'"
    assert output(show, other) == f"{other}/src/calc/__init__.py {other}/env"
    assert output("env/bin/pytest --version 2>&1", other).startswith("pytest")
    assert (other / "env/pyvenv.cfg").stat().st_ino == inode


def test_a_mended_copy_never_mixes_two_installs(repo, root, copy):
    repo.write({"vendor/a": "1", "vendor/b": "1", "vendor/lib/c": "1"})
    copy()
    output("rm -r vendor; mkdir vendor; printf 2 > vendor/a; printf 2 > vendor/b", repo.root)
    (root / "vendor/a").write_text("patched")
    copy()
    assert output("cat vendor/*", root) == "22"


def contents(top):
    found = {}
    for path in top.rglob("*"):
        found[path.relative_to(top)] = path.lstat().st_mode, path.is_file() and path.read_bytes()
    return found


CHANGES = [
    "echo x >> {a}",
    "rm -r {a}",
    "mv {a} {b}",
    "mkdir -p {a}/new",
    "chmod 700 {a}",
    "ln {a} {b}/hard",
    "rm -r {a}; echo file > {a}",
    "mv {a} {outside}/$$; ln -s {outside}/$$ {a}",
    "touch -r {a} {outside}/time; tr a-z A-Z < {a} 1<> {a}; touch -r {outside}/time {a}",
]


@pytest.mark.parametrize("seed", range(5))
def test_whatever_is_done_to_a_copy_its_next_holder_gets_a_true_one(repo, tmp_path, seed):
    chance = random.Random(seed)
    files = ["a/x", "a/lib/y", "b/x", "b/.cache/z", os.fsdecode(b"caf\xe9")]
    repo.write({f"vendor/{name}": "true" for name in files})
    true = contents(repo.root / "vendor")
    places = ["vendor", *(f"vendor/{path}" for path in sorted(true))]
    outside = tmp_path / "outside"
    outside.mkdir()

    def copies(turn):
        return Copies(repo.root, tmp_path / f"root-{turn % 2}", tmp_path / f"record-{turn % 2}")

    copies(0).bring(["vendor"])
    for turn in range(12):
        for change in chance.choices(CHANGES, k=3):
            a, b = chance.sample(places, 2)
            script = change.format(a=a, b=b, outside=outside)
            subprocess.run(["bash", "-c", script], cwd=copies(turn).root, capture_output=True)
        untouched = contents(outside)
        taker = copies(turn + 1)
        taker.take(copies(turn), "vendor")
        if chance.random() < 0.3:  # as after a kill, before the record was written
            taker = copies(turn + 1)
        taker.bring(["vendor"])
        assert contents(taker.root / "vendor") == true
        assert contents(outside) == untouched
    assert contents(repo.root / "vendor") == true


def test_a_new_python_dependency_goes_into_the_copied_environment(repo, root, copy, tmp_path):
    make_venv(repo.root / ".venv")
    copy()
    wheel = make_wheel(tmp_path, "shout", "WORD = 'hey'")
    (root / "pyproject.toml").write_text(
        f"[project]\nname = 'a'\nversion = '1'\ndependencies = ['shout @ {wheel.as_uri()}']\n"
    )
    for line in install_commands(root, ["pyproject.toml", "README.md"]):
        output(line, root)
    assert (site_packages(root / ".venv") / "shout.py").exists()
    assert not (site_packages(repo.root / ".venv") / "shout.py").exists()


def test_nothing_is_installed_into_an_environment_elsewhere(root, tmp_path):
    (root / ".venv").symlink_to(make_venv(tmp_path / "elsewhere"))
    (root / "requirements.txt").write_text("shout\n")
    assert install_commands(root, ["requirements.txt"]) == []


def test_a_new_node_dependency_is_installed_and_tracked_files_are_left_alone(repo):
    need("npm")
    manifest = {"dependencies": {"pad": "file:../pad"}, "scripts": {"postinstall": "touch ran"}}
    pad = '{"name": "pad", "version": "1.0.0"}'
    files = {"my web/package.json": json.dumps(manifest), "pad/package.json": pad}
    repo.commit({".gitignore": "node_modules\n", **files})
    (line,) = install_commands(repo.root, ["my web/package.json"])
    output(f"export npm_config_offline=true; {line}", repo.root)
    assert (repo.root / "my web/node_modules/pad/package.json").exists()
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("spec", "needed"),
    [("^1.2.0", False), ("~1.3.0", False), ("1.3.4", False), ("^1.4.0", True), ("^0.1.0", True)],
)
def test_node_packages_are_installed_only_when_the_copy_falls_short(repo, spec, needed):
    manifest = json.dumps({"devDependencies": {"a": spec}})
    repo.write({"package.json": manifest, "node_modules/a/package.json": '{"version": "1.3.4"}'})
    assert bool(install_commands(repo.root, ["package.json"])) == needed


def test_a_changed_lock_file_is_installed_by_its_own_manager(repo):
    repo.write({"pnpm-lock.yaml": "", "node_modules/a/package.json": "{}"})
    (line,) = install_commands(repo.root, ["pnpm-lock.yaml"])
    assert "pnpm install --frozen-lockfile" in line


@pytest.mark.parametrize("text", ["", "[", "[]", '{"dependencies": 3}', "project = 3", "\0\xff"])
def test_a_broken_manifest_installs_nothing(repo, text):
    repo.write(
        {"package.json": text, "pyproject.toml": text, "v/pyvenv.cfg": "", "v/bin/python": ""}
    )
    assert install_commands(repo.root, ["package.json", "pyproject.toml", "gone/setup.py"]) == []
