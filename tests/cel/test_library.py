"""The libraries give the answers in library_answers.txt, and so does the real server."""

import re
import subprocess
import sys
from importlib import import_module

import pytest

from crdgate.cel import Budget, CelError, CelUnknownName, CostExceeded, TooMuchWork, compile_expression, registry
from crdgate.cel.library import MODULES
from tests.support import data_file

_LINES = data_file("library_answers.txt").read_text(encoding="utf-8").splitlines()
ANSWERS = dict(zip(_LINES[::2], (line.strip() for line in _LINES[1::2]), strict=True))


def evaluate(expression, budget=None, minor=None, **variables):
    return compile_expression(expression, variables, minor).evaluate(variables, budget)


def shown(expression):
    """The value, written out inside brackets."""
    return f"'%s'.format(dyn([[{expression}]]))"


def comparable(answer):
    return "no such overload" if "no such overload" in answer else answer


@pytest.mark.parametrize("expression", ANSWERS)
def test_an_expression_gives_the_recorded_answer(expression):
    try:
        answer = evaluate(shown(expression))
    except CelError as error:
        answer = str(error)
    assert comparable(answer) == ANSWERS[expression]


def test_the_server_gives_the_recorded_answers(apiserver):
    # Looking a value up in a map that lacks it makes the server print it.
    rules = [
        {"rule": f"{{'': true}}[{shown(expression)}]", "message": f"#{index}"}
        for index, expression in enumerate(ANSWERS)
    ]
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-validations": rules}}
    spec = {
        "group": "library.example.com",
        "scope": "Cluster",
        "names": {"kind": "Probe", "plural": "probes"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    header = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    apiserver.install_crd({**header, "metadata": {"name": "probes.library.example.com"}, "spec": spec})

    reply = apiserver.dry_run({"apiVersion": "library.example.com/v1", "kind": "Probe", "metadata": {"name": "a"}})

    answers = {}
    for cause in reply.json()["details"]["causes"]:
        found = re.fullmatch(r'.*?"object": (?:no such key: )?(.*?)(?: evaluating rule)?: #(\d+)', cause["message"])
        answers[list(ANSWERS)[int(found[2])]] = comparable(found[1])
    assert answers == ANSWERS


# A 1.34 server runs these in a stored CRD but admits them in no new one, so the replay cannot hold them.
@pytest.mark.parametrize(
    ("expression", "answer"),
    [
        ("[1, 2, 3].slice(1, 3)", "[2, 3]"),
        ("[[1], [], [2, 3]].flatten()", "[1, 2, 3]"),
        ("[[[1]], [[2]]].flatten(2)", "[1, 2]"),
        ("['b', 'é', 'a'].sort()", '["a", "b", "é"]'),
        ("[2.0, 1.0, double('NaN'), 0.0].sort()", '[1.000000, 2.000000, "NaN", 0.000000]'),
        ("['bb', 'c', 'a'].sortBy(x, size(x))", '["c", "a", "bb"]'),
        ("[dyn(1), dyn(1.0), dyn(true)].distinct()", "[1, true]"),
        ("lists.range(3).reverse() + lists.range(-1)", "[2, 1, 0]"),
    ],
)
def test_lists_are_cut_sorted_and_flattened(expression, answer):
    assert evaluate(shown(expression)) == f"[{answer}]"


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("[1].slice(0, 2)", "list is length 1"),
        ("[1].slice(-1, 0)", "negative indexes"),
        ("[1].slice(1, 0)", "start index must be less"),
        ("[[1]].flatten(-1)", "non-negative"),
        ("[dyn(1), dyn(1.5)].sort()", "same type"),
        ("dyn([[1]]).sort()", "comparable"),
        ("'a'.find('(' + '')", "Illegal regex"),
    ],
)
def test_a_bad_argument_is_an_error_that_names_the_cause(expression, reason):
    with pytest.raises(CelError, match=reason):
        evaluate(expression)


@pytest.mark.parametrize(
    ("expression", "cost"),
    [
        ("text.trim()", 11),
        ("text.split(',')", 21),
        ("text.indexOf('b')", 10),
        ("text.find('[a-z]+')", 22),
        ("isURL(text)", 1),
        ("isIP(text)", 11),
        ("format.uri().validate(text)", 1 + 11 * 276),
        ("texts.join(',')", 41),
        ("texts.max()", 20),
        ("texts.sort()", 19),
        ("sets.equivalent(texts, ['a'])", 5),
    ],
)
def test_a_call_costs_what_the_server_charges(expression, cost):
    budget = Budget()
    before = budget.left
    evaluate(expression, budget, text="a" * 101, texts=["a" * 101] * 2)
    assert before - budget.left == cost + 1  # reading the variable


@pytest.mark.parametrize("expression", ["lists.range(9223372036854775807)", "lists.range(1000).distinct()"])
def test_a_costly_call_is_stopped_before_it_runs(expression):
    with pytest.raises(CostExceeded, match="more than the limit"):
        evaluate(expression)


@pytest.mark.parametrize("expression", ["text.replace('', text)", "quantity('1e999999999').add(1)"])
def test_a_huge_result_that_the_server_does_not_charge_for_is_not_built(expression):
    with pytest.raises(TooMuchWork):
        evaluate(expression, text="a" * 100_000)


def test_strings_are_joined():
    assert evaluate("['a', 'b'].join('-') + ['c', 'd'].join()") == "a-bcd"


def test_a_computed_quantity_on_the_right_is_never_equal_as_on_the_server():
    assert evaluate("quantity('2') != quantity('1').add(1)") is True


def test_a_quantity_with_a_huge_exponent_is_compared_without_being_written_out():
    assert evaluate("quantity('1e999999999').isGreaterThan(quantity('1234567890123456789e99999999'))")
    assert evaluate("quantity('1e-999999999') == quantity('1n')")


@pytest.mark.parametrize(
    ("expression", "first"), [("isQuantity('1')", 28), ("isIP('::')", 30), ("isSemver('1.0.0')", 33)]
)
def test_a_library_is_unknown_before_its_kube_version(expression, first):
    assert evaluate(expression, minor=first) is True
    with pytest.raises(CelUnknownName):
        evaluate(expression, minor=first - 1)


def test_the_index_names_every_function_that_a_library_registers():
    for module in {module for modules in MODULES.values() for module in modules}:
        import_module(f"crdgate.cel.library.{module}")
    for (name, _), overloads in registry._OVERLOADS.items():
        homes = {getattr(overload.run, "__module__", "").rpartition(".library.") for overload in overloads}
        libraries = {module for _, found, module in homes if found} - {"common"}
        assert name == "string" or libraries <= set(MODULES.get(name, ())), name


def test_a_library_is_imported_only_when_an_expression_calls_it():
    script = "import sys, crdgate.cel as c; c.compile_expression('isIP(\"\")', []); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "crdgate.cel.library.networks" in loaded
    assert not {"crdgate.cel.library.quantities", "re2"} & set(loaded)
