import pytest

from crdgate.cel import Budget, CelSyntaxError, CostExceeded, TooMuchWork, compile_expression

DEEP = {
    "parentheses": lambda n: "(" * n + "x" + ")" * n,
    "sums": lambda n: "0 + " * n + "1 == 1",
    "choices": lambda n: "!x ? false : " * n + "x",
    "macros": lambda n: "[x].all(x, " * n + "x" + ")" * n,
    "calls": lambda n: "dyn(" * n + "x" + ")" * n,
    "lists": lambda n: "[" * n + "x" + "]" * n + " != []",
}


@pytest.mark.parametrize("shape", DEEP)
@pytest.mark.parametrize("depth", [12, 28, 240])
def test_deep_expressions_run(shape, depth):
    program = compile_expression(DEEP[shape](depth), ["x"])
    assert all(program.evaluate({"x": True}) is True for _ in range(20))


@pytest.mark.parametrize("shape", DEEP)
def test_expressions_past_the_servers_depth_are_refused(shape):
    with pytest.raises(CelSyntaxError, match="deeper"):
        compile_expression(DEEP[shape](260), ["x"])


@pytest.mark.parametrize("terms", [2500, 19_000])
def test_a_long_chain_of_conditions_runs(terms):
    program = compile_expression(" && ".join("x" * terms), ["x"])
    assert all(program.evaluate({"x": True}) is True for _ in range(18))


def test_an_expression_past_the_servers_length_is_refused():
    with pytest.raises(CelSyntaxError, match="limit is 100000"):
        compile_expression(" " * 100_000 + "1", [])


@pytest.mark.parametrize(
    ("source", "cost"),
    [
        ("x.n == 1", 3),
        ("has(x.n)", 1),
        ("x.n in [1, 2]", 2),
        ("x.s.contains('b')", 5),
        ("x.l.all(i, i > 0)", 13),
        ("x.l.map(i, i)", 28),
    ],
)
def test_cost_follows_the_servers_units(source, cost):
    budget = Budget(1000)
    compile_expression(source, ["x"]).interpret({"x": {"n": 1, "s": "a" * 25, "l": [1, 2]}}, budget)
    assert 1000 - budget.left == cost


def test_a_runaway_loop_is_stopped_and_nothing_absorbs_that():
    program = compile_expression("x.all(a, x.all(b, x.all(c, a == b))) || true", ["x"])
    for _ in range(20):
        program.evaluate({"x": ["a"]})
    with pytest.raises(CostExceeded, match="1,000,000"):
        program.evaluate({"x": ["a" * 1000] * 1000})


def test_calls_share_a_budget():
    program, budget = compile_expression("x.all(i, true)", ["x"]), Budget(10_000)
    for _ in range(33):
        program.evaluate({"x": [0] * 100}, budget)
    with pytest.raises(CostExceeded, match="budget"):
        program.evaluate({"x": [0] * 100}, budget)


@pytest.mark.parametrize("source", ["['ab']" + ".map(s, s + s)" * 60, "[[1]]" + ".map(l, l + l)" * 60])
def test_doubling_a_value_cannot_fill_memory(source):
    with pytest.raises(CostExceeded):
        compile_expression(source, [], typed=True).evaluate({})


def test_comparing_a_value_that_shares_its_parts_cannot_run_for_ever():
    value, budget = "[1]" + ".map(v, [v, v])" * 60, Budget()
    budget.work = 10_000
    with pytest.raises(TooMuchWork):
        compile_expression(f"{value} == {value}", []).evaluate({}, budget)
