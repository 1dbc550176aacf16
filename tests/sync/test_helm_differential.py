from tests.sync.helm_differential import compare


def test_crdgate_and_helm_agree_on_what_an_upgrade_refuses_and_deletes(apiserver):
    counts, disagreements = compare(apiserver, range(20))
    assert not disagreements, "\n".join(disagreements)
    assert min(counts[trait] for trait in ("refused", "uninstalled", "deleted")) > 0, counts
