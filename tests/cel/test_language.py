"""Each expression runs in the interpreter, and again once it has run often enough to be generated."""

from collections.abc import Mapping

import pytest

from crdgate.cel import CelError, CelSyntaxError, CelUnknownName, compile_expression

DATA = {"x": {"n": 2, "s": "héllo", "l": [1, 2, 3], "m": {"a": 1, "b": 2}, "null": None, "t": True}}

TRUE = r"""
1 + 2 * 3 == 7 && (1 + 2) * 3 == 9 && 7 - 2 - 1 == 4 && x.n -1 == 1
-7 / 2 == -3 && -7 % 2 == -1 && 7 % -2 == 1 && 7u / 2u == 3u
-9223372036854775808 < 0 && 0xFFu == 255u && .5 == 0.5 && 1e3 == 1000.0 && --x.n == 2
1.0 / 0.0 == double('inf') && -1.0 / 0.0 < 0.0 && 0.0 / 0.0 != 0.0 / 0.0
x.n == 2.0 && x.n == 2u && x.n < 2.5 && x.t != 1 && x.l[0] != true && x.n != '2'
x['null'] == null && x.n != null && [1, [2]] == [1.0, [2u]] && {'a': [1]} != {'a': [true]}
size(x.s) == 5 && size(bytes(x.s)) == 6 && x.m.size() == 2 && b'\xff' > b'\001' && false < true
'\u00e9\x41\101\n' == "éAA\n" && r'\n' == '\\n' && '''a'b''' == "a'b" // a comment
x.s.startsWith('hé') && x.s.endsWith('lo') && x.s.contains('ll') && x.s.matches('^h.l+o$') && !matches(x.s, 'z')
2 in x.l && 2.0 in x.l && 'a' in x.m && !(true in x.l) && !(true in {1: 2}) && {1: 'a'}[1u] == 'a'
has(x.n) && has(x.m.a) && !has(x.absent) && !has(x.s.h) && has({'a': null}.a)
!(x.absent && false) && !(false && x.absent) && (x.absent || true) && (x.n || true)
!x.l.all(i, 6 / (i - 1) == 0) && x.l.exists(i, 6 / (i - 1) == 3) && [].all(i, false)
x.l.exists_one(i, i > 2) && !x.l.exists_one(i, i > 1) && x.m.all(k, k in ['a', 'b'])
x.l.map(i, i * 2) == [2, 4, 6] && x.l.map(i, i > 1, -i) == [-2, -3] && x.l.filter(i, i != 2) == [1, 3]
x.l.all(x, [10].all(x, x == 10) && x < 4)
x.l.all(i, v, v == i + 1) && x.m.exists(k, v, k == 'b' && v == 2) && x.m.existsOne(k, v, v == 1)
x.l.transformList(i, v, i > 0, i * v) == [2, 6] && x.m.transformMap(k, v, v + 1) == {'a': 2, 'b': 3}
x.m.transformMapEntry(k, v, {v: k}) == {1: 'a', 2: 'b'} && x.l.sortBy(i, -i) == [3, 2, 1]
x.?absent.deeper.orValue(5) == 5 && x.?m.a == optional.of(1) && !x.l[?9].hasValue() && has(x.?m.a)
x.?n.orValue(1 / 0) == 2 && x.?absent.or(x.?n).value() == 2 && !optional.ofNonZeroValue('').hasValue()
x.?n.optMap(n, n + 1).value() == 3 && x.?m.optFlatMap(m, m.?z) == optional.none()
[?x.?absent, ?x.?n] == [2] && {?'a': x.?absent, 'b': 1} == {'b': 1} && x.l.last().value() == 3
optional.unwrap([x.?n, x.?absent]) == [2] && !x.l.filter(i, false).first().hasValue()
type(x.n) == int && type(1u) == uint && type(x.m) == map && type(int) == type && type(null) == null_type
type(duration('1s')) == google.protobuf.Duration
int('-12') == -12 && int(-2.9) == -2 && uint('7') == 7u && double('1e2') == 100.0 && bool('T')
string(1.0) == '1' && string(1234567.0) == '1.234567e+06' && string(0.00001) == '1e-05' && string(3u) == '3'
duration('1h30m') == duration('5400s') && duration('-90m').getHours() == -1 && string(duration('1.5s')) == '1.5s'
timestamp('2024-03-01T00:00:00Z') - timestamp('2024-02-28T00:00:00Z') == duration('48h')
string(timestamp('2024-01-01T00:00:00.50+02:00') + duration('1ns')) == '2024-01-01T00:00:00.500000001+02:00'
timestamp('2024-01-01T01:00:00+02:00').getFullYear() == 2023 && timestamp(0).getDayOfWeek() == 4
timestamp('2024-07-01T12:00:00Z').getHours('Europe/Paris') == 14 && timestamp(0).getMinutes('-00:20') == 40
timestamp('0001-01-01T00:00:00Z').getFullYear('-01:00') == 0 && int(timestamp('1970-01-01T00:01:00Z')) == 60
(x.t ? 1 : 1 / 0) == 1 && (false ? 1 : true ? 2 : 3) == 2
""".strip().splitlines()

FAILING = {
    "9223372036854775807 + x.n": "integer overflow",
    "-9223372036854775808 / -1": "integer overflow",
    "-(-9223372036854775808)": "integer overflow",
    "0u - 1u": "unsigned integer overflow",
    "int(1e19)": "integer overflow",
    "x.n / 0": "division by zero",
    "x.n % 0": "modulus by zero",
    "x.n + 1.0": "no such overload",
    "x.t + 1": "no such overload",
    "x.n && true": "no such overload",
    "x.s.all(c, true)": "no such overload",
    "x.absent || false": "no such key: absent",
    "x.l[-1]": "index out of bounds",
    "x.l.exists_one(i, 6 / (i - 3) < 0)": "division by zero",
    "x.l.transformMapEntry(i, v, {'k': v})": "already exists",
    "x.?absent.value()": "dereference",
    "int(' 1')": "conversion error",
    "double('1_0')": "conversion error",
    "duration('1d')": "conversion error",
    "timestamp('2024-01-01T00:00:00')": "conversion error",
    "timestamp('9999-12-31T23:59:59Z') + duration('1s')": "timestamp overflow",
    "timestamp(0).getHours('../etc/passwd')": "unknown time zone",
    r"string(b'\xff')": "invalid UTF-8",
    "x.s.matches('(')": "regexp",
    "0.0 / 0.0 < 1.0": "NaN",
}


@pytest.mark.parametrize("source", TRUE)
def test_the_expression_holds(source):
    program = compile_expression(source, ["x"])
    assert all(program.evaluate(DATA) is True for _ in range(20))


@pytest.mark.parametrize(("source", "reason"), FAILING.items())
def test_the_expression_fails_and_says_why(source, reason):
    for _ in range(20):
        with pytest.raises(CelError, match=reason):
            compile_expression(source, ["x"]).evaluate(DATA)


@pytest.mark.parametrize(
    "source",
    [
        "",
        "1 +",
        "'a",
        "a b",
        "1 = 1",
        "f(1,)",
        r"'\q'",
        r"b'\u0041'",
        "9223372036854775808",
        "if",
        "has(x)",
        "x.all(1, 2)",
    ],
)
def test_what_is_not_cel_is_a_syntax_error(source):
    with pytest.raises(CelSyntaxError):
        compile_expression(source, ["x"])


@pytest.mark.parametrize(
    "source", ["true || nothing(x)", "x.nothing()", "y", "x.l.all(i, true) && i", "size(1, 2)", "A{}"]
)
def test_an_unknown_name_is_reported_even_where_it_would_not_run(source):
    with pytest.raises(CelUnknownName):
        compile_expression(source, ["x"])


def test_a_function_is_unknown_before_its_kube_version():
    assert compile_expression("isIP('::1')", [], minor=31).evaluate({}) is True
    with pytest.raises(CelUnknownName):
        compile_expression("isIP('::1')", [], minor=29)


def test_a_shadowed_variable_does_not_count_as_used():
    assert compile_expression("a.all(b, b) || c", "abc").variables_used == {"a", "c"}


def test_a_lazy_mapping_is_read_only_where_the_expression_looks():
    class Lazy(Mapping):
        def __getitem__(self, name):
            if name == "bad":
                raise CelError("bad variable")
            return {"good": 1}[name]

        def __iter__(self):
            raise AssertionError("read in full")

        def __len__(self):
            return 2

    program = compile_expression("variables.bad || variables.good == 1", ["variables"])
    assert all(program.evaluate({"variables": Lazy()}) for _ in range(20))
