"""Under CI=true a skipped test fails the run: what was not tested must not read as passing."""

import pytest


class SkipsFail:
    def __init__(self):
        self.count = 0

    def pytest_runtest_logreport(self, report):
        self.count += report.skipped and not hasattr(report, "wasxfail")

    def pytest_collectreport(self, report):
        self.count += report.skipped

    def pytest_sessionfinish(self, session):
        if self.count and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self.count:
            terminalreporter.write_line(f"{self.count} skipped, and with CI=true a skip fails the run", red=True)
