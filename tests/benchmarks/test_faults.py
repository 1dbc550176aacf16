"""The short form of benchmarks/load: real servers and processes, and every fault."""

import pytest

from benchmarks.load import trials
from benchmarks.load.testbed import SHORT
from tests.support import require


@pytest.mark.parametrize("trial", [trials.faults_with_a_broker, trials.faults_embedded])
@pytest.mark.integration
def test_every_fault_bites_and_every_accepted_push_still_gets_its_right_status(trial):
    require("kustomize")
    report = trial(SHORT)
    assert report.problems == [], str(report)
    assert int(report.rows["Audit"].split()[0]) >= SHORT.pushes
