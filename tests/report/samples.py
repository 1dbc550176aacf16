"""Results that the tests of every format share."""

from crdgate.core.findings import Finding, Frame, Result, SchemaUse, Skip

TYPO = Finding(
    rule="admission.unknown-field",
    target="production",
    file="apps/cache.yaml",
    line=10,
    column=3,
    api_version="example.com/v1",
    kind="Cache",
    name="sessions",
    namespace="shop",
    field="spec.replcas",
    message="the server would drop spec.replcas",
    help="did you mean replicas?",
    frame=Frame(9, ("spec:", "  replcas: 3", ""), 7),
)
INHERITED = Finding(rule="yaml.syntax", new=False, file="a.yaml", line=2, message="a quote is never closed")
WARNING = Finding(rule="coverage.no-schema", severity="warning", kind="Queue", message="no CRD is known for Queue")
EVERYTHING = Result(
    findings=(INHERITED, TYPO, WARNING),
    files=4,
    checked=6,
    skipped=(
        Skip(reason="no CRD is known", kind="Queue", count=2, target="production"),
        Skip(reason="no CRD is known", kind="Queue", target="staging"),
        Skip(reason="cannot be parsed", file="a.yaml", count=0),
    ),
    schemas=(
        SchemaUse(api_version="example.com/v1", kind="Backup", source="crds/all.yaml", count=1),
        SchemaUse(api_version="example.com/v1", kind="Cache", source="crds/all.yaml", count=5),
    ),
    notes=("updates are judged as creations",),
)
HOSTILE = "\x1b[2J\x9b\r\n\x07\u202e\u2066\u2028\udcff"
