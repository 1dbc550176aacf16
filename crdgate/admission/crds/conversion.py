"""How a CRD converts between its versions."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from crdgate.admission import names
from crdgate.admission.crds.definition import check_label, is_legacy
from crdgate.admission.crds.faults import as_list, as_object, as_text, invalid
from crdgate.admission.outcome import Refusal
from crdgate.core.findings import FieldPath
from crdgate.schemas.crd import Crd

_AT = ("spec", "conversion")
_REVIEW_VERSIONS = ("v1", "v1beta1")


def check_conversion(crd: Crd, old: Crd | None) -> Iterator[Refusal]:
    conversion = crd.raw["spec"].get("conversion")
    if type(conversion) is not dict:
        return
    if conversion.get("strategy") not in ("None", "Webhook"):
        yield invalid((*_AT, "strategy"), "must be None or Webhook", "Set one of the two, or remove `conversion`.")
        return
    (client_at, client), (reviews_at, reviews) = _webhook(crd)
    if not crd.converts_by_webhook:
        if client is not None or reviews:
            at = reviews_at if client is None else client_at
            yield invalid(at, "may be set only with `strategy: Webhook`", "Remove it, or change the strategy.")
        return
    if not crd.prunes and not is_legacy(crd):
        yield invalid((*_AT, "strategy"), "must be None while preserveUnknownFields is true", "Set that to false.")
    yield from _check_client(as_object(client), client_at)
    if reviews or not is_legacy(crd):
        before = as_list(_webhook(old)[1][1]) if old else []
        yield from _check_reviews(as_list(reviews), reviews_at, lenient=bool(before) and not _understood(before))


def _webhook(crd: Crd) -> list[tuple[FieldPath, Any]]:
    """The client's settings and the review versions, each with its place."""
    holder = as_object(crd.raw["spec"].get("conversion"))
    if is_legacy(crd):
        return [((*_AT, name), holder.get(name)) for name in ("webhookClientConfig", "conversionReviewVersions")]
    holder = as_object(holder.get("webhook"))
    return [((*_AT, "webhook", name), holder.get(name)) for name in ("clientConfig", "conversionReviewVersions")]


def _understood(reviews: list[Any]) -> bool:
    return any(version in reviews for version in _REVIEW_VERSIONS)


def _check_reviews(reviews: list[Any], at: FieldPath, *, lenient: bool) -> Iterator[Refusal]:
    if not reviews or not (lenient or _understood(reviews)):
        yield invalid(at, "must list v1 or v1beta1", "List the ConversionReview versions that the webhook takes.")
    for index, version in enumerate(reviews):
        yield from check_label((*at, index), version)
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
        path = as_text(service.get("path"))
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
