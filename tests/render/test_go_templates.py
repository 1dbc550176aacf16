from dataclasses import replace

import pytest

from crdgate.core.limits import Limits
from crdgate.render.go_templates import ARGO_CD, FLUX_OPERATOR, Evaluator, TemplateError, evaluator
from tests.support.programs import require

STRICT = replace(ARGO_CD, missing_key="error")
PARAMETERS = {"m": {"k": "v"}, "n": 3, "big": 12345678, "none": None, "l": [{"a": "x"}], "odd": '"}}{{ fail "" }}\n\\é'}


@pytest.fixture(autouse=True)
def _helm():
    require("helm")


def evaluate(dialect, *texts, seconds=120):
    return Evaluator(dialect, Limits(render_seconds=seconds)).evaluate([(text, PARAMETERS) for text in texts])


IN_BOTH_MODES = {
    'a {{- printf "%s-%v" (index .m "k") .n -}} b': "av-3b",
    '{{ dig "m" "z" "none" . }}{{ "{{ kept }}" }}{{`}}`}}{{/* }} env */}} {a}': "none{{ kept }}}} {a}",
    "{{ range $i, $e := .l }}{{ $i }}{{ .a }}{{ $e.a }}{{ $.m.k }}{{ end }}": "0xxv",
    '{{ if eq .n 3.0 }}{{ .big }}{{ else }}no{{ end }} {{ .none | default "d" }}': "1.2345678e+07 d",
    '{{ (split "/" "a/b")._1 }} {{ (semver "1.2.3").Minor }} {{ (first .l).a }}': "b 2 x",
    '{{ normalize "A_b/C." }} {{ "X_y" | normalize | upper }} {{ upper (normalize (print "a" "_")) }}': "a-b-c X-Y A",
    '{{ slugify "Feat/a.b__c" }} {{ "one-two-three" | slugify 9 }} {{ slugify 9 false "one-two-three" }}': (
        "feat-a-b-c one-two one-two-t"
    ),
    '{{ (fromYaml "a: {b: c}").a.b }} {{ fromYamlArray "[a]" }} {{ fromJson "[1]" }} {{ toYaml .m }}': "c [a] [1] k: v",
    '{{ define "a" }}<{{ .k }}>{{ end }}{{ template "a" .m }}{{ range until 2 }}{{ . }}{{ end }}': "<v>01",
    "{{ print .odd }}": PARAMETERS["odd"],
}


@pytest.mark.parametrize("dialect", [ARGO_CD, STRICT])
def test_argo_cds_templates_are_evaluated_in_one_run(dialect, monkeypatch):
    runs, run = [], evaluator.run_renderer
    monkeypatch.setattr(evaluator, "read_cached", lambda *_: None)
    monkeypatch.setattr(evaluator, "run_renderer", lambda *arguments: runs.append(1) or run(*arguments))
    assert (evaluate(dialect, *IN_BOTH_MODES), runs) == (list(IN_BOTH_MODES.values()), [1])


def test_a_missing_key_has_no_value_by_default():
    assert evaluate(ARGO_CD, "{{ .a }}", '{{ .a.b.c | default "x" }}', "{{ if .a.b }}y{{ end }}") == [
        "<no value>",
        "x",
        "",
    ]


def test_the_flux_operators_templates_have_their_own_delimiters_and_functions():
    cases = {
        "{<< inputs.big >>} {{ .kept }} <<- inputs.m.k | quote >>": '{12345678} {{ .kept }}"v"',
        '<< if eq inputs.n 3 >><< get inputs "gone" | default ">>" >><< end >>': ">>",
        "<< inputs.m | toYaml >>": "k: v\n",
        '<< "A & b_c!" | slugify >> << repeat 40 "ab " | slugify | len >>': "a-and-b_c 62",
        '<< define "a" ->> << inputs.m.k >><< end >><< range inputs.l >><< template "a" >><< .a >><< end >>': "vx",
    }
    assert evaluate(FLUX_OPERATOR, *cases) == list(cases.values())


@pytest.mark.parametrize(
    ("dialect", "text", "cause"),
    [
        (STRICT, '{{ .m.gone | default "x" }}', 'map has no entry for key "gone"'),
        (STRICT, "{{ range .l }}{{ .b }}{{ end }}", 'map has no entry for key "b"'),
        (FLUX_OPERATOR, "<< inputs.gone >>", 'map has no entry for key "gone"'),
        (FLUX_OPERATOR, "<< .m >>", 'map has no entry for key "m"'),
        (FLUX_OPERATOR, "<< now >>", 'function "now" not defined'),
        (ARGO_CD, "{{ .n", "unclosed action"),
        (ARGO_CD, "{{ end }}", "unexpected {{end}}"),
        (ARGO_CD, "{{ gone }}", 'function "gone" not defined'),
        (ARGO_CD, "{{ lower .n }}", "wrong type for value; expected string; got float64"),
        (ARGO_CD, '{{ fromYaml "[" }}', "`fromYaml` was not given a YAML mapping"),
        (ARGO_CD, '{{ fail "on purpose" }}', "on purpose"),
        (ARGO_CD, '{{ env "HOME" }}', 'function "env" not defined'),
        (ARGO_CD, '{{ getHostByName "localhost" }}', 'function "getHostByName" not defined'),
        (ARGO_CD, '{{ lookup "v1" "Secret" "" "" }}', 'function "lookup" not defined'),
        (ARGO_CD, '{{ tpl "a" . }}', 'function "tpl" not defined'),
        (STRICT, '{{ .Files.Get "Chart.yaml" }}', 'map has no entry for key "Files"'),
        (ARGO_CD, '{{ template "set/templates/_0" . }}', 'template "set/templates/_0" not defined'),
        (ARGO_CD, "{{ range until 1000000000 }}{{ end }}", "`until` may count to 100,000 at most"),
        (
            ARGO_CD,
            '{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}',
            "exceeded maximum template depth (100000)",
        ),
    ],
)
def test_the_template_that_fails_is_named_with_its_cause(dialect, text, cause):
    fine = " 1 ".join(dialect.delimiters)
    with pytest.raises(TemplateError) as raised:
        evaluate(dialect, fine, text, f"{fine} ")
    assert (str(raised.value), raised.value.text) == (cause, text)


def test_a_template_that_never_ends_is_stopped():
    with pytest.raises(TemplateError, match="did not finish within 1 seconds"):
        evaluate(ARGO_CD, "{{ range 1000000000000 }}{{ end }}", seconds=1)


def test_one_template_cannot_change_anothers_result():
    redefines = '{{ define "normalize" }}x{{ end }}{{ define "set/templates/_1" }}x{{ end }}\njob1: "eA=="'
    assert evaluate(ARGO_CD, redefines, '{{ normalize "A" }}') == ['\njob1: "eA=="', "a"]
