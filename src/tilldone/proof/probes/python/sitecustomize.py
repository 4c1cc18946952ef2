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
open_file, write, close = os.open, os.write, os.close  # tests may fake the file system
skipped_by = []


def in_project(path):
    return path.startswith(ROOT) and "site-packages" not in path


class Session:
    def __init__(self, runner):
        from json import dumps

        self.dumps, self.runner, self.pid = dumps, runner, os.getpid()
        self.path = os.environ.pop(CHANNEL, None)
        self.say("started")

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
    origin = skipped_by[0] if skipped_by else ""
    del skipped_by[:]
    return origin


def watch_pytest(config):
    from _pytest import outcomes

    class Plugin:
        session, interrupted, root = None, False, ""

        @config.hookimpl(tryfirst=True)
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

        def pytest_collectreport(self, report):
            self.say(
                "broken" if report.failed else report.outcome.replace("passed", "loaded"), report
            )

        @config.hookimpl(tryfirst=True)
        def pytest_runtest_logreport(self, report):
            if report.outcome in ("failed", "skipped") or (report.passed and report.when == "call"):
                self.say(report.outcome, report)

        def pytest_keyboard_interrupt(self):
            self.interrupted = True

        @config.hookimpl(tryfirst=True)
        def pytest_sessionfinish(self, exitstatus):
            if self.session:
                self.session.end(bool(exitstatus) or not self.interrupted)

        def say(self, kind, report):
            file, _, name = report.nodeid.partition("::")
            detail = skip_origin()
            if report.skipped:  # an xdist worker sends the attribute along
                detail = report.skipped_by = getattr(report, "skipped_by", detail)
            elif report.failed:
                crash = getattr(report.longrepr, "reprcrash", None)
                detail = crash.message if crash else str(report.longrepr)[-1000:]
            if self.session and not (kind == "loaded" and name):
                self.session.say(kind, os.path.join(self.root, file), name, detail)

    plain = config.PytestPluginManager.__init__

    def with_plugin(self, *args, **options):
        plain(self, *args, **options)
        self.register(Plugin())

    config.PytestPluginManager.__init__ = with_plugin
    trace_skips(outcomes.Skipped)
    trace_skips(outcomes.XFailed)


def watch_unittest(unittest):
    sessions, results = [], []

    def as_session(plain):
        def run(self, *args, **options):
            if sessions or CHANNEL not in os.environ:
                return plain(self, *args, **options)
            sessions.append(Session("unittest"))
            result = None
            try:
                result = plain(self, *args, **options)
                return result
            finally:
                result = result or getattr(self, "result", None)
                cut_short = result is None or (result.shouldStop and result.wasSuccessful())
                unread = isinstance(sys.exc_info()[1], BrokenPipeError)  # as by `| grep -q`
                sessions.pop().end(unread or not cut_short)
                del results[:]

        return run

    def module_file(name, error):
        places = [os.path.join(folder, *name.split(".")) + ".py" for folder in sys.path]
        places += [text for text in str(error).split('"') if text.endswith("/" + name + ".py")]
        return next((os.path.abspath(path) for path in places if os.path.isfile(path)), "")

    def say(kind, test, error):
        test = getattr(test, "test_case", test)  # a subtest counts for its test
        detail = skip_origin()
        if kind == "failed":
            try:
                detail = error[0].__name__ + ": " + str(error[1])[-1000:]
            except Exception:
                detail = "failed"
        module = type(test).__module__
        if module == "unittest.loader":  # stands in for a module that did not load
            file = module_file(test._testMethodName, error[1] if kind == "failed" else "")
            if file or not detail.rstrip().endswith(test._testMethodName + "'"):  # else: not there
                sessions[0].say(kind.replace("failed", "broken"), file, "", detail)
        elif module == "unittest.suite":  # stands in for a class's or a module's fixture
            sessions[0].say(kind.replace("failed", "broken"), "", test.id(), detail)
        else:
            file = getattr(sys.modules.get(module), "__file__", None) or ""
            name = test.id()[len(module) + 1 :] if test.id().startswith(module) else test.id()
            sessions[0].say(kind, file and os.path.abspath(file), name, detail)

    def listen(method, kind):
        plain = getattr(unittest.TestResult, method)

        def heard(self, test, *args, **options):
            if sessions and not results:
                results.append(self)
            error = args[-1] if args else None
            if sessions and results[0] is self and kind and (error or method != "addSubTest"):
                say(kind, test, error)
            return plain(self, test, *args, **options)

        setattr(unittest.TestResult, method, heard)

    listen("startTest", None)
    listen("addSuccess", "passed")
    for method in ("addFailure", "addError", "addSubTest", "addUnexpectedSuccess"):
        listen(method, "failed")
    for method in ("addSkip", "addExpectedFailure"):
        listen(method, "skipped")
    unittest.TestProgram.__init__ = as_session(unittest.TestProgram.__init__)
    unittest.TextTestRunner.run = as_session(unittest.TextTestRunner.run)
    trace_skips(unittest.SkipTest)


def distrust_pytest_cache(rewrite):
    plain = rewrite._read_pyc
    rewrite._read_pyc = lambda path, *rest: None if in_project(str(path)) else plain(path, *rest)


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
        spec = PathFinder.find_spec(name, path) if name in self.patches else None
        if spec and isinstance(spec.loader, SourceFileLoader) and not in_project(spec.origin):
            plain = spec.loader.exec_module

            def exec_module(module):
                plain(module)
                self.patches.pop(name, id)(module)

            spec.loader.exec_module = exec_module
            return spec
        return None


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
    distrust_bytecode()
    patches = {"_pytest.config": watch_pytest, "unittest": watch_unittest}
    patches["_pytest.assertion.rewrite"] = distrust_pytest_cache
    sys.meta_path.insert(0, AfterImport(patches))
    chain()
