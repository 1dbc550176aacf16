import json

import yaml

from tests.support import ROOT, run_crdgate

EXAMPLES = ROOT / "examples"


def test_crdgate_checks_every_example_and_finds_nothing():
    done = run_crdgate("check", "manifests", "--crds", "crds", "--format", "json", cwd=EXAMPLES)
    report = json.loads(done.stdout)
    assert (done.returncode, report["findings"]) == (0, [])
    assert report["summary"]["checked"] == len(list(EXAMPLES.glob("manifests/*.yaml")))


def test_a_real_server_takes_the_examples_and_loses_the_misspelt_field_as_the_demo_says(apiserver):
    apiserver.install_crd(yaml.safe_load((EXAMPLES / "crds/databases.yaml").read_text()))
    for file in EXAMPLES.glob("manifests/*.yaml"):
        reply = apiserver.dry_run(yaml.safe_load(file.read_text()), field_validation="Strict")
        assert reply.status_code == 201, reply.text

    misspelt = (EXAMPLES / "manifests/orders.yaml").read_text().replace("retentionDays", "retensionDays")
    stored = apiserver.dry_run(yaml.safe_load(misspelt)).json()["spec"]["backup"]
    assert stored["retentionDays"] == 7
    assert "retensionDays" not in stored
