"""The CEL expressions in built-in objects, type-checked as the server does when it stores them."""

from crdgate.admission.builtin.rules.field import Field
from crdgate.cel.errors import CelCompileError, CelUnknownName
from crdgate.cel.parser import parse
from crdgate.cel.typecheck import analyse
from crdgate.cel.typecheck.types import BOOL, DYN, INT, STRING, TIMESTAMP, Declared, Type, list_of, map_of
from crdgate.core.kube_version import NEWEST_BUNDLED_MINOR


def record(strings: str = "", /, **others: Type) -> Type:
    fields = dict.fromkeys(strings.split(), STRING) | others
    return Declared.object({name: Declared(kind) for name, kind in fields.items()}).type


_KIND, _RESOURCE = record("group version kind"), record("group version resource")
_STRINGS, _LABELS = list_of(STRING), map_of(STRING, STRING)
ADMISSION = {
    "object": DYN,
    "oldObject": DYN,
    "request": record(
        "subResource requestSubResource name namespace operation",
        kind=_KIND,
        requestKind=_KIND,
        resource=_RESOURCE,
        requestResource=_RESOURCE,
        userInfo=record("username uid", groups=_STRINGS, extra=map_of(STRING, _STRINGS)),
        dryRun=BOOL,
        options=DYN,
    ),
    "namespaceObject": record(
        metadata=record(
            "name generateName namespace UID resourceVersion",
            labels=_LABELS,
            annotations=_LABELS,
            finalizers=_STRINGS,
            creationTimestamp=TIMESTAMP,
            deletionTimestamp=TIMESTAMP,
            deletionGracePeriodSeconds=INT,
            generation=INT,
        ),
        spec=record(finalizers=_STRINGS),
        status=record("phase", conditions=list_of(record("status type message reason", lastTransitionTime=TIMESTAMP))),
    ),
}
# The type checker lacks these libraries, so an expression that names one is only parsed.
_UNTYPED = ("authorizer", "cel.bind")


def check_expression(at: Field, variables: dict[str, Type], results: str = "") -> Type | None:
    """Returns the expression's type, if that is known. `results` lists the types that it may have."""
    source = (at.value or "").strip()
    if not source:
        at.refuse("is required" if not at.given else "may not be empty", "Write a CEL expression.")
        return None
    try:
        if any(name in source for name in _UNTYPED):
            parse(source)
            return None
        result = analyse(source, variables, Declared(DYN), at.context.minor).type
    except CelCompileError as error:
        if not (isinstance(error, CelUnknownName) and at.since(NEWEST_BUNDLED_MINOR + 1)):
            around = " ".join(source[max(0, error.offset - 25) : error.offset + 25].split())
            at.refuse(f"does not compile: {error}, near `{around}`", "Correct the expression.")
        return None
    if results and result.name not in results.split():
        advice = "Compare the value, as in `== true`, or convert it, as in `string(...)`."
        at.refuse(f"must give a {results.split()[0]}, not {result}", advice)
    return result
