"""What a command leads to in the base: the scripts, npm scripts and make targets that it runs.

Nothing is run. The one hard question is whether a file that is run is a check, or the very program
that the task is about.
"""

import fnmatch
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from tilldone.proof import makefiles
from tilldone.proof.conventions import (
    LINTERS,
    is_code,
    is_test,
    sounds_like_check,
    sounds_like_output,
    sounds_like_program,
)
from tilldone.proof.manifests import npm_scripts
from tilldone.proof.shell import Command, commands_in, has_shebang, path_in
from tilldone.proof.trees import Tree

MOST_FOLLOWED = 200  # scripts and targets

_NPM_RUNNERS = ("npm", "yarn", "pnpm", "bun", "npm-run-all", "run-s", "run-p")
_RUNS_CHECKS = re.compile(
    r"(?<![\w.-])(pytest|unittest|doctest|jest|vitest|mocha|bats|ctest|rspec|tox|nox|ruff|mypy"
    r"|eslint|(go|cargo|npm|yarn|pnpm|make|mvn|gradlew?|dotnet) +(run +)?(test|check|vet|clippy)"
    r"|node +--test)(?![\w.-])"
)
_COMPARES = re.compile(r"\b(diff|cmp|grep +-\w*q)\b|(\[|\btest) [^\n]{0,200}(=|-eq|-ne) ")
_RECIPE_COMPARES = re.compile(r"(?m)^[;\t @]+(diff|cmp|grep +-\w*q) [^|\n]*$")
_RECIPE_PREFIX = re.compile(r"(?m)^[;\t ]+[@+-]*")
_ENTERS_ANY_FOLDER = re.compile(r"(cd|-C) +\$")
_ASSERTS = re.compile(r"(?m)^[ \t]*assert[ .(]")
_TAKES_INPUT = re.compile(r"argv|argparse|click|stdin|\binput\(")
# A variable that begins a path, the option in `--config=path`, and the test in `path::test`.
_AROUND_A_PATH = re.compile(r"^\$\{?\w+\}?/|^-[\w-]+=|::.*")
_PIPES_TEXT = re.compile(r"\b(echo|printf|cat) [^|;&\n]{0,200}\| *(diff|cmp) ")
_VARIABLE = re.compile(r"\$\$?(\{[^}]{0,200}\}|\w+|[*<@])")
_INTERPRETER = re.compile(r"(ba|z|da)?sh|source|\.|python[\d.]*|node|tsx|ts-node|ruby|perl|bun|run")
_LAUNCHER = re.compile(r"python[\d.]*|uvx?|poetry|npx|pnpm|yarn|go|cargo|run|exec|-.*")


class _Argument(NamedTuple):
    name: str
    places: list[str]  # the paths that it may stand for
    path: str | None  # the one of them that is a file or folder of the base
    is_run: bool


class _Makefile(NamedTuple):
    path: str  # empty if the base has none
    folder: str  # that make runs in
    included: list[str]
    rules: list[makefiles.Statement]  # with those of the included files


class Reach:
    def __init__(self, base: Tree, command: str, folder: str) -> None:
        self.base = base
        self.words: set[str] = set()
        self.checks: set[str] = set()  # files, and folders with a closing slash
        self.scripts: set[str] = set()  # the checks that are run as programs
        self.quoted: set[str] = set()  # those of them whose output counts, and maybe not the status
        self.programs: set[str] = set()  # the other files that are run, their output unread
        self.doctests: set[str] = set()  # the files that `python -m doctest` is given
        self.absent: set[str] = set()  # paths that are named, and that the work may create
        self.awaits_a_check = False  # it runs a script or target that the base does not have
        self.npm: dict[str, set[str]] = defaultdict(set)  # checking scripts, by package.json
        self.make: dict[str, set[str]] = defaultdict(set)  # checking targets, by makefile
        self.missing: set[str] = set()  # npm scripts and make targets that the base does not have
        self.followed: set[tuple[str, str]] = set()  # each file, with its script or target
        self._runs_more_than_linters = False
        self._folders = {posixpath.dirname(path) for path in base.files}
        for _ in range(8):
            self._folders |= set(map(posixpath.dirname, self._folders))
        self._follow(command, folder, folder)

    @property
    def lints(self) -> bool:
        return not LINTERS.isdisjoint(self.words)

    @property
    def only_lints(self) -> bool:
        """Whether every command that it leads to is a linter, so that no test is run."""
        return self.lints and not self._runs_more_than_linters

    def covers(self, path: str) -> bool:
        return any(path == one or (one[-1] == "/" and path.startswith(one)) for one in self.checks)

    def awaits(self, path: str) -> bool:
        return any(path == one or path.startswith(one + "/") for one in self.absent)

    def _follow(self, text: str, folder: str, home: str) -> None:
        """`home` is the folder of the script that the text is from."""
        for command in commands_in(text, folder, home, self._folders):
            self.words.update(map(posixpath.basename, command.all_words))
            if not command.words or command.words[0] in ("echo", "printf"):
                continue
            known = len(self.followed)
            self._follow_tools(command.words, command.folder)
            leads_on = len(self.followed) > known  # to an npm script or a make target
            if not leads_on and not _is_a_linter(command.words):
                self._runs_more_than_linters = True
            self._sort_paths(command)

    def _follow_tools(self, words: list[str], folder: str) -> None:
        for at, word in enumerate(words[:8]):
            args = words[at + 1 :]
            if word in _NPM_RUNNERS:
                self._follow_npm(args, path_in(folder, _option(args, "--prefix", "--cwd", "-C")))
            elif word in ("make", "gmake"):
                self._follow_make(args, path_in(folder, _option(args, "-C")))
            elif word == "node" and "--run" in args:
                self._call_npm_script(_option(args, "--run"), folder)

    # npm scripts

    def _follow_npm(self, args: list[str], folder: str) -> None:
        """Any argument but an option may be a script's name."""
        for arg in args:
            if arg == "t":
                self._call_npm_script("test", folder)
            elif not arg.startswith("-"):
                self._call_npm_script(arg, folder)

    def _call_npm_script(self, name: str, folder: str) -> None:
        path = self._nearest_package(folder)
        if name in npm_scripts(self.base.text(path)):
            self._follow_npm_script(name, path)
        else:
            self.missing.add(name)
            self.awaits_a_check |= sounds_like_check(name)

    def _nearest_package(self, folder: str) -> str:
        while folder and path_in(folder, "package.json") not in self.base:
            folder = posixpath.dirname(folder).rstrip("/")  # or "/" would be its own parent
        return path_in(folder, "package.json")

    def _follow_npm_script(self, name: str, path: str) -> None:
        script = npm_scripts(self.base.text(path)).get(name)
        if script is None or not self._visit(path, name):
            return
        hooks = (f"pre{name}", f"post{name}")
        if not sounds_like_program(name) or sounds_like_check(name) or runs_checks(script):
            self.npm[path].update((name, *hooks))
        folder = posixpath.dirname(path)
        self._follow(script, folder, folder)
        for hook in hooks:
            self._follow_npm_script(hook, path)

    # Make targets

    def _follow_make(self, args: list[str], folder: str) -> None:
        if "$" in folder:
            return  # see `_make_below`
        makefile = _makefile(self.base, args, folder)
        path = makefile.path
        for goal in _goals(args) or [makefiles.default_goal(makefile.rules)]:
            if not self._follow_target(goal, makefile):
                self.awaits_a_check |= not path or sounds_like_check(goal)
            if (path, goal) not in self.followed:
                self.missing.add(goal)
        if path in self.make:
            # What a computed name leads to cannot be told, so each such rule speaks for itself.
            for target in makefiles.computed_targets(makefile.rules):
                self._follow_target(target, makefile)
            for included in makefile.included:
                self.make[included] = self.make[path]

    def _make_below(self, target: str, folder: str) -> None:
        """A recipe that walks through folders may make its target in any of them."""
        awaited = self.awaits_a_check
        for inner, name in map(posixpath.split, self.base.files):
            if name in makefiles.NAMES and inner and inner.startswith(posixpath.join(folder, "")):
                self._follow_make([target], inner)
        self.awaits_a_check = awaited

    def _follow_target(self, target: str, makefile: _Makefile) -> bool:
        """Return whether the target checks, itself or through what it needs."""
        own = [rule for rule in makefile.rules if target in rule.targets]
        if not own:
            return False
        if self._visit(makefile.path, target):
            recipe = makefiles.expand("\n".join(rule.recipe for rule in own), makefile.rules)
            needs = makefiles.expand(" ".join(rule.needs for rule in own), makefile.rules)
            checks = self._follow_recipe(target, recipe, makefile.folder)
            for need in needs.split():
                checks |= self._follow_target(need, makefile)
            if checks:
                self.make[makefile.path].add(target)
        return target in self.make.get(makefile.path, ())

    def _follow_recipe(self, target: str, recipe: str, folder: str) -> bool:
        """Return whether the recipe checks."""
        known = len(self.scripts)
        self._follow(_RECIPE_PREFIX.sub("", recipe), folder, folder)
        checks = (
            sounds_like_check(target)
            or runs_checks(recipe)
            or len(self.scripts) > known
            or bool(_RECIPE_COMPARES.search(recipe))
        )
        if checks and _ENTERS_ANY_FOLDER.search(recipe) and "make" in recipe:
            self._make_below(target, folder)
        return checks

    # The paths that a command names

    def _sort_paths(self, command: Command) -> None:
        """Sort the paths that one command names into scripts, checks, answers and the absent."""
        arguments = list(self._arguments(command))
        given = []  # files that are neither run nor known to be checks
        for argument in arguments:
            path = argument.path
            if path is None:
                self._note_absent(argument, command)
            elif path not in self.base:
                self._note_folder(path, command)
            elif argument.is_run:
                self._follow_script(path, command)
            elif _is_a_runner(command) and _sounds_like_tests_or_settings(path):
                self.checks.add(path)
            else:
                given.append(path)
        if ("-m", "doctest") in pairwise(command.words):
            self._note_doctests(given)
        if posixpath.basename(command.words[0]) in ("diff", "cmp"):
            self.checks.update(self._answers(command, arguments, given))

    def _arguments(self, command: Command) -> Iterator[_Argument]:
        """The words of a command that may be paths."""
        previous = ""  # the last word that was not an option
        for before, word in pairwise(["", *command.words]):
            is_program = not before and "/" in word
            is_run = is_program or bool(_INTERPRETER.fullmatch(previous))
            if is_run and before == "-m":
                previous = word
                word = word.replace(".", "/") + ".py"
                if path_in(command.folder, word) not in self.base:
                    continue  # a tool, and what follows is given to it
            name = _AROUND_A_PATH.sub("", word)
            if not name or name.startswith(("-", "/")):
                continue
            previous = posixpath.basename(word)
            places = [path_in(command.folder, name)]
            if "$" in word:
                places.insert(0, path_in(command.home, name))
            yield _Argument(name, places, next(filter(self._exists, places), None), is_run)

    def _exists(self, path: str) -> bool:
        return path in self.base or path in self._folders

    def _note_folder(self, path: str, command: Command) -> None:
        if _is_a_runner(command) and path != command.folder and sounds_like_check(path):
            self.checks.add(path + "/")

    def _note_doctests(self, paths: list[str]) -> None:
        """A module with doctests is source too. Any other file that has them is a check."""
        self.doctests.update(paths)
        self.checks.update(path for path in paths if not path.endswith(".py"))

    def _note_absent(self, argument: _Argument, command: Command) -> None:
        name = argument.name
        is_a_path = "/" in name or "." in name or (_is_a_runner(command) and name == "tests")
        if is_a_path and "$" not in name:
            self.absent.update(argument.places)
            if (argument.is_run or _is_a_runner(command)) and _could_hold_tests(name):
                self.awaits_a_check = True

    def _answers(self, command: Command, arguments: list[_Argument], given: list[str]) -> list[str]:
        """Where one side of a comparison is in the base and the other is made, it is the answer."""
        if len(given) > 1:
            return []
        answers = given or self._computed_paths(arguments, command.folder)
        if "-" in command.words and not _PIPES_TEXT.search(command.script):
            return answers
        if "echo" in command.script and len(arguments) == 2:
            return []  # the answer is written out in the script, and the file is the result
        return [path for path in answers if not sounds_like_output(path)]

    def _computed_paths(self, arguments: list[_Argument], folder: str) -> list[str]:
        paths = []
        for argument in arguments:
            if argument.path is None and "$" in argument.name:
                paths += self._matches(argument.name, folder)
        return paths

    def _matches(self, name: str, folder: str) -> list[str]:
        """What `ref/$name` or `${input%.in}.out` may stand for. The second has a namesake."""
        pattern = _VARIABLE.sub("*", name)
        found = fnmatch.filter(self.base.files, path_in(folder, pattern))
        if not pattern.startswith("*"):
            return found
        if pattern.endswith("*"):
            return []
        stems = Counter(posixpath.splitext(path)[0] for path in self.base.files)
        paired = (path for path in found if stems[posixpath.splitext(path)[0]] > 1)
        return [path for path in paired if not is_code(path)]

    def _follow_script(self, path: str, command: Command) -> None:
        if _is_a_check(self.base, path, command):
            self.checks.add(path)
            self.scripts.add(path)
            if command.is_judged:
                self.quoted.add(path)
        elif not command.is_judged:
            self.programs.add(path)
        text = self.base.text(path)
        if _is_shell(path, text) and self._visit(path, ""):
            self._follow(text, command.folder, posixpath.dirname(path))

    def _visit(self, path: str, name: str) -> bool:
        """Note a script or target as followed, and return whether it is still to be read."""
        is_unread = (path, name) not in self.followed and len(self.followed) < MOST_FOLLOWED
        self.followed.add((path, name))
        return is_unread


def runs_checks(text: str) -> bool:
    return bool(_RUNS_CHECKS.search(text) or re.search(r"\| *(diff|cmp|grep +-\w*q)\b", text))


def _is_a_check(base: Tree, path: str, command: Command) -> bool:
    """Tell a script that checks from the program under test: by its name, then by its text."""
    if is_test(path):
        return True
    text = base.text(path)
    if sounds_like_check(path):
        if _is_shell(path, text) or not command.is_judged:
            return True
        # Its output is compared, as the program's would be. So its name alone is not enough.
        if _TAKES_INPUT.search(text):
            return False
        return bool(_ASSERTS.search(text)) or _mentions_code(base, path)
    if sounds_like_program(path) or command.is_judged:
        return False
    return _reads_like_a_check(base, path)


def _reads_like_a_check(base: Tree, path: str) -> bool:
    text = base.text(path)
    if _is_shell(path, text):
        return runs_checks(text) or (bool(_COMPARES.search(text)) and _mentions_code(base, path))
    if _TAKES_INPUT.search(text):
        return False
    return bool(_ASSERTS.search(text)) and _mentions_code(base, path)


def _mentions_code(base: Tree, path: str) -> bool:
    """Whether a script imports or runs something else of the project's."""
    pattern = r"(?:^[ \t]*(?:from|import) |\./|\b(?:python3?|node|bash|sh) )([\w-]+)"
    names = set(re.findall(pattern, base.text(path), re.M))
    others = (other for other in base.files if other != path)
    return any(names.intersection(re.split(r"[/.]", other)) for other in others)


def _is_shell(path: str, text: str) -> bool:
    return path.endswith((".sh", ".bash")) or has_shebang(text)


def _is_a_runner(command: Command) -> bool:
    return bool(_RUNS_CHECKS.search(" ".join(command.words[:4])))


def _is_a_linter(words: list[str]) -> bool:
    names = (posixpath.basename(word) for word in words)
    return next((name for name in names if not _LAUNCHER.fullmatch(name)), "") in LINTERS


def _sounds_like_tests_or_settings(path: str) -> bool:
    """For a file that is given to a runner. A manifest or a module may be the work as well."""
    if sounds_like_check(path):
        return True
    is_settings = re.search(r"\.(ini|cfg|bats)$|conf", path)
    return bool(is_settings) and not path.endswith(("setup.cfg", ".py"))


def _could_hold_tests(name: str) -> bool:
    is_output = re.search(r"\.(xml|json|log|txt|html|out|lcov)$", name)
    return not is_output and (sounds_like_check(name) or is_test(name))


def _makefile(base: Tree, args: list[str], folder: str) -> _Makefile:
    """Read the file that make reads when it is given these arguments."""
    names = [_option(args, "-f")] if "-f" in args else makefiles.NAMES
    candidates = (path_in(folder, name) for name in names)
    path = next((one for one in candidates if one in base), "")
    named = [path_in(folder, name) for name in makefiles.included_names(base.text(path))]
    included = [one for one in named if one in base]
    rules = []
    for one in (path, *included):
        rules += makefiles.statements(base.text(one))
    return _Makefile(path, folder, included, rules)


def _goals(args: list[str]) -> list[str]:
    """The targets among make's arguments."""
    free = (arg for flag, arg in pairwise(["", *args]) if flag not in ("-f", "-C"))
    return [arg for arg in free if re.fullmatch(r"[A-Za-z_][\w./:-]*", arg)]


def _option(args: list[str], *flags: str) -> str:
    return next((value for flag, value in pairwise(args) if flag in flags), "")
