"""Records the results of pytest and unittest, and passes itself on to tox's environments.

The loader in activate.sh defines HOOK_DIR, the directory of this file.
"""

import os
import sys

VARIABLE = "AFK_TEST_REPORTS"
REPORT_DIR = os.environ.get(VARIABLE)


def ignore_errors(function):
    """Wrap function so that its errors cannot affect the runner."""
    import functools

    @functools.wraps(function)
    def call_function(*args, **kwargs):
        try:
            function(*args, **kwargs)
        except Exception:
            pass

    return call_function


class Report:
    """One run's report. While it is open, VARIABLE is unset, so nested runs are not recorded."""

    def __init__(self, runner):
        from json import dumps

        # Bound now, because tests mock these functions.
        self.encode, self.write = dumps, os.write
        path = "%s/%s.jsonl" % (REPORT_DIR, os.urandom(8).hex())
        self.descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        del os.environ[VARIABLE]
        self.write_record("start", runner)

    def write_record(self, event, suite="", name="", file="", output=""):
        record = dict(event=event, suite=suite, name=name[:2000], file=file, output=output[-2000:])
        self.write(self.descriptor, (self.encode(record) + "\n").encode())

    def close(self):
        self.write_record("end")
        os.close(self.descriptor)
        os.environ[VARIABLE] = REPORT_DIR


def hook_pytest(module):
    class Plugin:
        report = None

        @ignore_errors
        def pytest_load_initial_conftests(self, early_config):
            self.root_dir = str(getattr(early_config, "rootpath", None) or early_config.rootdir)
            if VARIABLE in os.environ:
                self.report = Report("pytest")

        def write_result(self, event, result):
            file, _, name = result.nodeid.partition("::")
            file = os.path.join(self.root_dir, file)
            self.report.write_record(event, file, name, file, str(result.longrepr) if result.failed else "")

        @ignore_errors
        def pytest_collectreport(self, report):
            if report.failed:
                self.write_result("broken", report)

        @ignore_errors
        def pytest_runtest_logreport(self, report):
            if report.failed or report.skipped:
                self.write_result("fail" if report.failed else "skip", report)
            elif report.passed and report.when == "call":
                self.write_result("pass", report)

        @ignore_errors
        def pytest_sessionfinish(self, session, exitstatus):
            if exitstatus in (2, 3, 4) or session.shouldfail:  # interrupted, internal error, usage error
                self.report.write_record("broken", "pytest")

        @ignore_errors
        def pytest_unconfigure(self):
            self.report.close()

    initialize = module.PytestPluginManager.__init__

    def initialize_with_plugin(manager, *args, **kwargs):
        initialize(manager, *args, **kwargs)
        if VARIABLE in os.environ:
            ignore_errors(manager.register)(Plugin(), "afk-test-reports")

    module.PytestPluginManager.__init__ = initialize_with_plugin


def record_unittest_result(report, event, test, error):
    test = getattr(test, "test_case", test)  # a subtest counts as its test
    kind = type(test)
    if kind.__name__ == "_FailedTest":
        report.write_record("broken", test._testMethodName)
    elif kind.__name__ == "_ErrorHolder":  # "setUpClass (module.Class)"
        if event == "fail":
            report.write_record("broken", test.id().partition("(")[2].rstrip(")"))
    else:
        suite, _, name = test.id().rpartition(".")
        file = os.path.abspath(getattr(sys.modules.get(kind.__module__), "__file__", "/"))
        output = "%s: %s" % (error[0].__name__, error[1]) if isinstance(error, tuple) else ""
        report.write_record(event, suite.replace("__main__", file), name, file, output)


def observe_unittest_result(result, report):
    def observe_method(method_name, event):
        method = getattr(result, method_name)

        def record_and_call(test, *args, **kwargs):
            if method_name != "addSubTest" or args[-1:] != (None,):
                ignore_errors(record_unittest_result)(report, event, test, args[-1] if args else None)
            return method(test, *args, **kwargs)

        setattr(result, method_name, record_and_call)

    observe_method("addSuccess", "pass")
    for method_name in "addSkip", "addExpectedFailure":
        observe_method(method_name, "skip")
    for method_name in "addFailure", "addError", "addSubTest", "addUnexpectedSuccess":
        observe_method(method_name, "fail")


def hook_unittest(module):
    run = module.TextTestRunner.run

    def run_with_report(runner, *args, **kwargs):
        try:
            report = Report("unittest") if VARIABLE in os.environ else None
        except OSError:
            report = None
        if not report:
            return run(runner, *args, **kwargs)
        make_result = runner._makeResult

        def make_observed_result():
            result = make_result()
            ignore_errors(observe_unittest_result)(result, report)
            return result

        runner._makeResult = make_observed_result
        result = run(runner, *args, **kwargs)
        del runner._makeResult
        ignore_errors(report.close)()
        return result

    module.TextTestRunner.run = run_with_report


def hook_tox(_module):
    import subprocess

    initialize = subprocess.Popen.__init__

    def initialize_with_hook(process, *args, **kwargs):
        env = kwargs.get("env")
        if env and VARIABLE in os.environ:
            search_path = filter(None, [HOOK_DIR, env.get("PYTHONPATH")])
            kwargs["env"] = dict(env, PYTHONPATH=os.pathsep.join(search_path), **{VARIABLE: REPORT_DIR})
        initialize(process, *args, **kwargs)

    subprocess.Popen.__init__ = initialize_with_hook


class ImportHook:
    """Calls a hook after the first import of its module."""

    hooks = {"_pytest.config": hook_pytest, "unittest.runner": hook_unittest, "tox": hook_tox}

    def find_spec(self, name, _path=None, _target=None):
        hook = self.hooks.pop(name, None)
        if not hook:
            return None
        from importlib.machinery import SourceFileLoader
        from importlib.util import find_spec

        spec = find_spec(name)
        if spec and isinstance(spec.loader, SourceFileLoader):
            execute = spec.loader.exec_module

            def execute_and_hook(module):
                execute(module)
                ignore_errors(hook)(module)

            spec.loader.exec_module = execute_and_hook
        return spec


if REPORT_DIR and sys.version_info >= (3, 6) and not hasattr(sys, "afk_import_hook"):
    sys.afk_import_hook = ImportHook()  # both sitecustomize and a .pth file may load this module
    sys.meta_path.insert(0, sys.afk_import_hook)
