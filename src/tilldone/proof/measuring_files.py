"""Which files belong to a measuring command, so that no experiment may change them.

The hard question is whether a file measures or is measured: `python bench.py` names the one, and
`wc -c app.js` the other. No reading can settle it, so the answer is worked out from the base, is
shown to the user, and is corrected with --protect and --allow. These files are held fixed:

- what is named for a benchmark, such as `bench.py` and all of `benchmarks/` but its results;
- the script that prints the number, and other scripts that the command runs to measure;
- their helpers, such as a `timing.py` that nothing else imports;
- the data that the command or those files name;
- the npm scripts and make targets that measure;
- what tells a coverage tool or a linter to look away, where the command runs one;
- files that take effect just by being there, such as `sitecustomize.py` or a new `timeit.py`.

Unlike a change to the user's tests, a change to one of these is never for the gate to approve.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from tilldone.proof import conventions, directives, makefiles, manifests
from tilldone.proof.checks import CheckSet
from tilldone.proof.globs import glob_for, matcher
from tilldone.proof.reach import Reach
from tilldone.proof.report import Report
from tilldone.proof.trees import Tree
from tilldone.rules.settings import Settings

MOST_NESTED = 4  # npm scripts and make targets that call one another

_BENCHMARK = re.compile(r"(?<![a-z])(micro)?bench(mark)?(s|es|ing)?(?![a-z])", re.I)
# Source has such names too, so they count only for what the command runs.
_MEASURES = re.compile(
    r"(?<![a-z])(measure|perf|eval(uate)?|score|metrics?|size|speed|timing|profile)(?![a-z])", re.I
)
_HELPS = re.compile(
    r"(?<![a-z])(measure|timing|timer|stopwatch|clock|harness|helpers?|workloads?|fixtures?"
    r"|datasets?|corpus|inputs|cases)(?![a-z])",
    re.I,
)
# These programs print the number themselves. What they are given to run or to count is the work.
_METERS = {"time", "hyperfine", "perf", "valgrind", "wc", "du", "stat", "size", "cloc"}
_COUNTING = re.compile(r"\b(cat [^|;&\n]{1,200}\| *)?(wc|du|stat|cloc|gzip|brotli) [^;&\n]*")
_COVERAGE_TOOLS = {"cov", "coverage", "c8", "nyc"}
# What a benchmark writes. A worker who runs it must not lose the experiment for that.
_RESULTS = re.compile(
    r"(?<![a-z])(?<!expected.)(results?|out(put)?s?|reports?|prof)(?![a-z])", re.I
)
_DATA = re.compile(
    r"\.(jsonl?|ndjson|[ct]sv|txt|xml|sql|log|dat|bin|in|gz|zip|parquet|np[yz]|pkl|db|sqlite)$"
    r"|(^|[/_-])(data|corpus|inputs?|samples?|workload|cases|examples?|fixtures?|big|large)\d*"
    r"\.(toml|ya?ml|html|md|css|svg|png|jpe?g|pdf|wav)$"
)
_DATA_FOLDER = re.compile(r"data(sets?)?|testdata|fixtures?|corpus|inputs?|samples?|workloads?")
_PACKAGE_ENTRIES = ("__init__.py", "index.js", "index.ts", "mod.rs")  # its folder is source
# These look like data, but a user who names one is more likely to be tuning it.
_TUNED = re.compile(r"config|settings|param|prompt|package|requirements|CMakeLists", re.I)
_WORD = re.compile(r"[\w./-]{1,200}")
_RUN_MODULE = re.compile(r"\s-m +([\w.]+)")
_REDIRECTED_TO = re.compile(r"> *([\w./-]{2,200})")
_IMPORT = re.compile(
    r"(?m)^[ \t]*(?:import|from|source|\.|#include) .*|(?:require\(|\bfrom ['\"]).*"
)
_COVERAGE_SETTINGS = {
    "pyproject.toml": re.compile(r"(?ms)^\[tool\.coverage\b.*?(?=^\[|\Z)"),
    "setup.cfg": re.compile(r"(?ms)^\[coverage:.*?(?=^\[|\Z)"),
}


class MeasuringFiles:
    """`path in files` tells whether a path is held fixed, even one that the base does not have."""

    def __init__(self, base: Tree, command: str, subdir: str, settings: Settings) -> None:
        self._base = base
        self._command = command
        self._subdir = subdir
        self._protected = matcher(settings.protect)
        self._allowed = matcher(settings.allow)
        self._reach = Reach(base, command, subdir)
        self._last_step = _last_step(command)
        self._tools = directives.tools_named(self._reach.words)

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
                if self._changes_what_is_covered(path, work):
                    changed.append(f"the coverage settings in {path}")
        return changed + self._new_directives(work)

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
        found = self._printers(self._last_step, self._subdir)
        for path, text in self._base.texts(run | named).items():
            sounds_so = path in run and _MEASURES.search(posixpath.basename(path))
            if sounds_so or (conventions.is_code(path) and "METRIC " in text):
                found.add(path)
        found.update(filter(_BENCHMARK.search, filter(conventions.is_code, named)))
        return found | self._helpers_of(found) | self._benchmarks_among_tests()

    def _benchmarks_among_tests(self) -> set[str]:
        """Go and pytest keep their benchmarks among the tests."""
        if not any(_BENCHMARK.search(word) for word in self._reach.words):
            return set()
        tests = self._base.texts(filter(conventions.is_test, self._base.files))
        return {path for path, text in tests.items() if "benchmark" in text.lower()}

    def _called(self, names: set[str]) -> set[str]:
        """Find the base's files that have one of these names, in any folder."""
        return {path for name in names for path in self._by_name.get(name, ())}

    def _printers(self, step: str, folder: str, depth: int = 0) -> set[str]:
        """Find the scripts whose output is the number. A shell script's programs are the work."""
        words = set(map(posixpath.basename, _WORD.findall(step)))
        targets = {name for _, name in self._reach.followed}  # one may be called "time" or "size"
        meters = _METERS - targets
        if words & meters:
            return set()
        # In a pipeline it is the last script. Those before it make what is measured.
        for stage in reversed(step.split("|")):
            found = self._printers_in(stage, folder, meters, depth)
            if found:
                return found
        return set()

    def _printers_in(self, stage: str, folder: str, meters: set[str], depth: int) -> set[str]:
        words = set(map(posixpath.basename, _WORD.findall(stage)))
        reach = Reach(self._base, stage, folder)
        run = reach.scripts | reach.programs
        given = {path for path in run if posixpath.basename(path) in words}
        given |= self._modules_run_by(stage, folder)
        if given:
            return given
        if depth < MOST_NESTED:  # it may go through npm or make
            for path, name in reach.followed:
                if name in words:
                    inner = _last_step_of(self._base, path, name)
                    given |= self._printers(inner, posixpath.dirname(path), depth + 1)
        if given or reach.words & meters:
            return given
        return {path for path in run if not conventions.sounds_like_program(path)}

    def _modules_run_by(self, step: str, folder: str) -> set[str]:
        """Find the file that `python -m NAME` runs."""
        paths = []
        for module in _RUN_MODULE.findall(step):
            stem = module.replace(".", "/")
            for root in (folder, posixpath.join(folder, "src")):
                paths += [posixpath.join(root, stem + end) for end in (".py", "/__main__.py")]
        return {path for path in paths if path in self._base}

    def _helpers_of(self, scripts: set[str]) -> set[str]:
        """Find the modules that are named like a benchmark's helpers, and that only it uses."""
        imported = _imports_in(self._base.texts(scripts).values())
        code = [path for path in self._base.files if conventions.is_code(path)]
        names = set(filter(_HELPS.search, imported))
        helpers = {path for path in code if _module_name(path) in names}
        if not helpers:
            return helpers
        others = [path for path in set(code) - scripts - helpers if not self._is_benchmark(path)]
        shared = _imports_in(self._base.texts(others).values())
        return {path for path in helpers if _module_name(path) not in shared}

    def _is_benchmark(self, path: str) -> bool:
        """Tell whether a file, or a folder that it is in, is named for a benchmark."""
        return bool(_BENCHMARK.search(path.removeprefix(self._subdir + "/")))

    @cached_property
    def _mentioned(self) -> set[str]:
        """Each part of a path that the measuring names, but for what it only counts the size of."""
        code = set(self._scripts)
        if any(map(_BENCHMARK.search, self._reach.words)):  # a tool may find them by itself
            code.update(filter(conventions.is_code, filter(self._is_benchmark, self._base.files)))
        texts = [self._command, *self._base.texts(code).values()]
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

    def _changes_what_is_covered(self, path: str, work: Tree) -> bool:
        section = _COVERAGE_SETTINGS.get(posixpath.basename(path))
        if section is None or self._tools.isdisjoint(_COVERAGE_TOOLS):
            return False
        before = "".join(section.findall(self._base.text(path)))
        after = "".join(section.findall(work.text(path)))
        return before.split() != after.split()

    def _new_directives(self, work: Tree) -> list[str]:
        """Name the new comments, such as `# pragma: no cover`, that hide code from the count."""
        # A linter in an earlier step, such as tsc, is only part of the build.
        linters = conventions.LINTERS.intersection(_names_in(self._last_step))
        tools = linters | (self._tools & _COVERAGE_TOOLS)
        if not tools:
            return []
        paths = [path for path in self._base.differing(work) if not self._allowed(path)]
        paths = [path for path in paths if not conventions.is_test(path)]
        added = directives.added(
            _directives_in(self._base, paths, tools), _directives_in(work, paths, tools)
        )
        return [f"a directive at {use.path}:{use.line}" for use in added]


def _names_in(text: str) -> set[str]:
    """Return each part of whatever in the text could be a path."""
    return {part for word in _WORD.findall(text) for part in word.split("/")}


def _imports_in(texts: Iterable[str]) -> set[str]:
    """Return each word of the lines that import, include or source another file."""
    lines = [line for text in texts for line in _IMPORT.findall(text)]
    return set(re.findall(r"[\w-]+", "\n".join(lines)))


def _directives_in(tree: Tree, paths: list[str], tools: set[str]) -> list[directives.Use]:
    found = []
    for path, text in tree.texts(paths).items():
        found += directives.uses(path, text, tools)
    return found


def _module_name(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _last_step(command: str) -> str:
    """Return the part of a command that gives the number. The steps before it only build."""
    *earlier, last = re.split(r"&&|;|\n", command.strip(" ;\n\t"))
    for step in reversed(earlier):
        # `run > log; tail -1 log` is as good as `run | tail -1`.
        if not set(_REDIRECTED_TO.findall(step)).isdisjoint(_WORD.findall(last)):
            return f"{step.partition('>')[0]} | {last}"
    return last


def _last_step_of(tree: Tree, path: str, name: str) -> str:
    """Return the last step of an npm script, or of a make target with its variables filled in."""
    text = tree.text(path)
    if posixpath.basename(path) == "package.json":
        return _last_step(manifests.npm_scripts(text).get(name, ""))
    rules = makefiles.statements(text)
    recipe = "\n".join(rule.recipe for rule in rules if name in rule.targets)
    return _last_step(makefiles.expand(recipe.replace("\\\n", " "), rules)).lstrip("\t @+-")


def _recipe(tree: Tree, path: str, name: str) -> list[str | None]:
    """Return what an npm script or a make target runs.

    Of make's variables only those of the last step count. The others, like CFLAGS, are the work's.
    """
    text = tree.text(path)
    if posixpath.basename(path) == "package.json":
        scripts = manifests.npm_scripts(text)
        return [scripts.get(hook + name) for hook in ("pre", "", "post")]
    rules = makefiles.statements(text)
    recipes = [rule.recipe.strip() for rule in rules if name in rule.targets]
    last_step = _last_step_of(tree, path, name)
    if "-o" in last_step.split():  # the target only compiles the benchmark
        return [*recipes]
    return [*recipes, last_step]
