"""The parser, the type checker and the evaluator raise only their own errors, and generated code agrees."""

import contextlib
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crdgate.cel import Budget, CelCompileError, CelError, CostExceeded, compile_expression
from crdgate.cel.library import MODULES
from crdgate.cel.typecheck import analyse
from crdgate.cel.typecheck.types import BOOL, DOUBLE, DYN, INT, STRING, Declared, list_of, map_of

MINOR = 34
RUNS = 18  # enough for an expression to get generated code
_TEXT, _NUMBER = Declared(STRING, 20), Declared(INT)
_SELF = Declared.object(
    {
        "s": _TEXT,
        "n": _NUMBER,
        "d": Declared(DOUBLE),
        "b": Declared(BOOL),
        "l": Declared(list_of(INT), 5, element=_NUMBER),
        "m": Declared(map_of(STRING, STRING), 5, element=_TEXT),
        "x": Declared(DYN, 100),
    }
)
_VALUE = {"s": "aé", "n": 2**63 - 1, "d": 1e308, "b": True, "l": [3, -1], "m": {"k": "1Gi"}, "x": [None, {"a": []}]}
_BINDINGS = {"self": _VALUE, "oldSelf": _VALUE | {"n": -(2**63), "s": "", "l": []}}
_ANSWERS = Path(__file__).resolve().parents[2] / "tests/cel/library_answers.txt"
_SOURCES = (
    "self.n + 1 > oldSelf.n / -1 || self.d * 2.0 < 1e3 ? !self.b : 7u % 2u == 0x1u",
    "self.l.all(i, self.l.exists_one(j, i == j)) && self.l.map(i, i > 0, [i]).filter(i, size(i) > 0) != []",
    "self.m.all(k, v, k in self.m && v.matches('^[0-9]+')) && has(self.m.k) && self.m['k'].startsWith(r'\\d')",
    "self.l.transformMap(i, v, v).transformList(k, v, k).sortBy(k, -k)[0] == {1: 2, ?3: optional.none()}[1]",
    "self.?x[?1].a.orValue([?optional.of(1)]) == self.m[?'z'].optMap(v, v + '\\u00e9').or(optional.none()).value()",
    "timestamp('2026-01-01T00:00:00Z').getHours('Europe/Paris') + (timestamp(1) - duration('1h2.5s')).getDayOfYear()",
    "type(self.x[0]) == null_type && int(self.d) == int('1') && string(b'\\xff' + bytes(self.s)) < string(double('1'))",
    "'%s %d %.2f %x %e %b'.format([self.x, self.n, self.d, self.s, 1.0, true]) + string(uint(dyn(self.n)))",
)
_KNOWN = [line for line in _ANSWERS.read_text(encoding="utf-8").splitlines() if line and line[0] not in " #"]
SEEDS = [source.encode() for source in (*_SOURCES, *_KNOWN)]
WORDS = [
    *(f"{name}(" for name in MODULES),
    *(f"self.{name}" for name in _VALUE),
    *"oldSelf null true [] {} '' b'' .? [? && || == <= dyn( has( size( type( optional.none() .all(i, .map(i,".split(),
    *"9223372036854775807 -9223372036854775808 18446744073709551615u 1e308 0.0/0.0 1.0/0.0 \\ud800 \\U0010ffff".split(),
]


def prepare(folder: Path) -> Callable[[bytes], None]:
    for module in {module for modules in MODULES.values() for module in modules}:
        importlib.import_module(f"crdgate.cel.library.{module}")
    return attempt


def attempt(data: bytes) -> None:
    source = data.decode(errors="replace")
    with contextlib.suppress(CelCompileError):
        analyse(source, dict.fromkeys(_BINDINGS, _SELF.type), _SELF, MINOR)
    try:
        program = compile_expression(source, _BINDINGS, MINOR, typed=len(data) % 2 == 0)
    except CelCompileError:
        return
    with contextlib.suppress(CostExceeded):
        expected = _outcome(program.interpret)
        for _ in range(RUNS):
            outcome = _outcome(program.evaluate)
        assert outcome == expected, "generated code and the interpreter differ"


def _outcome(run: Callable[[dict[str, Any], Budget], Any]) -> tuple[type, object]:
    budget = Budget(20_000)
    budget.work = 20_000
    try:
        value = run(_BINDINGS, budget)
    except CelError as error:
        return CelError, str(error).encode()
    return type(value), repr(value) if isinstance(value, int | float | str | bytes) else None
