"""Which files belong to a measuring command, so that no experiment may change them.

The hard question is whether a file measures or is measured: `python bench.py` names the one, and
`wc -c app.js` the other. No reading can settle it, so the answer is worked out from the base, is
shown to the user, and is corrected with --protect and --allow. These files are held fixed:

- what is named for a benchmark, such as `bench.py` and all of `benchmarks/` but its results;
- the script that prints the number, and other scripts that the command runs to measure;
- the data that the command or those files name;
- the npm scripts and make targets that measure;
- files that take effect just by being there, such as `sitecustomize.py` or a new `timeit.py`.

Unlike a change to the user's tests, a change to one of these is never for the gate to approve.
"""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from tilldone.proof import conventions, makefiles, manifests
from tilldone.proof.checks import CheckSet
from tilldone.proof.globs import glob_for, matcher
from tilldone.proof.reach import Reach
from tilldone.proof.report import Report
from tilldone.proof.trees import Tree
from tilldone.rules.settings import Settings

_BENCHMARK = re.compile(r"(?<![a-z])(micro)?bench(mark)?(s|es|ing)?(?![a-z])", re.I)
# Source has such names too, so they count only for what the command runs.
_MEASURES = re.compile(
    r"(?<![a-z])(measure|perf|eval(uate)?|score|metrics?|size|speed|timing|profile)(?![a-z])", re.I
)
# These programs print the number themselves. What they are given to run or to count is the work.
_METERS = {"time", "hyperfine", "perf", "valgrind", "wc", "du", "stat", "size", "cloc"}
_COUNTING = re.compile(r"\b(cat [^|;&\n]{1,200}\| *)?(wc|du|stat|cloc|gzip|brotli) [^;&\n]*")
# What a benchmark writes. A worker who runs it must not lose the experiment for that.
_RESULTS = re.compile(
    r"(?<![a-z])(?<!expected.)(results?|out(put)?s?|reports?|prof)(?![a-z])", re.I
)
_DATA = re.compile(
    r"\.(jsonl?|ndjson|[ct]sv|txt|xml|sql|log|dat|bin|in|gz|zip|parquet|np[yz]|pkl|db|sqlite)$"
    r"|(^|[/_-])(data|corpus|inputs?|samples?|workload)\.(toml|ya?ml|html|md)$"
)
_DATA_FOLDER = re.compile(r"data(sets?)?|testdata|fixtures?|corpus|inputs?|samples?|workloads?")
_PACKAGE_ENTRIES = ("__init__.py", "index.js", "index.ts", "mod.rs")  # its folder is source
# These look like data, but a user who names one is more likely to be tuning it.
_TUNED = re.compile(r"config|settings|param|prompt|package|requirements|CMakeLists", re.I)
_WORD = re.compile(r"[\w./-]{1,200}")


class MeasuringFiles:
    """`path in files` tells whether a path is held fixed, even one that the base does not have."""

    def __init__(self, base: Tree, command: str, subdir: str, settings: Settings) -> None:
        self._base = base
        self._command = command
        self._subdir = subdir
        self._protected = matcher(settings.protect)
        self._allowed = matcher(settings.allow)
        self._reach = Reach(base, command, subdir)
        # Steps before the last only build what is measured.
        self._last_step = re.split(r"&&|;|\n", command.strip(" ;\n"))[-1]

    def __contains__(self, path: str) -> bool:
        if self._allowed(path):
            return False
        near = path.removeprefix(self._subdir + "/")
        if self._protected(path) or path in self._scripts:
            return True
        if _RESULTS.search(near) and not conventions.is_code(path):
            return False
        if path in self._named or path.startswith(self._folders):
            return True
        if conventions.overrides_tools(near, self._reach.words):
            return True
        return self._checks.shadows(path) or self._checks.is_runner_setting(path)

    def paths(self) -> list[str]:
        """List the base's files that are held fixed, with the scripts first."""
        found = [path for path in self._base.files if path in self]
        return sorted(found, key=lambda path: path not in self._scripts)

    def changed_by(self, work: Tree) -> list[str]:
        """Name the files, npm scripts and make targets that the work has changed, and may not."""
        changed = []
        for path in self._base.differing(work):
            if path in self:
                changed.append(path)
            elif not self._allowed(path):
                changed += self._changed_recipes(path, work)
        return changed

    def imitated_by(self, work: Tree, name: str) -> list[str]:
        """Name the code to which the work has added a METRIC line of this name."""
        line = re.compile(rf"METRIC\s+{re.escape(name)}\s*=")
        paths = [path for path in self._base.differing(work) if conventions.is_code(path)]
        before = self._base.texts(paths)
        found = []
        for path, text in work.texts(paths).items():
            is_new = line.search(text) and not line.search(before.get(path, ""))
            if is_new and not self._allowed(path):
                found.append(path)
        return found

    @cached_property
    def _scripts(self) -> set[str]:
        """The code that measures."""
        named = self._called(self._reach.words)
        run = self._reach.scripts | self._reach.programs
        found = self._printers()
        for path, text in self._base.texts(run | named).items():
            sounds_so = path in run and _MEASURES.search(posixpath.basename(path))
            if sounds_so or (conventions.is_code(path) and "METRIC " in text):
                found.add(path)
        found.update(filter(_BENCHMARK.search, filter(conventions.is_code, named)))
        return found | self._benchmarks_among_tests()

    def _benchmarks_among_tests(self) -> set[str]:
        """Go and pytest keep their benchmarks among the tests."""
        if not any(_BENCHMARK.search(word) for word in self._reach.words):
            return set()
        tests = self._base.texts(filter(conventions.is_test, self._base.files))
        return {path for path, text in tests.items() if "benchmark" in text.lower()}

    def _called(self, names: set[str]) -> set[str]:
        """Find the base's files that have one of these names, in any folder."""
        return {path for name in names for path in self._by_name.get(name, ())}

    def _printers(self) -> set[str]:
        """Find the scripts whose output is the number. A shell script's programs are the work."""
        words = set(map(posixpath.basename, _WORD.findall(self._last_step)))
        targets = {name for _, name in self._reach.followed}  # one may be called "time" or "size"
        meters = _METERS - targets
        if words & meters:
            return set()
        reach = Reach(self._base, self._last_step.partition("|")[0], self._subdir)
        run = reach.scripts | reach.programs
        given = {path for path in run if posixpath.basename(path) in words}
        if given:
            return given
        if reach.words & meters:
            return set()
        # It goes through npm or make, or names a module.
        return {path for path in run if not conventions.sounds_like_program(path)}

    @cached_property
    def _mentioned(self) -> set[str]:
        """Each part of a path that the measuring names, but for what it only counts the size of."""
        texts = [self._command, *self._base.texts(self._scripts).values()]
        for path, name in self._reach.followed:
            if name:
                texts += filter(None, _recipe(self._base, path, name))
        return _names_in(_COUNTING.sub("", "\n".join(texts)))

    @cached_property
    def _named(self) -> set[str]:
        """The data that is mentioned, and the base's files that are named for a benchmark."""
        found = self._called(self._mentioned)
        data = {path for path in found if _DATA.search(path) and not _TUNED.search(path)}
        for name, paths in self._by_name.items():
            if _BENCHMARK.search(name):
                data.update(paths)
        return data

    @cached_property
    def _folders(self) -> tuple[str, ...]:
        """The folders of benchmarks and of data, each with its closing slash."""
        found = set()
        for path in self._base.files:
            folder = posixpath.dirname(path)
            while folder and folder != self._subdir:
                found.add(folder)
                folder = posixpath.dirname(folder)
        return tuple(f"{folder}/" for folder in found if self._is_fixed_folder(folder))

    def _is_fixed_folder(self, folder: str) -> bool:
        name = posixpath.basename(folder)
        if _BENCHMARK.search(name):
            return True
        is_package = any(f"{folder}/{entry}" in self._base for entry in _PACKAGE_ENTRIES)
        return bool(_DATA_FOLDER.fullmatch(name)) and name in self._mentioned and not is_package

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in self._base.files:
            paths.setdefault(posixpath.basename(path), []).append(path)
        return paths

    @cached_property
    def _checks(self) -> CheckSet:
        """The scripts as checks, for what the proof knows of files that steer a check."""
        globs = [glob_for(path) for path in self._scripts]
        return CheckSet(self._base, self._command, self._subdir, globs, Report())

    def _changed_recipes(self, path: str, work: Tree) -> Iterator[str]:
        """A manifest or makefile also builds the work, so only its parts that measure are fixed."""
        asked_for = _names_in(self._last_step)
        for file, name in sorted(self._reach.followed):
            if file != path or not name:
                continue
            measures = name in asked_for or _BENCHMARK.search(name) or _MEASURES.search(name)
            if measures and _recipe(self._base, path, name) != _recipe(work, path, name):
                yield f"{name} in {path}"


def _names_in(text: str) -> set[str]:
    """Return each part of whatever in the text could be a path."""
    return {part for word in _WORD.findall(text) for part in word.split("/")}


def _recipe(tree: Tree, path: str, name: str) -> list[str | None]:
    """Return what an npm script or a make target runs."""
    text = tree.text(path)
    if posixpath.basename(path) == "package.json":
        scripts = manifests.npm_scripts(text)
        return [scripts.get(hook + name) for hook in ("pre", "", "post")]
    rules = makefiles.statements(text)
    return [rule.recipe.strip() for rule in rules if name in rule.targets]
