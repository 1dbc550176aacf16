"""Checks a CRD apart from its schemas: names, versions, conversion, columns, subresources and immutable fields."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from crdgate.admission.crds.nodes import invalid, schema_at
from crdgate.admission.messages import show
from crdgate.admission.outcome import Refusal
from crdgate.core.fields import dig, items, mapping, text
from crdgate.core.findings import FieldPath
from crdgate.core.kube_version import KubeVersion
from crdgate.core.syntax import names
from crdgate.core.words import listing
from crdgate.schemas.crd import Crd
from crdgate.schemas.model import RawSchema

_APPROVAL = "api-approved.kubernetes.io"
_LONGEST_WARNING = 256
_is_url = re.compile(r"[A-Za-z][-+.A-Za-z0-9]*://[^/?\s]+([/?][^\x00-\x1f]*)?").fullmatch

_CONVERSION = ("spec", "conversion")
_REVIEW_VERSIONS = ("v1", "v1beta1")

_COLUMN_TYPES = ("string", "integer", "number", "boolean", "date")
_COLUMN_FORMATS = ("int32", "int64", "float", "double", "byte", "date", "date-time", "password")
_SCALE_PATHS = {
    "specReplicasPath": (".spec.",),
    "statusReplicasPath": (".status.",),
    "labelSelectorPath": (".spec.", ".status."),
}
_SHARED_IN_LEGACY = {"schema": "validation", **{name: name for name in ("subresources", "additionalPrinterColumns")}}
_MAX_SELECTABLE = 8
_SELECTABLE_SINCE = 31


def name_of(crd: Crd) -> str:
    return text(crd.raw, "metadata", "name")


def check_names(crd: Crd) -> Iterator[Refusal]:
    wanted = f"{crd.plural}.{crd.group}"
    if name_of(crd) and name_of(crd) != wanted:
        yield invalid(("metadata", "name"), f"must be the plural, a dot and the group: {wanted}", f"Name it {wanted}.")
    if fault := names.dns_subdomain(crd.group) or ("" if "." in crd.group else "must be a domain with a dot"):
        yield invalid(("spec", "group"), f"is {show(crd.group)}, but {fault}", "Use a domain such as example.com.")

    at, given = ("spec", "names"), crd.raw["spec"]["names"]
    for field in ("plural", "singular", "kind", "listKind"):
        if name := text(given.get(field)):
            yield from _check_label((*at, field), name, any_case=field in ("kind", "listKind"))
    if not given.get("listKind") and len(crd.kind) <= 63 < len(crd.kind + "List"):
        yield invalid((*at, "kind"), "leaves no room for List within 63 characters", "Set a shorter listKind.")
    if given.get("listKind") == crd.kind:
        yield invalid((*at, "listKind"), "may not be the same as kind", f"Use {crd.kind}List.")
    for field in ("shortNames", "categories"):
        for index, name in enumerate(items(given.get(field))):
            yield from _check_label((*at, field, index), name)


def _check_label(path: FieldPath, name: object, *, any_case: bool = False) -> Iterator[Refusal]:
    if type(name) is not str:
        return
    label = name.lower() if any_case else name
    if fault := names.dns_1035_label(label):
        if any_case and len(label) <= 63 and not names.is_label(label):
            fault = "must hold only letters, digits and '-', and start and end with a letter or digit"
        yield invalid(path, f"is {show(name)}, but {fault}", "Change it to fit that rule.")


def check_approval(crd: Crd, old: Crd | None) -> Iterator[Refusal]:
    if not f".{crd.group}".endswith((".k8s.io", ".kubernetes.io")):
        return
    fault = _approval_fault(crd)
    if fault and not (old and _approval_fault(old) == fault):
        advice = "Give the URL of the API's approval, or a reason that starts with `unapproved`, or use another group."
        yield invalid(("metadata", "annotations", _APPROVAL), fault, advice)


def _approval_fault(crd: Crd) -> str:
    approval = text(crd.raw, "metadata", "annotations", _APPROVAL)
    if not approval:
        return "is required, since the group belongs to the Kubernetes project"
    return "" if approval.startswith("unapproved") or _is_url(approval) else "must be a URL or start with `unapproved`"


def check_versions(crd: Crd) -> Iterator[Refusal]:
    spec = crd.raw["spec"]
    versions, only = items(spec.get("versions")), spec.get("version") if crd.legacy else None
    if not versions:
        yield from _check_label(("spec", "version"), only)
        return
    if only and only != versions[0]["name"]:
        yield invalid(("spec", "version"), "must be the name of the first of spec.versions", "Remove it.")
    if (count := sum(bool(version.get("storage")) for version in versions)) != 1:
        complaint = f"must have exactly one version with `storage: true`, not {count}"
        yield invalid(("spec", "versions"), complaint, "Mark the one version in which objects are to be stored.")
    seen = set()
    for index, version in enumerate(versions):
        at, name = ("spec", "versions", index), version["name"]
        yield from _check_label((*at, "name"), name)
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


def check_conversion(crd: Crd, old: Crd | None) -> Iterator[Refusal]:
    conversion = crd.raw["spec"].get("conversion")
    if type(conversion) is not dict:
        return
    strategy_at = (*_CONVERSION, "strategy")
    if conversion.get("strategy") not in ("None", "Webhook"):
        yield invalid(strategy_at, "must be None or Webhook", "Set one of the two, or remove `conversion`.")
        return
    (client_at, client), (reviews_at, reviews) = _webhook(crd)
    if not crd.converts_by_webhook:
        if client is not None or reviews:
            at = reviews_at if client is None else client_at
            yield invalid(at, "may be set only with `strategy: Webhook`", "Remove it, or change the strategy.")
        return
    if not crd.prunes and not crd.legacy:
        yield invalid(strategy_at, "must be None while preserveUnknownFields is true", "Set that to false.")
    yield from _check_client(mapping(client), client_at)
    if reviews or not crd.legacy:
        before = items(_webhook(old)[1][1]) if old else []
        yield from _check_reviews(items(reviews), reviews_at, lenient=bool(before) and not _has_known_version(before))


def _webhook(crd: Crd) -> list[tuple[FieldPath, Any]]:
    """Returns the path and value of the webhook's client config, then those of its review versions."""
    at = _CONVERSION if crd.legacy else (*_CONVERSION, "webhook")
    fields = ("webhookClientConfig" if crd.legacy else "clientConfig", "conversionReviewVersions")
    return [((*at, field), dig(crd.raw, *at, field)) for field in fields]


def _has_known_version(reviews: list[Any]) -> bool:
    return any(version in reviews for version in _REVIEW_VERSIONS)


def _check_reviews(reviews: list[Any], at: FieldPath, *, lenient: bool) -> Iterator[Refusal]:
    if not reviews or not (lenient or _has_known_version(reviews)):
        yield invalid(at, "must list v1 or v1beta1", "List the ConversionReview versions that the webhook takes.")
    for index, version in enumerate(reviews):
        yield from _check_label((*at, index), version)
        if reviews.index(version) < index:
            yield invalid((*at, index), "repeats a version", "Remove it.")


def _check_client(client: dict[str, Any], at: FieldPath) -> Iterator[Refusal]:
    url, service = client.get("url"), client.get("service")
    if (url is None) == (service is None):
        yield invalid(at, "must have exactly one of url and service", "Say where the conversion webhook listens.")
    elif type(url) is str and not _is_plain_https(url):
        yield invalid((*at, "url"), "must be https://host/path, with no user, query or fragment", "Write it so.")
    elif type(service) is dict:
        at = (*at, "service")
        for field in ("name", "namespace"):
            if service.get(field) in (None, ""):
                yield invalid((*at, field), "is required", f"Add the {field} of the webhook's Service.")
        if type(port := service.get("port")) is int and not 0 < port < 2**16:
            yield invalid((*at, "port"), "must be from 1 to 65535", "Give the port of the webhook's Service.")
        path = text(service.get("path"))
        steps = path[1:].removesuffix("/").split("/")
        if path not in ("", "/") and (path[0] != "/" or any(map(names.dns_subdomain, steps))):
            complaint = "must start with '/', and each step hold only lower-case letters, digits, '-' and '.'"
            yield invalid((*at, "path"), complaint, "Write it as /convert is written.")


def _is_plain_https(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    has_host = bool(parts.netloc) and "@" not in parts.netloc and " " not in parts.netloc
    return parts.scheme == "https" and has_host and not parts.query and not parts.fragment


def check_serving(crd: Crd, kube_version: KubeVersion) -> Iterator[Refusal]:
    spec, legacy = crd.raw["spec"], crd.legacy
    versions = items(spec.get("versions"))
    holders: list[tuple[FieldPath, Any]] = [
        (("spec", "versions", index), version) for index, version in enumerate(versions)
    ]
    if legacy:
        holders.append((("spec",), spec))
        yield from _check_sharing(spec, versions)
    for at, holder in holders:
        for index, column in enumerate(items(holder.get("additionalPrinterColumns"))):
            where = (*at, "additionalPrinterColumns", index)
            yield from _check_column(mapping(column), where, "JSONPath" if legacy else "jsonPath")
        if type(scale := mapping(holder.get("subresources")).get("scale")) is dict:
            yield from _check_scale(scale, (*at, "subresources", "scale"))
        fields = items(holder, "selectableFields")
        if fields and not legacy and kube_version.minor >= _SELECTABLE_SINCE:
            yield from _check_selectable(fields, (*at, "selectableFields"), holder["schema"]["openAPIV3Schema"])


def _check_sharing(spec: dict[str, Any], versions: list[Any]) -> Iterator[Refusal]:
    """A v1beta1 CRD sets schema, subresources and columns either once for all versions, or in each if they differ."""
    for own, shared in _SHARED_IN_LEGACY.items():
        values = [version.get(own) for version in versions]
        if any(values) and spec.get(shared):
            yield invalid(("spec", shared), f"may not be set when a version has its own {own}", "Keep one of the two.")
        elif any(values) and all(value == values[0] for value in values):
            yield invalid(("spec", "versions"), f"may not all have the same {own}", f"Give it once, as spec.{shared}.")


def _check_column(column: dict[str, Any], at: FieldPath, path_field: str) -> Iterator[Refusal]:
    if column.get("name") in (None, ""):
        yield invalid((*at, "name"), "is required", "Give the column a heading.")
    if column.get("type") not in _COLUMN_TYPES:
        yield invalid((*at, "type"), f"must be {listing(_COLUMN_TYPES)}", "Use string for any other value.")
    if text(column.get("format")) not in ("", *_COLUMN_FORMATS):
        yield invalid((*at, "format"), f"must be {listing(_COLUMN_FORMATS)}", "Use one of them, or remove it.")
    if not text(column.get(path_field)).startswith("."):
        yield invalid((*at, path_field), "must be a path that starts with a dot", "Write it as .spec.replicas is.")


def _check_scale(scale: dict[str, Any], at: FieldPath) -> Iterator[Refusal]:
    for field, starts in _SCALE_PATHS.items():
        path = text(scale.get(field))
        if (path or field != "labelSelectorPath") and not path.startswith(starts):
            under = listing(start.rstrip(".") for start in starts)
            yield invalid((*at, field), f"must be a path under {under}", f"Start it with `{starts[-1]}`.")


def _check_selectable(fields: list[Any], at: FieldPath, schema: RawSchema) -> Iterator[Refusal]:
    seen = set()
    for index, field in enumerate(fields):
        where, path = (*at, index, "jsonPath"), text(field, "jsonPath")
        found = schema_at(path, schema, brackets=False) if path else None
        if found is None:
            yield invalid(where, "must name a field of the schema", "Write it as .spec.color is, with no brackets.")
            continue
        if path.split(".")[1] == "metadata":
            yield invalid(where, "may not point into metadata", "Remove it: name and namespace are always selectable.")
        elif found.get("type") not in ("string", "boolean", "integer"):
            yield invalid(where, "must name a string, a boolean or an integer", "Choose such a field.")
        elif path in seen:
            yield invalid(where, "repeats a selectable field", "Remove it.")
        seen.add(path)
    if len(seen) > _MAX_SELECTABLE:
        yield invalid(at, f"may have at most {_MAX_SELECTABLE} fields, not {len(seen)}", "Remove some.")
