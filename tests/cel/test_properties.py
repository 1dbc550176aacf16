import json
import random
import re
from contextlib import suppress

from cel_expr_python import cel
from hypothesis import given
from hypothesis import strategies as st

from crdgate.cel import Budget, CelCompileError, CelError, CelSyntaxError, CostExceeded, compile_expression
from crdgate.cel.generator import Writer, generate
from crdgate.cel.parser import parse

DATA = {"x": {"n": 3, "s": "abc", "l": [0, 1, 2], "m": {"a": 1}, "t": True}}
PIECES = r"""x x.l x.s .n . ? : , ( ) [ ] { } 1 0x 2u 1.5e - + * / % ! && || == < in ' " ''' r b \ // é has( size(
.all(i, .map(i, i true null .? [? int( string( .orValue( 9223372036854775807""".split()

# By type; a capital after $ stands for an expression of that type.
GRAMMAR = {
    "I": "0;1;-7;9223372036854775807;x.n;x.absent;($I + $I);($I - $I);($I * $I);($I / $I);($I % $I);-($I);size($S);"
    "size($L);$L[$I];($B ? $I : $I);int($U);x.m[$S]",
    "U": "0u;5u;18446744073709551615u;($U + $U);($U - $U);($U * $U);($U % $U);uint($I)",
    "D": "0.0;-1.5;1e308;($D + $D);($D * $D);($D / $D);double($I)",
    "S": "'';'a';'é';x.s;($S + $S);string($I);($B ? $S : $S)",
    "L": "x.l;[1];[$I, $I];($L + $L);$L.map(i, i + $I);$L.filter(i, i > $I)",
    "B": "true;false;x.t;has(x.m.a);has(x.z);!($B);($B && $B);($B || $B);($I < $I);($I == $I);($U >= $U);($D == $D);"
    "($S <= $S);($S != $S);($L == $L);($I in $L);($S in x.m);$S.contains($S);$S.startsWith($S);"
    "$L.all(i, 2 / i > $I);$L.exists(i, 2 / i == $I || $B);$L.exists_one(i, i == $I)",
}
LOOSE = "null;b'a';x.m;x.?n;x.?z;$B.n;has(($B).a);$B.?a;$B.orValue($B);$B.all(k, v, v == $B);{$B: $B};$B[$B];type($B)"


def expression(rng, kind, depth, grammar):
    forms = [form for form in grammar[kind].split(";") if depth or "$" not in form]
    return re.sub(r"\$(.)", lambda hole: expression(rng, hole[1], depth - 1, grammar), rng.choice(forms))


def outcome(run):
    try:
        return repr(run())
    except CelError:
        return "error"


@given(st.text())
def test_the_parser_never_crashes_on_any_text(source):
    with suppress(CelSyntaxError):
        assert parse(source).offset <= len(source)


def test_jumbled_tokens_end_in_a_value_or_a_cel_error():
    rng, evaluated = random.Random(1), 0
    for _ in range(30_000):
        with suppress(CelCompileError, CelError):
            compile_expression("".join(rng.choices(PIECES, k=rng.randint(1, 6))), ["x"]).evaluate(DATA)
            evaluated += 1
    assert evaluated > 500


@given(st.text(), st.sampled_from(["__import__", "__class__", "m", "b", "k0", "lambda", "items"]))
def test_no_text_of_an_expression_reaches_generated_code(text, name):
    def written(text, name):
        literal = json.dumps(text, ensure_ascii=False)
        source = f"has({name}.{name}) && {name}[{literal}].all({name}, {name}.{name} + {literal} in [{literal}])"
        return Writer().function(compile_expression(source, [name]).root)

    assert written(text + "'\")\n__import__('os')#", name) == written("plain", "plain")


def test_generated_code_gives_the_interpreters_answer_or_none():
    rng, answered = random.Random(2), 0
    untyped = dict.fromkeys(GRAMMAR, ";".join([*GRAMMAR.values(), LOOSE]))
    for grammar in [GRAMMAR, untyped] * 2500:
        program = compile_expression(expression(rng, rng.choice("IBBL"), 3, grammar), ["x"])
        expected = outcome(lambda program=program: program.interpret(DATA, Budget()))
        with suppress(CelError, CostExceeded, LookupError, TypeError, AttributeError):
            assert repr(generate(program.root)[0](Budget().allowance, DATA)) == expected, program.source
            answered += 1
    assert answered > 2000


def test_results_agree_with_googles_cpp_implementation():
    rng, environment = random.Random(3), cel.NewEnv(variables={"x": cel.Type.DYN})
    for _ in range(2000):
        source = expression(rng, rng.choice("IBBLSD"), 3, GRAMMAR)
        theirs = environment.compile(source, disable_check=True).eval(data=DATA)
        expected = "error" if theirs.type() == cel.Type.ERROR else repr(theirs.plain_value())
        assert outcome(lambda source=source: compile_expression(source, ["x"]).evaluate(DATA)) == expected, source
