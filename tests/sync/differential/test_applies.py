import json

import pytest

from tests.support.apiserver import start_apiserver
from tests.sync.differential.run import run_pairs

PAIRS = 400


@pytest.mark.integration
def test_crdgate_and_real_applies_agree_on_random_pairs(tmp_path):
    with start_apiserver(tmp_path) as server:  # of its own, since the pairs leave objects of every kind behind
        counts, disagreements = run_pairs(server, PAIRS, seed=0)
    report = "\n".join(json.dumps(case) for case in disagreements[:5])
    assert not counts["false alarm"] and counts["missed"] <= PAIRS / 100, report
    assert min(counts[trait] for trait in ("accepted", "refused", "ServerSide", "ClientSide")) > PAIRS / 5, counts
    assert counts["apply.refused"], counts
