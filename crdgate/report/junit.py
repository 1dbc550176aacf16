"""JUnit XML: a case for each finding and each skip, and one for the verdict when it passes."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from crdgate.core.findings import Finding, Result, Skip
from crdgate.core.words import plural
from crdgate.report.escaping import inert
from crdgate.report.summary import by_urgency, one_line, place, subject, verdict

_NOT_IN_XML = {0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"}  # `inert` spells out every other character that XML forbids


def render(result: Result, color: bool = False) -> str:
    cases = [*map(_finding, by_urgency(result)), *map(_skip, result.skipped)]
    if result.passed:
        cases.append(_verdict(result))
    _number_repeats(cases)
    counts = {
        "tests": str(len(cases)),
        "failures": str(sum(case.find("failure") is not None for case in cases)),
        "errors": "0",
        "skipped": str(sum(case.find("skipped") is not None for case in cases)),
    }
    root = Element("testsuites", {"name": "crdgate", **counts})
    suite = SubElement(root, "testsuite", {"name": "crdgate", **counts})
    suite.extend(cases)
    SubElement(suite, "system-out").text = "\n".join(map(inert, (f"{verdict(result)}.", *result.notes)))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode").translate(_NOT_IN_XML)}\n'


def _finding(finding: Finding) -> Element:
    case = _case(finding.rule, finding.file, subject(finding), finding.field)
    if finding.fails:
        detail = SubElement(case, "failure", type=inert(finding.rule), message=inert(finding.message))
    else:  # neither a failure nor a pass
        label = "warning" if finding.new else f"inherited {finding.severity}"
        detail = SubElement(case, "skipped", message=f"{label}: {inert(finding.message)}")
    detail.text = "\n".join(filter(None, (inert(place(finding)), one_line(finding))))
    return case


def _skip(skip: Skip) -> Element:
    case = _case("not-checked", skip.file, skip.kind, skip.target and f"target {skip.target}")
    amount = f"{plural(skip.count, 'object')} not checked" if skip.count else "not checked"
    SubElement(case, "skipped", message=f"{amount}: {inert(skip.reason)}")
    return case


def _verdict(result: Result) -> Element:
    case = _case("crdgate", None, "the objects that were checked have no new errors")
    if not result.checked:
        SubElement(case, "skipped", message="nothing was checked")
    return case


def _case(group: str, file: str | None, *about: str | None) -> Element:
    """The name has no line in it, so that a case keeps its history when the line moves."""
    name = ": ".join(filter(None, (file, *about))) or group
    case = Element("testcase", classname=inert(group), name=inert(name), time="0")
    if file:
        case.set("file", inert(file))
    return case


def _number_repeats(cases: list[Element]) -> None:
    """GitLab folds cases of one name into one."""
    seen: Counter[tuple[str, str]] = Counter()
    for case in cases:
        key = case.attrib["classname"], case.attrib["name"]
        seen[key] += 1
        if seen[key] > 1:
            case.attrib["name"] += f" ({seen[key]})"
