"""What a command leads to in the base: the scripts, npm scripts and make targets that it runs.

This reads shell loosely and runs nothing. Its one hard question is whether a file that is run is
a check, or the very program that the task is about.
"""

import fnmatch
import posixpath
import re
from collections import Counter, defaultdict
from itertools import pairwise

from tilldone.proof import makefiles
from tilldone.proof.conventions import (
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
_COMMAND = re.compile(r"(\$\(|<\(|`)?([^;&|()`\n]+)(?=(\| *(?:grep|diff|cmp))?)")


class Reach:
    def __init__(self, base: Tree, command: str, folder: str) -> None:
        self.base = base
        self.words: set[str] = set()
        self.checks: set[str] = set()  # files, and folders with a closing slash
        self.scripts: set[str] = set()  # the checks that are run as programs
        self.quoted: set[str] = (
            set()
        )  # those of them whose output is used, and maybe not their status
        self.programs: set[str] = set()  # the other files that are run, their output unread
        self.doctests: set[str] = set()  # the files that `python -m doctest` is given
        self.absent: set[str] = set()  # paths that are named, and that the work may create
        self.awaits_a_check = False  # it runs a script or target that the base does not have
        self.npm: dict[str, set[str]] = defaultdict(set)  # checking scripts, by package.json
        self.make: dict[str, set[str]] = defaultdict(set)  # checking targets, by makefile
        self._seen: set[tuple[str, str]] = set()
        self._folders = {posixpath.dirname(path) for path in base.files}
        for _ in range(8):
            self._folders |= set(map(posixpath.dirname, self._folders))
        self._follow(command, folder, folder)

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
                self._tools(words, folder)
                self._files(words, folder, home, judged, text)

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
        names = [_option(args, "-f")] if "-f" in args else makefiles.NAMES
        path = next((p for name in names if (p := _join(folder, name)) in self.base), "")
        lists = re.findall(r"(?m)^-?include (.*)", self.base.text(path))
        included = [_join(folder, name) for name in " ".join(lists).split()]
        rules = [r for one in (path, *included) for r in makefiles.statements(self.base.text(one))]
        free = (arg for flag, arg in pairwise(["", *args]) if flag not in ("-f", "-C"))
        goals = [arg for arg in free if re.fullmatch(r"[A-Za-z_][\w./:-]*", arg)]
        for goal in goals or [makefiles.default_goal(rules)]:
            if not self._make_target(goal, path, rules, folder):
                self.awaits_a_check |= not path or sounds_like_check(goal)
        if path in self.make:
            # What a computed name leads to cannot be told, so each such rule speaks for itself.
            for target in (t for rule in rules for t in rule.targets if {"%", "$"} & set(t)):
                self._make_target(target, path, rules, folder)
            self.make.update((one, self.make[path]) for one in included if one in self.base)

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
            self.awaits_a_check |= direct and sounds_like_check(name)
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

    def _files(self, words: list[str], folder: str, home: str, judged: bool, text: str) -> None:
        program = posixpath.basename(words[0])
        tested = bool(_RUNS_CHECKS.search(" ".join(words[:4])))
        previous, present, computed, named = "", [], [], 0
        for at, word in enumerate(words):
            run = (at == 0 and "/" in word) or bool(_INTERPRETER.fullmatch(previous))
            if at and words[at - 1] == "-m" and run:
                previous, word = word, word.replace(".", "/") + ".py"
                if _join(folder, word) not in self.base:
                    continue  # a tool, and what follows is given to it
            name = re.sub(r"^\$\{?\w+\}?/|^-[\w-]+=|::.*", "", word)
            places = [_join(one, name) for one in ((home, folder) if "$" in word else (folder,))]
            path = next((p for p in places if p in self.base or p in self._folders), None)
            if name[:1] in ("-", "/", ""):
                continue
            previous, named = posixpath.basename(word), named + 1
            if path is None and "$" in name:
                computed.append(name)
            elif path is None:
                if "/" in name or "." in name or (tested and at and name == "tests"):
                    self.absent.update(places)
                    self.awaits_a_check |= (run or tested) and _could_hold_tests(name)
            elif path not in self.base:
                if tested and path != folder and sounds_like_check(path):
                    self.checks.add(path + "/")
            elif run:
                self._script(path, folder, judged)
            elif tested and (sounds_like_check(path) or re.search(r"\.(ini|cfg|bats)$|conf", path)):
                if not path.endswith(("setup.cfg", ".py")) or sounds_like_check(path):
                    self.checks.add(path)
            else:
                present.append(path)
        if ("-m", "doctest") in pairwise(words):
            self.doctests.update(present)
            self.checks.update(path for path in present if not path.endswith(".py"))
        # One side of a comparison is in the base and the other is made: the first is the answer.
        if program in ("diff", "cmp") and len(present) < 2:
            answers = present or [p for name in computed for p in self._matches(name, folder)]
            if "-" in words and not _PIPES_TEXT.search(text):
                self.checks.update(answers)
            elif not ("echo" in text and named == 2):
                self.checks.update(p for p in answers if not sounds_like_output(p))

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

    def _script(self, path: str, folder: str, judged: bool) -> None:
        text = self.base.text(path)
        in_shell = path.endswith((".sh", ".bash")) or bool(re.match(r"#!.*sh\b", text[:100]))
        asserts = re.search(r"(?m)^[ \t]*assert[ .(]", text)
        takes_input = re.search(r"argv|argparse|click|stdin|\binput\(", text)
        if is_test(path) or (sounds_like_check(path) and (in_shell or not judged)):
            check = True
        elif sounds_like_check(path) and not takes_input:
            check = bool(asserts or self._mentions_code(path))
        elif sounds_like_program(path) or judged:
            check = False
        elif in_shell:
            check = runs_checks(text) or bool(_COMPARES.search(text) and self._mentions_code(path))
        else:
            check = bool(asserts and not takes_input and self._mentions_code(path))
        if check:
            self.checks.add(path)
            self.scripts.add(path)
            self.quoted.update([path] * judged)
        elif not judged:
            self.programs.add(path)
        if in_shell and self._is_new(path, ""):
            self._follow(text, folder, posixpath.dirname(path))

    def _mentions_code(self, path: str) -> bool:
        """Whether a script imports or runs something else of the project's."""
        pattern = r"(?:^[ \t]*(?:from|import) |\./|\b(?:python3?|node|bash|sh) )([\w-]+)"
        names = set(re.findall(pattern, self.base.text(path), re.M))
        others = (other for other in self.base.files if other != path)
        return any(names.intersection(re.split(r"[/.]", other)) for other in others)

    def _is_new(self, path: str, name: str) -> bool:
        new = (path, name) not in self._seen and len(self._seen) < 200
        self._seen.add((path, name))
        return new


def runs_checks(text: str) -> bool:
    return bool(_RUNS_CHECKS.search(text) or re.search(r"\| *(diff|cmp|grep +-\w*q)\b", text))


def _could_hold_tests(name: str) -> bool:
    is_output = re.search(r"\.(xml|json|log|txt|html|out|lcov)$", name)
    return not is_output and (sounds_like_check(name) or is_test(name))


def _join(folder: str, name: str) -> str:
    path = posixpath.normpath(posixpath.join(folder, name))
    return "" if path == "." else path


def _option(args: list[str], *flags: str) -> str:
    return next((value for flag, value in pairwise(args) if flag in flags), "")
