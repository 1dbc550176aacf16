"""The signatures of CEL's and Kubernetes' functions, by the first minor version whose environment has them."""

import re
from functools import cache

from crdgate.cel.library import FORMAT_FUNCTIONS
from crdgate.cel.typecheck.types import Signature, Type

_ORDERED = "bool int uint double string bytes timestamp duration".split()
_NUMBERS = ("int", "uint", "double")
_COMPARISONS = ("_<_", "_<=_", "_>_", "_>=_")
_CONVERSIONS = {
    "int": "int uint double string timestamp duration",
    "uint": "int uint double string",
    "double": "int uint double string",
    "bool": "bool string",
    "string": " ".join(_ORDERED),
    "bytes": "bytes string",
    "timestamp": "timestamp string int",
    "duration": "duration string",
}
_CLOCK = "getHours getMinutes getSeconds getMilliseconds"

# Each row: the names, then the parameters and the result. A leading "." makes the first parameter the receiver.
_TABLE: dict[int, list[tuple[str, str]]] = {
    0: [
        ("!_", "bool bool"),
        ("_&&_ _||_", "bool bool bool"),
        ("_?_:_", "bool A A A"),
        ("_==_ _!=_", "A A bool"),
        *((" ".join(_COMPARISONS), f"{kind} {kind} bool") for kind in _ORDERED),
        *(("_+_ _-_ _*_ _/_", f"{kind} {kind} {kind}") for kind in _NUMBERS),
        ("_%_", "int int int; uint uint uint"),
        ("-_", "int int; double double"),
        ("_+_", "string string string; bytes bytes bytes; list(A) list(A) list(A); duration timestamp timestamp"),
        ("_+_ _-_", "duration duration duration; timestamp duration timestamp"),
        ("_-_", "timestamp timestamp duration"),
        ("_[_]", "list(A) int A; map(A,B) A B"),
        ("@in", "A list(A) bool; A map(A,B) bool"),
        *(("size", f"{kind} int; .{kind} int") for kind in ("string", "bytes", "list(A)", "map(A,B)")),
        ("type", "A type(A)"),
        ("dyn", "A dyn"),
        *((name, f"{kind} {name}") for name, kinds in _CONVERSIONS.items() for kind in kinds.split()),
        ("contains startsWith endsWith matches", ".string string bool"),
        ("matches", "string string bool"),
        (
            f"{_CLOCK} getFullYear getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek",
            ".timestamp int; .timestamp string int",
        ),
        (_CLOCK, ".duration int"),
        ("charAt", ".string int string"),
        ("indexOf lastIndexOf", ".string string int; .string string int int; .list(A) A int"),
        ("lowerAscii upperAscii trim", ".string string"),
        ("replace", ".string string string string; .string string string int string"),
        ("split findAll", ".string string list(string); .string string int list(string)"),
        ("substring", ".string int string; .string int int string"),
        ("join", ".list(string) string; .list(string) string string"),
        ("find", ".string string string"),
        *(("isSorted", f".list({kind}) bool") for kind in _ORDERED),
        *(("min max", f".list({kind}) {kind}") for kind in _ORDERED),
        *(("sum", f".list({kind}) {kind}") for kind in (*_NUMBERS, "duration")),
        ("url", "string URL"),
        ("isURL", "string bool"),
        ("getScheme getHost getHostname getPort getEscapedPath", ".URL string"),
        ("getQuery", ".URL map(string,list(string))"),
    ],
    28: [
        *((" ".join(_COMPARISONS), f"{a} {b} bool") for a in _NUMBERS for b in _NUMBERS if a != b),
        ("optional.of optional.ofNonZeroValue", "A optional(A)"),
        ("optional.none", "optional(A)"),
        ("value", ".optional(A) A"),
        ("hasValue", ".optional(A) bool"),
        ("or", ".optional(A) optional(A) optional(A)"),
        ("orValue", ".optional(A) A A"),
        ("_[?_]", "list(A) int optional(A); map(A,B) A optional(B)"),
        ("_[?_] _[_]", "optional(list(A)) int optional(A); optional(map(A,B)) A optional(B)"),
        ("quantity", "string Quantity"),
        ("isQuantity", "string bool"),
        ("sign", "Quantity int"),
        ("asInteger", ".Quantity int"),
        ("isInteger", ".Quantity bool"),
        ("asApproximateFloat", ".Quantity double"),
        ("isGreaterThan isLessThan", ".Quantity Quantity bool"),
        ("compareTo", ".Quantity Quantity int"),
        ("add sub", ".Quantity Quantity Quantity; .Quantity int Quantity"),
    ],
    29: [
        ("format", ".string list(dyn) string"),
        ("strings.quote", "string string"),
        ("sets.contains sets.equivalent sets.intersects", "list(A) list(A) bool"),
    ],
    30: [
        ("ip", "string IP; .CIDR IP"),
        ("cidr", "string CIDR"),
        ("isIP isCIDR ip.isCanonical", "string bool"),
        ("string", "IP string; CIDR string"),
        ("family", ".IP int"),
        ("isUnspecified isLoopback isLinkLocalMulticast isLinkLocalUnicast isGlobalUnicast", ".IP bool"),
        ("containsIP", ".CIDR string bool; .CIDR IP bool"),
        ("containsCIDR", ".CIDR string bool; .CIDR CIDR bool"),
        ("prefixLength", ".CIDR int"),
        ("masked", ".CIDR CIDR"),
    ],
    31: [
        (FORMAT_FUNCTIONS, "Format"),
        ("format.named", "string optional(Format)"),
        ("validate", ".Format string optional(list(string))"),
    ],
    # The server of 1.33 gained these unversioned, so its environment for 1.32 has them.
    32: [
        ("optional.unwrap", "list(optional(A)) list(A)"),
        ("unwrapOpt", ".list(optional(A)) list(A)"),
        ("first last", ".list(A) optional(A)"),
    ],
    33: [
        ("semver", "string Semver; string bool Semver"),
        ("isSemver", "string bool; string bool bool"),
        ("isGreaterThan isLessThan", ".Semver Semver bool"),
        ("compareTo", ".Semver Semver int"),
        ("major minor patch", ".Semver int"),
    ],
    34: [
        ("slice", ".list(A) int int list(A)"),
        ("flatten", ".list(list(A)) list(A); .list(dyn) int list(dyn)"),
        ("reverse distinct", ".list(A) list(A)"),
        *(("sort", f".list({kind}) list({kind})") for kind in _ORDERED),
        ("lists.range", "int list(int)"),
    ],
    37: [("includes", ".dyn dyn bool")],
}


@cache
def functions() -> dict[str, list[Signature]]:
    table: dict[str, list[Signature]] = {}
    for since, rows in _TABLE.items():
        for names, signatures in rows:
            for signature in signatures.split("; "):
                *params, result = map(_read_type, signature.lstrip(".").split())
                generic = bool(re.search(r"\bA\b", signature))
                for name in names.split():
                    table.setdefault(name, []).append(
                        Signature(signature[0] == ".", tuple(params), result, since, generic)
                    )
    return table


def _read_type(text: str) -> Type:
    name, _, inner = text.partition("(")
    if not inner:
        return Type(f"?{name}" if len(name) == 1 else name)
    return Type(name, tuple(map(_read_type, inner[:-1].split(",", 1) if name == "map" else [inner[:-1]])))
