# mypy: ignore-errors
"""Runs inside the project's own Python, of any version: reports what pytest and unittest do.

The outermost runner takes the report's path out of the environment while it runs, so that runners
which tests start, and the code under test, report nothing.
"""

import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader

CHANNEL = "TILLDONE_REPORT"
ROOT = os.path.join(os.environ.get("TILLDONE_ROOT", os.devnull), "")
skipped_by = []  # the project's files that have raised a skip since the last result

# Tests may fake the file system, so keep the real functions.
open_file = os.open
write = os.write
close = os.close


def in_project(path):
    return path.startswith(ROOT) and "site-packages" not in path


def wanted_words(report):
    """In a narrowed run, return the words of which a test's name must hold one. Otherwise None."""
    from json import load

    if not report or not os.path.exists(report + ".only"):
        return None
    with open(report + ".only") as file:
        return load(file)


class Session:
    """One run of a runner. It holds the report's path until it ends."""

    def __init__(self, runner):
        from json import dumps

        self.dumps = dumps
        self.runner = runner
        self.pid = os.getpid()  # a forked child must not report
        self.path = os.environ.pop(CHANNEL, None)
        self.words = wanted_words(self.path)
        self.say("started")

    def chosen(self, tests, name_of):
        """Return the tests to execute. One is always left, since a runner fails without any."""
        if self.words is None:
            return tests
        wanted = [test for test in tests if any(word in name_of(test) for word in self.words)]
        return wanted or tests[:1]

    def say(self, kind, file="", name="", detail=""):
        if self.path and self.pid == os.getpid():
            line = self.dumps([self.runner, kind, str(file), name, detail[:2000]]) + "\n"
            report = open_file(self.path, os.O_WRONLY | os.O_APPEND)
            write(report, line.encode())
            close(report)

    def end(self, finished):
        if finished:
            self.say("ended")
        if self.path:
            os.environ[CHANNEL] = self.path
        self.path = None


def trace_skips(exception):
    """Remember which of the project's files asked for a skip."""
    plain = exception.__init__

    def traced(self, *args, **options):
        frame = sys._getframe(1)
        while frame and not in_project(frame.f_code.co_filename):
            frame = frame.f_back
        if frame:
            skipped_by.append(frame.f_code.co_filename)
        plain(self, *args, **options)

    exception.__init__ = traced


def skip_origin():
    """Return the first file that raised a skip since the last call, or an empty string."""
    origin = next(iter(skipped_by), "")
    del skipped_by[:]
    return origin


class PytestPlugin:
    def __init__(self):
        self.session = None
        self.interrupted = False
        self.root = ""

    def pytest_load_initial_conftests(self, args):
        if not {"--version", "-V", "--help", "-h", "--markers"}.intersection(map(str, args)):
            self.session = Session("pytest")

    def pytest_sessionstart(self, session):
        self.root = str(getattr(session.config, "rootpath", None) or session.config.rootdir)
        if any("::" in str(arg) for arg in session.config.args):
            self.pytest_deselected(session.config.args)

    def pytest_deselected(self, items):
        if self.session and items:
            self.session.say("narrowed")

    def pytest_collection_modifyitems(self, items):
        if self.session:
            items[:] = self.session.chosen(items, lambda item: item.nodeid.partition("::")[2])

    def pytest_collectreport(self, report):
        if report.failed:
            self.say("broken", report)
        elif report.passed:
            self.say("loaded", report)
        else:
            self.say(report.outcome, report)

    def pytest_runtest_logreport(self, report):
        if report.outcome in ("failed", "skipped") or (report.passed and report.when == "call"):
            self.say(report.outcome, report)

    def pytest_keyboard_interrupt(self):
        self.interrupted = True

    def pytest_sessionfinish(self, exitstatus):
        if self.session:
            cut_short = self.interrupted and not exitstatus  # as by `pytest.exit(returncode=0)`
            self.session.end(not cut_short)

    def say(self, kind, report):
        file, _, name = report.nodeid.partition("::")
        detail = skip_origin()
        if report.skipped:
            # An xdist worker sends the attribute along with its report.
            detail = getattr(report, "skipped_by", detail)
            report.skipped_by = detail
        elif report.failed:
            detail = pytest_message(report)
        is_loaded_class = kind == "loaded" and name
        if self.session and not is_loaded_class:
            self.session.say(kind, os.path.join(self.root, file), name, detail)


def pytest_message(report):
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        return crash.message
    return str(report.longrepr)[-1000:]


def watch_pytest(config):
    from _pytest import outcomes

    # These must hear of an event before a plugin of the project's can change it.
    run_first = config.hookimpl(tryfirst=True)
    run_first(PytestPlugin.pytest_load_initial_conftests)
    run_first(PytestPlugin.pytest_runtest_logreport)
    run_first(PytestPlugin.pytest_sessionfinish)
    # And this one chooses among the tests that the project's own settings have left.
    config.hookimpl(trylast=True)(PytestPlugin.pytest_collection_modifyitems)

    plain = config.PytestPluginManager.__init__

    def with_plugin(self, *args, **options):
        plain(self, *args, **options)
        self.register(PytestPlugin())

    config.PytestPluginManager.__init__ = with_plugin
    trace_skips(outcomes.Skipped)
    trace_skips(outcomes.XFailed)


class UnittestWatcher:
    """Wraps unittest's own classes, since it has no plugins."""

    def __init__(self):
        self.session = None
        self.result = None  # the outermost run's: tests may make results of their own

    def as_session(self, plain):
        """Wrap a method that runs tests, so that its outermost call is one session."""

        def run(runner, *args, **options):
            if self.session or CHANNEL not in os.environ:
                return plain(runner, *args, **options)
            self.session = Session("unittest")
            result = None
            try:
                result = plain(runner, *args, **options)
                return result
            finally:
                self.end(result or getattr(runner, "result", None))

        return run

    def narrowing(self, plain, suite_class):
        """Wrap the runner's `run`, so that a narrowed session takes the other tests out first."""

        def run(runner, test, *args, **options):
            is_outermost = self.session and self.result is None
            if is_outermost and self.session.words is not None:
                tests = tests_in(test, suite_class)
                # These stand for the files that did not load, which a narrowed run must report too.
                unloaded = [one for one in tests if type(one).__module__ == "unittest.loader"]
                chosen = self.session.chosen(tests, unittest_name) + unloaded
                keep_only(set(map(id, chosen)), test, suite_class)
            return plain(runner, test, *args, **options)

        return run

    def end(self, result):
        cut_short = result is None or (result.shouldStop and result.wasSuccessful())
        unread = isinstance(sys.exc_info()[1], BrokenPipeError)  # as by `| grep -q`
        self.session.end(unread or not cut_short)
        self.session = None
        self.result = None

    def listen(self, result_class, method, kind):
        """Report `kind` for each call of a method of the result."""
        plain = getattr(result_class, method)

        def heard(result, test, *args, **options):
            if self.session and self.result is None:
                self.result = result
            error = args[-1] if args else None
            is_passing_subtest = method == "addSubTest" and not error
            if kind and result is self.result and not is_passing_subtest:
                self.say(kind, test, error)
            return plain(result, test, *args, **options)

        setattr(result_class, method, heard)

    def say(self, kind, test, error):
        test = getattr(test, "test_case", test)  # a subtest counts for its test
        detail = skip_origin()
        if kind == "failed":
            detail = unittest_message(error)
        module = type(test).__module__
        if module == "unittest.loader":
            self.say_unloaded(kind, test._testMethodName, error, detail)
        elif module == "unittest.suite":  # stands in for a class's or a module's fixture
            self.session.say(kind.replace("failed", "broken"), "", test.id(), detail)
        else:
            name = test.id()
            if name.startswith(module):
                name = name[len(module) + 1 :]
            self.session.say(kind, loaded_file(module), name, detail)

    def say_unloaded(self, kind, module, error, detail):
        """Report a module that failed or skipped itself on import, unless it does not exist."""
        complaint = ""
        if kind == "failed":
            kind = "broken"
            complaint = str(error[1])
        file = unloaded_file(module, complaint)
        is_missing = not file and detail.rstrip().endswith(module + "'")
        if not is_missing:
            self.session.say(kind, file, "", detail)


def tests_in(test, suite_class):
    if not isinstance(test, suite_class):
        return [test]
    return [inner for member in test for inner in tests_in(member, suite_class)]


def keep_only(chosen, suite, suite_class):
    """Take tests out of a suite in place, since a project's own class of suite may set them up."""
    if not isinstance(suite, suite_class):
        return
    suite._tests = [test for test in suite if isinstance(test, suite_class) or id(test) in chosen]
    for member in suite:
        keep_only(chosen, member, suite_class)


def unittest_name(test):
    return test.id()


def unittest_message(error):
    try:
        return error[0].__name__ + ": " + str(error[1])[-1000:]
    except Exception:  # an unexpected success has no error, and `str` runs the project's code
        return "failed"


def loaded_file(module):
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file:
        return ""
    return os.path.abspath(file)


def unloaded_file(module, complaint):
    """Find a module's file on the import path, or in the traceback of its failed import."""
    places = [os.path.join(folder, *module.split(".")) + ".py" for folder in sys.path]
    places += [text for text in complaint.split('"') if text.endswith("/" + module + ".py")]
    for path in places:
        if os.path.isfile(path):
            return os.path.abspath(path)
    return ""


def watch_unittest(unittest):
    watcher = UnittestWatcher()
    watcher.listen(unittest.TestResult, "startTest", None)
    watcher.listen(unittest.TestResult, "addSuccess", "passed")
    for method in ("addFailure", "addError", "addSubTest", "addUnexpectedSuccess"):
        watcher.listen(unittest.TestResult, method, "failed")
    for method in ("addSkip", "addExpectedFailure"):
        watcher.listen(unittest.TestResult, method, "skipped")
    unittest.TestProgram.__init__ = watcher.as_session(unittest.TestProgram.__init__)
    run = watcher.narrowing(unittest.TextTestRunner.run, unittest.BaseTestSuite)
    unittest.TextTestRunner.run = watcher.as_session(run)
    trace_skips(unittest.SkipTest)


def distrust_pytest_cache(rewrite):
    """pytest keeps .pyc files of its own, with the fault that `distrust_bytecode` describes."""
    plain = rewrite._read_pyc

    def read_pyc(path, *rest):
        if in_project(str(path)):
            return None
        return plain(path, *rest)

    rewrite._read_pyc = read_pyc


def distrust_bytecode():
    """A .pyc file knows its source only by size and second, so it can hide a quick edit."""
    plain = SourceFileLoader.get_code

    def get_code(self, name):
        if in_project(os.path.abspath(self.path)):
            return self.source_to_code(self.get_data(self.path), self.path)
        return plain(self, name)

    SourceFileLoader.get_code = get_code


class AfterImport:
    """Patches a module once something else has imported it, so that others pay nothing."""

    def __init__(self, patches):
        self.patches = patches

    def find_spec(self, name, path=None, target=None):
        if name not in self.patches:
            return None
        spec = PathFinder.find_spec(name, path)
        if not spec or not isinstance(spec.loader, SourceFileLoader) or in_project(spec.origin):
            return None
        plain = spec.loader.exec_module

        def exec_module(module):
            plain(module)
            patch = self.patches.pop(name, None)
            if patch:
                patch(module)

        spec.loader.exec_module = exec_module
        return spec


def mark_loaded():
    """Leave a sign that a probe was in one of verify's processes."""
    try:
        close(open_file(os.environ[CHANNEL] + ".loaded", os.O_WRONLY | os.O_CREAT))
    except (KeyError, OSError):  # a test started this process, or it may not write there
        return


def chain():
    """Run the `sitecustomize` that this one hides."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = PathFinder.find_spec("sitecustomize", sys.path)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["tilldone_probe"] = sys.modules["sitecustomize"]
        sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


if __name__ == "sitecustomize":
    mark_loaded()
    distrust_bytecode()
    patches = {
        "_pytest.config": watch_pytest,
        "_pytest.assertion.rewrite": distrust_pytest_cache,
        "unittest": watch_unittest,
    }
    sys.meta_path.insert(0, AfterImport(patches))
    chain()
