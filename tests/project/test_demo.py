import os
import pty
import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support import PATIENCE, ROOT, require, running, wait_for
from tests.support.web import get


def processes_in(folder):
    return [each for each in psutil.process_iter(["cwd"]) if (each.info["cwd"] or "").startswith(str(folder))]


@pytest.fixture
def demo_files(tmp_path):
    """The demo alone, run by the crdgate under test, with nothing to install."""
    for name in ("demo", "examples"):
        shutil.copytree(ROOT / name, tmp_path / name)
    return tmp_path


def test_make_demo_installs_shows_the_upgrade_story_and_leaves_no_process(checkout, offline_pip, tmp_path):
    with (checkout / "demo/teams.py").open("a") as teams:  # the browser's tests push the others
        teams.write("HISTORIES = {'payments/ledger': payments_ledger}\n")
    command = [require("make"), "demo", f"PYTHON={sys.executable}"]
    with running(command, cwd=checkout, env=offline_pip, log=tmp_path / "log") as make:
        assert make.wait(5 * PATIENCE) == 0, make.output()
        wait_for("the demo's processes to end", lambda: not processes_in(checkout))
    story = (
        r"passed.*FAILED.*manifests/orders\.yaml:15.*without TLS.*--fix.*\+  networking:.*passed.*pause the operator"
        r".*apps/uploads\.yaml:4.*PersistentVolumeClaim shop/data is deleted.*payments/ledger.*The service stops now"
    )
    assert re.search(story, make.output(), re.DOTALL), make.output()


@pytest.mark.integration
def test_the_demo_fails_when_a_verdict_is_not_the_expected_one(demo_files):
    manifest = demo_files / "examples/manifests/reviews.yaml"
    manifest.write_text(manifest.read_text().replace("10Gi", "plenty"))
    with running([sys.executable, "-m", "demo"], cwd=demo_files, log=demo_files / "log") as demo:
        assert demo.wait(2 * PATIENCE) == 1
        wait_for("the demo's processes to end", lambda: not processes_in(demo_files))
    assert "expected the verdict success, but got failure" in demo.output()


@pytest.mark.integration
def test_at_a_terminal_the_demo_serves_its_page_until_interrupted(demo_files):
    with (demo_files / "demo/teams.py").open("a") as teams:
        teams.write("HISTORIES.clear()\n")  # the other tests push them
    command = [sys.executable, "-m", "demo"]
    screen, terminal = pty.openpty()
    with (
        open(screen, errors="replace") as lines,
        running(command, cwd=demo_files, stdin=terminal, stdout=terminal, stderr=terminal) as demo,
    ):
        os.close(terminal)
        page = next(line for line in lines if line.startswith("The failed run's page")).split()[-1]
        assert "Still serving" in next(lines)

        second = subprocess.run(command, cwd=demo_files, capture_output=True, text=True, timeout=PATIENCE)
        assert "another `make demo` is running" in second.stderr
        assert "without TLS" in get(page).text

        demo.send_signal(signal.SIGINT)
        assert demo.wait(PATIENCE) == 0
        wait_for("the demo's processes to end", lambda: not processes_in(demo_files))
