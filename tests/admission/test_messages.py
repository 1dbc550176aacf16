import pytest

from tests.support.engine import INTEGER, TEXT, check_files, crd, resource, struct

SPEC = struct(
    region=TEXT,
    mode={**TEXT, "enum": ["durable", "fast"]},
    size=INTEGER,
    limits=struct(depth=INTEGER),
    workers={"type": "array", "items": struct(name=TEXT, env=struct(debug=TEXT))},
)


@pytest.mark.parametrize(
    ("manifest", "advice"),
    [
        (resource({"regoin": "a"}), "Did you mean `region`?"),
        (resource({"REGION": "a"}), "Did you mean `region`?"),
        (resource({"depth": 1}), "`depth` belongs under spec.limits"),
        (resource({"limits": {"size": 1}}), "`size` belongs under spec:"),
        (resource({"workers": [{}, {"debug": "a"}]}), "`debug` belongs under spec.workers[1].env"),
        (resource(labels={"a": "b"}), "`labels` belongs under metadata"),
        (resource({"depth": {"a": 1}}), "The fields here are limits, mode, region, size and workers."),
        (resource({"mode": "durabel"}), 'Did you mean "durable"?'),
        (resource({"region": False}), "Quote the value"),
        (resource({"size": "3"}), "without quotes"),
        (resource({"workers": {}}), "start each item with `- `"),
    ],
)
def test_the_help_says_what_to_do(manifest, advice):
    (finding,) = check_files({"crd.json": crd(SPEC), "a.json": manifest}).findings
    assert advice in finding.help


def test_a_long_value_is_cut_short():
    (finding,) = check_files({"crd.json": crd(SPEC), "a.json": resource({"mode": "x" * 5000})}).findings
    assert len(finding.message) < 250
