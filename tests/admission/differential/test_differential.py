import json

from tests.admission.differential.run import run_cases

CASES = 1200
LEAST_SHARES = {
    "accepted": 0.3,
    "refused": 0.25,
    "pruned": 0.03,
    "accepted by ratcheting": 0.03,
    "refused by CEL": 0.05,
}


def test_crdgate_and_the_real_server_agree_on_a_fair_mix_of_random_cases(apiserver):
    tally = run_cases(apiserver, CASES, seed=0)
    assert not tally.disagreements, "\n".join(json.dumps(case) for case in tally.disagreements[:5])
    assert tally.counts["cases"] == CASES
    assert not [trait for trait, share in LEAST_SHARES.items() if tally.counts[trait] < share * CASES], tally.counts
