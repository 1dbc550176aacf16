import pytest

from crdgate.core.errors import CouldNotRun
from crdgate.core.findings import Result
from crdgate.core.kube_version import KubeVersion
from crdgate.report import render
from crdgate.source.inputs import Input
from tests.support.engine import TEXT, check_files, crd, found, resource, struct, tree

TOPIC = {"apiVersion": "other.example.com/v1", "kind": "Topic", "metadata": {"name": "news"}}


def test_a_kind_without_a_crd_is_told_once_and_every_object_is_counted():
    result = check_files({"crd.json": crd(), "a.json": TOPIC, "b.json": {**TOPIC, "metadata": {"name": "b"}}})
    assert found(result) == [("coverage.no-schema", "kind")]
    assert (result.passed, result.summary["checked"], result.summary["skipped"]) == (True, 1, 2)


@pytest.mark.parametrize("files", [{}, {"values.yaml": "a: 1"}, {"a.json": TOPIC}])
def test_a_run_that_checked_nothing_fails(files):
    result = check_files(files)
    assert not result.passed
    assert ("coverage.nothing-checked", None) in found(result)


def test_given_crds_outrank_those_among_the_inputs():
    given = Input(tree({"new.json": crd(struct(region=TEXT))}))
    result = check_files({"crd.json": crd(), "a.json": resource({"region": "a"})}, crds=[given])
    assert found(result) == []
    assert [use.source for use in result.schemas if use.kind == "Queue"] == ["new.json"]


def test_two_crds_that_differ_are_not_guessed_between():
    files = {"one.json": crd(), "a.json": resource({"region": "a"})}
    assert found(check_files({**files, "two.json": crd(struct(region=TEXT))})) == [("coverage.ambiguous", "kind")]
    described = crd(struct(replicas={"type": "integer", "description": "How many."}))
    assert found(check_files({**files, "two.json": described})) == [("admission.unknown-field", "spec.region")]


@pytest.mark.parametrize("keywords", [{"pattern": "(?!a)"}, {"minLength": "1"}, {"type": "text"}, {"enum": 1}])
def test_a_broken_crd_is_the_error_and_its_objects_are_not_checked(keywords):
    result = check_files({"crd.json": crd(struct(a={**TEXT, **keywords})), "a.json": resource({"a": "b"})})
    assert {(finding.rule, finding.file) for finding in result.findings} == {("crd.invalid", "crd.json")}
    assert [skip.reason for skip in result.skipped] == ["its CRD is invalid"]


def test_a_deprecated_version_warns_in_the_words_of_its_crd():
    files = {"crd.json": crd(deprecated=True, deprecationWarning="Use v2."), "a.json": resource()}
    (finding,) = check_files(files).findings
    assert (finding.rule, finding.severity, finding.help) == ("admission.version-deprecated", "warning", "Use v2.")


def test_a_result_survives_its_json_form():
    result = check_files({"crd.json": crd(), "a.json": resource({"x": 1}), "b.json": TOPIC})
    assert Result.from_json(result.to_json()) == result


@pytest.mark.parametrize("text", ["1.31", "v1.31.4", "v1.31.5-eks-ce1d5eb", "1.31+"])
def test_versions_are_read_as_clusters_print_them(text):
    assert KubeVersion.parse(text) == KubeVersion(31)


@pytest.mark.parametrize("text", ["latest", "2.0", "1.3"])
def test_a_version_that_is_none_is_refused(text):
    with pytest.raises(CouldNotRun, match=text):
        KubeVersion.parse(text)


def test_a_newer_api_only_warns_when_no_version_is_given():
    policy = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingAdmissionPolicy", "metadata": {}}
    assert check_files({"a.json": policy, "crd.json": crd()}).passed
    assert not check_files({"a.json": policy, "crd.json": crd()}, kube_version=KubeVersion(34)).passed


def test_the_text_report_counts_like_warnings_past_the_first_few():
    files = {f"{n}.json": {**TOPIC, "kind": f"Topic{n}"} for n in range(5)}
    text = render("text", check_files({**files, "crd.json": crd()}))
    assert (text.count("No CRD is known"), "2 more like those above" in text) == (3, True)
