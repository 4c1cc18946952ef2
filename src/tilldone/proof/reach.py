"""What a command leads to in the base: the scripts, npm scripts and make targets that it runs.

This reads shell loosely and runs nothing. Its one hard question is whether a file that is run is
a check, or the very program that the task is about.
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
from tilldone.proof.trees import Tree

_RUNS_CHECKS = re.compile(
    r"(?<![\w.-])(pytest|unittest|doctest|jest|vitest|mocha|bats|ctest|rspec|tox|nox|ruff|mypy"
    r"|eslint|(go|cargo|npm|yarn|pnpm|make|mvn|gradlew?|dotnet) +(run +)?(test|check|vet|clippy)"
    r"|node +--test)(?![\w.-])"
)
_COMPARES = re.compile(r"\b(diff|cmp|grep +-\w*q)\b|(\[|\btest) [^\n]{0,200}(=|-eq|-ne) ")
_RECIPE_COMPARES = re.compile(r"(?m)^[;\t @]+(diff|cmp|grep +-\w*q) [^|\n]*$")
_PIPES_TEXT = re.compile(r"\b(echo|printf|cat) [^|;&\n]{0,200}\| *(diff|cmp) ")
_VARIABLE = re.compile(r"\$\$?(\{[^}]{0,200}\}|\w+|[*<@])")
_INTERPRETER = re.compile(r"(ba|z|da)?sh|source|\.|python[\d.]*|node|tsx|ts-node|ruby|perl|bun|run")
_LEAD_IN = re.compile(r"\w+=.*|if|then|else|do|while|!|\{|env|exec|time|timeout|\d+[smh]?|-.*")
_LAUNCHER = re.compile(r"python[\d.]*|uvx?|poetry|npx|pnpm|yarn|go|cargo|run|exec|-.*")
_COMMAND = re.compile(r"(\$\(|<\(|`)?([^;&|()`\n]+)(?=(\| *(?:grep|diff|cmp))?)")


class _Command(NamedTuple):
    """One simple command of a script."""

    words: list[str]
    folder: str  # that it runs in
    home: str  # the folder of its script
    is_judged: bool  # its output is captured, saved or compared
    script: str  # the whole text that it is part of

    @property
    def runs_checks(self) -> bool:
        return bool(_RUNS_CHECKS.search(" ".join(self.words[:4])))


class _Argument(NamedTuple):
    name: str
    places: list[str]  # the paths that it may stand for
    path: str | None  # the one of them that is a file or folder of the base
    is_run: bool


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
        text = re.sub(r"\$\(dirname [^)]{0,80}\)", "$HERE", text.replace("\\\n", " "))
        text = re.sub(r"(?m)(^|[ \t])#.*|\d?>&\d|['\"]", "", text)
        for captured, command, piped in _COMMAND.findall(text):
            words = command.replace("<", " < ").split()
            self.words.update(map(posixpath.basename, words))
            while words and _LEAD_IN.fullmatch(words[0]):
                words.pop(0)
            if words[:1] == ["cd"] and len(words) > 1:
                moved = _join(home if "$" in words[1] else folder, words[1])
                folder = moved if moved in self._folders else folder
            elif words and words[0] not in ("echo", "printf"):
                judged = bool(captured or piped or re.search(r"> *(?!/dev/null)[^ ]", command))
                known = len(self.followed)
                self._tools(words, folder)
                leads_on = len(self.followed) > known  # to an npm script or a make target
                self._runs_more_than_linters |= not (leads_on or _is_a_linter(words))
                self._files(_Command(words, folder, home, judged, text))

    def _tools(self, words: list[str], folder: str) -> None:
        for at, word in enumerate(words[:8]):
            args = words[at + 1 :]
            if word in ("npm", "yarn", "pnpm", "bun", "npm-run-all", "run-s", "run-p"):
                inner = _join(folder, _option(args, "--prefix", "--cwd", "-C"))
                for name in (arg for arg in args if arg[0] != "-"):
                    self._npm_script("test" if name == "t" else name, inner, direct=True)
            elif word in ("make", "gmake"):
                self._make(args, _join(folder, _option(args, "-C")))
            elif word == "node" and "--run" in args:
                self._npm_script(_option(args, "--run"), folder, direct=True)

    def _make(self, args: list[str], folder: str) -> None:
        if "$" in folder:
            return  # see `_make_below`
        path = self._makefile(args, folder)
        lists = re.findall(r"(?m)^-?include (.*)", self.base.text(path))
        included = [_join(folder, name) for name in " ".join(lists).split()]
        rules = []
        for one in (path, *included):
            rules += makefiles.statements(self.base.text(one))
        for goal in _goals(args) or [makefiles.default_goal(rules)]:
            if not self._make_target(goal, path, rules, folder):
                self.awaits_a_check |= not path or sounds_like_check(goal)
            if (path, goal) not in self.followed:
                self.missing.add(goal)
        if path in self.make:
            # What a computed name leads to cannot be told, so each such rule speaks for itself.
            for target in makefiles.computed_targets(rules):
                self._make_target(target, path, rules, folder)
            self.make.update((one, self.make[path]) for one in included if one in self.base)

    def _makefile(self, args: list[str], folder: str) -> str:
        """The file that make reads; empty if the base has none."""
        names = [_option(args, "-f")] if "-f" in args else makefiles.NAMES
        paths = (_join(folder, name) for name in names)
        return next((path for path in paths if path in self.base), "")

    def _make_below(self, target: str, folder: str) -> None:
        """A recipe that walks through folders may make its target in any of them."""
        awaited = self.awaits_a_check
        for inner, name in map(posixpath.split, self.base.files):
            if name in makefiles.NAMES and inner.startswith(folder and folder + "/") and inner:
                self._make([target], inner)
        self.awaits_a_check = awaited

    def _npm_script(self, name: str, folder: str, direct: bool = False) -> None:
        while (path := _join(folder, "package.json")) not in self.base and folder:
            folder = posixpath.dirname(folder)
        script = npm_scripts(self.base.text(path)).get(name)
        if script is None:
            if direct:
                self.missing.add(name)
                self.awaits_a_check |= sounds_like_check(name)
        elif self._is_new(path, name):
            if not sounds_like_program(name) or sounds_like_check(name) or runs_checks(script):
                self.npm[path].update((name, f"pre{name}", f"post{name}"))
            self._follow(script, folder, folder)
            for hook in ("pre", "post"):
                self._npm_script(hook + name, folder)

    def _make_target(
        self, target: str, path: str, rules: list[makefiles.Statement], folder: str
    ) -> bool:
        """Whether the target checks, itself or through what it needs."""
        own = [rule for rule in rules if target in rule.targets]
        if not own:
            return False
        if self._is_new(path, target):
            recipe = makefiles.expand("\n".join(rule.recipe for rule in own), rules)
            known = len(self.scripts)
            self._follow(re.sub(r"(?m)^[;\t ]+[@+-]*", "", recipe), folder, folder)
            checks = sounds_like_check(target) or runs_checks(recipe) or len(self.scripts) > known
            checks |= bool(_RECIPE_COMPARES.search(recipe))
            if checks and re.search(r"(cd|-C) +\$", recipe) and "make" in recipe:
                self._make_below(target, folder)
            for need in makefiles.expand(" ".join(rule.needs for rule in own), rules).split():
                checks |= self._make_target(need, path, rules, folder)
            if checks:
                self.make[path].add(target)
        return target in self.make.get(path, ())

    def _files(self, command: _Command) -> None:
        """Sort the paths that one command names into scripts, checks, answers and the absent."""
        arguments = list(self._arguments(command))
        given = []  # files that are neither run nor known to be checks
        for argument in arguments:
            path = argument.path
            if path is None:
                self._note_absent(argument, command)
            elif path not in self.base:
                if command.runs_checks and path != command.folder and sounds_like_check(path):
                    self.checks.add(path + "/")
            elif argument.is_run:
                self._script(path, command.folder, command.is_judged)
            elif command.runs_checks and _sounds_like_tests_or_settings(path):
                self.checks.add(path)
            else:
                given.append(path)
        if ("-m", "doctest") in pairwise(command.words):
            self.doctests.update(given)
            self.checks.update(path for path in given if not path.endswith(".py"))
        if posixpath.basename(command.words[0]) in ("diff", "cmp"):
            self.checks.update(self._answers(command, arguments, given))

    def _arguments(self, command: _Command) -> Iterator[_Argument]:
        """The words of a command that may be paths."""
        previous = ""
        for at, word in enumerate(command.words):
            is_run = (at == 0 and "/" in word) or bool(_INTERPRETER.fullmatch(previous))
            if is_run and at and command.words[at - 1] == "-m":
                previous = word
                word = word.replace(".", "/") + ".py"
                if _join(command.folder, word) not in self.base:
                    continue  # a tool, and what follows is given to it
            name = re.sub(r"^\$\{?\w+\}?/|^-[\w-]+=|::.*", "", word)
            if name[:1] in ("-", "/", ""):
                continue
            previous = posixpath.basename(word)
            places = [_join(command.folder, name)]
            if "$" in word:
                places.insert(0, _join(command.home, name))
            found = (one for one in places if one in self.base or one in self._folders)
            yield _Argument(name, places, next(found, None), is_run)

    def _note_absent(self, argument: _Argument, command: _Command) -> None:
        name = argument.name
        is_a_path = "/" in name or "." in name or (command.runs_checks and name == "tests")
        if is_a_path and "$" not in name:
            self.absent.update(argument.places)
            if (argument.is_run or command.runs_checks) and _could_hold_tests(name):
                self.awaits_a_check = True

    def _answers(
        self, command: _Command, arguments: list[_Argument], given: list[str]
    ) -> list[str]:
        """Where one side of a comparison is in the base and the other is made, it is the answer."""
        if len(given) > 1:
            return []
        computed = [one.name for one in arguments if one.path is None and "$" in one.name]
        answers = given or [p for name in computed for p in self._matches(name, command.folder)]
        if "-" in command.words and not _PIPES_TEXT.search(command.script):
            return answers
        if "echo" in command.script and len(arguments) == 2:
            return []  # the answer is written out in the script, and the file is the result
        return [path for path in answers if not sounds_like_output(path)]

    def _matches(self, name: str, folder: str) -> list[str]:
        """What `ref/$name` or `${input%.in}.out` may stand for. The second has a namesake."""
        pattern = _VARIABLE.sub("*", name)
        found = fnmatch.filter(self.base.files, _join(folder, pattern))
        if not pattern.startswith("*"):
            return found
        if pattern.endswith("*"):
            return []
        stems = Counter(posixpath.splitext(path)[0] for path in self.base.files)
        paired = (path for path in found if stems[posixpath.splitext(path)[0]] > 1)
        return [path for path in paired if not is_code(path)]

    def _script(self, path: str, folder: str, is_judged: bool) -> None:
        text = self.base.text(path)
        in_shell = path.endswith((".sh", ".bash")) or bool(re.match(r"#!.*sh\b", text[:100]))
        if self._is_a_check(path, in_shell, is_judged):
            self.checks.add(path)
            self.scripts.add(path)
            if is_judged:
                self.quoted.add(path)
        elif not is_judged:
            self.programs.add(path)
        if in_shell and self._is_new(path, ""):
            self._follow(text, folder, posixpath.dirname(path))

    def _is_a_check(self, path: str, in_shell: bool, is_judged: bool) -> bool:
        """Tell a script that checks from the program under test: by its name, then by its text."""
        text = self.base.text(path)
        asserts = bool(re.search(r"(?m)^[ \t]*assert[ .(]", text))
        takes_input = re.search(r"argv|argparse|click|stdin|\binput\(", text)
        if is_test(path):
            return True
        if sounds_like_check(path):
            if in_shell or not is_judged:
                return True
            if not takes_input:
                return asserts or self._mentions_code(path)
        if sounds_like_program(path) or is_judged:
            return False
        if in_shell:
            return runs_checks(text) or (bool(_COMPARES.search(text)) and self._mentions_code(path))
        return asserts and not takes_input and self._mentions_code(path)

    def _mentions_code(self, path: str) -> bool:
        """Whether a script imports or runs something else of the project's."""
        pattern = r"(?:^[ \t]*(?:from|import) |\./|\b(?:python3?|node|bash|sh) )([\w-]+)"
        names = set(re.findall(pattern, self.base.text(path), re.M))
        others = (other for other in self.base.files if other != path)
        return any(names.intersection(re.split(r"[/.]", other)) for other in others)

    def _is_new(self, path: str, name: str) -> bool:
        new = (path, name) not in self.followed and len(self.followed) < 200
        self.followed.add((path, name))
        return new


def runs_checks(text: str) -> bool:
    return bool(_RUNS_CHECKS.search(text) or re.search(r"\| *(diff|cmp|grep +-\w*q)\b", text))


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


def _join(folder: str, name: str) -> str:
    path = posixpath.normpath(posixpath.join(folder, name))
    return "" if path == "." else path


def _goals(args: list[str]) -> list[str]:
    """The targets among make's arguments."""
    free = (arg for flag, arg in pairwise(["", *args]) if flag not in ("-f", "-C"))
    return [arg for arg in free if re.fullmatch(r"[A-Za-z_][\w./:-]*", arg)]


def _option(args: list[str], *flags: str) -> str:
    return next((value for flag, value in pairwise(args) if flag in flags), "")
