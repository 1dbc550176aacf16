"""A CRD's names, group and versions, and what an update may not change."""

import re
from collections.abc import Iterator

from crdgate.admission import names
from crdgate.admission.crds.faults import as_list, as_object, as_text, invalid
from crdgate.admission.outcome import Refusal
from crdgate.admission.words import show
from crdgate.core.findings import FieldPath
from crdgate.schemas.crd import Crd

APPROVAL = "api-approved.kubernetes.io"
_LONGEST_WARNING = 256
_is_url = re.compile(r"[A-Za-z][-+.A-Za-z0-9]*://[^/?\s]+([/?][^\x00-\x1f]*)?").fullmatch


def is_legacy(crd: Crd) -> bool:
    return crd.legacy


def name_of(crd: Crd) -> str:
    return as_text(as_object(crd.raw.get("metadata")).get("name"))


def check_names(crd: Crd) -> Iterator[Refusal]:
    wanted = f"{crd.plural}.{crd.group}"
    if name_of(crd) and name_of(crd) != wanted:
        yield invalid(("metadata", "name"), f"must be the plural, a dot and the group: {wanted}", f"Name it {wanted}.")
    if fault := names.dns_subdomain(crd.group) or ("" if "." in crd.group else "must be a domain with a dot"):
        yield invalid(("spec", "group"), f"is {show(crd.group)}, but {fault}", "Use a domain such as example.com.")

    at, given = ("spec", "names"), crd.raw["spec"]["names"]
    for field in ("plural", "singular", "kind", "listKind"):
        if name := as_text(given.get(field)):
            yield from check_label((*at, field), name, any_case=field in ("kind", "listKind"))
    if not given.get("listKind") and len(crd.kind) <= 63 < len(crd.kind + "List"):
        yield invalid((*at, "kind"), "leaves no room for List within 63 characters", "Set a shorter listKind.")
    if given.get("listKind") == crd.kind:
        yield invalid((*at, "listKind"), "may not be the same as kind", f"Use {crd.kind}List.")
    for field in ("shortNames", "categories"):
        for index, name in enumerate(as_list(given.get(field))):
            yield from check_label((*at, field, index), name)


def check_label(path: FieldPath, name: object, *, any_case: bool = False) -> Iterator[Refusal]:
    if type(name) is str and (fault := names.dns_1035_label(name.lower() if any_case else name)):
        fault = fault.replace("lower-case ", "") if any_case else fault
        yield invalid(path, f"is {show(name)}, but {fault}", "Change it to fit that rule.")


def check_approval(crd: Crd, old: Crd | None) -> Iterator[Refusal]:
    if not f".{crd.group}".endswith((".k8s.io", ".kubernetes.io")):
        return
    fault = _approval_fault(crd)
    if fault and not (old and _approval_fault(old) == fault):
        advice = "Give the URL of the API's approval, or a reason that starts with `unapproved`, or use another group."
        yield invalid(("metadata", "annotations", APPROVAL), fault, advice)


def _approval_fault(crd: Crd) -> str:
    approval = as_text(as_object(as_object(crd.raw.get("metadata")).get("annotations")).get(APPROVAL))
    if not approval:
        return "is required, since the group belongs to the Kubernetes project"
    return "" if approval.startswith("unapproved") or _is_url(approval) else "must be a URL or start with `unapproved`"


def check_versions(crd: Crd) -> Iterator[Refusal]:
    spec = crd.raw["spec"]
    versions, only = as_list(spec.get("versions")), spec.get("version") if is_legacy(crd) else None
    if not versions:
        yield from check_label(("spec", "version"), only)
        return
    if only and only != versions[0]["name"]:
        yield invalid(("spec", "version"), "must be the name of the first of spec.versions", "Remove it.")
    if (count := sum(bool(version.get("storage")) for version in versions)) != 1:
        complaint = f"must have exactly one version with `storage: true`, not {count}"
        yield invalid(("spec", "versions"), complaint, "Mark the one version in which objects are to be stored.")
    seen = set()
    for index, version in enumerate(versions):
        at, name = ("spec", "versions", index), version["name"]
        yield from check_label((*at, "name"), name)
        if name in seen:
            yield invalid((*at, "name"), f"repeats the version {show(name)}", "Rename or remove one of the two.")
        seen.add(name)
        if (warning := version.get("deprecationWarning")) is None:
            continue
        if not version.get("deprecated"):
            yield invalid((*at, "deprecationWarning"), "needs `deprecated: true`", "Set that, or remove the warning.")
        elif not 0 < len(warning.encode(errors="replace")) <= _LONGEST_WARNING or not warning.isprintable():
            complaint = f"must be one line of 1 to {_LONGEST_WARNING} bytes of printable text"
            yield invalid((*at, "deprecationWarning"), complaint, "Shorten it. In YAML, `>-` leaves no line break.")


def check_update(crd: Crd, old: Crd) -> Iterator[Refusal]:
    advice = "Keep it as it is. The only other way is to delete the CRD, which deletes all its objects."
    if crd.namespaced != old.namespaced:
        yield invalid(("spec", "scope"), "cannot be changed", advice)
    if crd.kind != old.kind:
        yield invalid(("spec", "names", "kind"), f"cannot be changed from {old.kind}", advice)
    for name, version in old.versions.items():
        if version.storage and name not in crd.versions:
            advice = f"Keep {name} until its objects are migrated and it has been taken out of status.storedVersions."
            yield invalid(("spec", "versions"), f"must still list {name}, in which objects are stored", advice)
