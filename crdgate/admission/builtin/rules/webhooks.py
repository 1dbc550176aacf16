"""Validating and mutating webhook configurations, and what they share with admission policies."""

from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_selector
from crdgate.admission.builtin.rules.table import (
    all_of,
    always,
    between,
    choice,
    distinct,
    each,
    fits,
    lone_wildcard,
    struct,
)
from crdgate.admission.builtin.rules.values import domain_name
from crdgate.core.syntax import names
from crdgate.core.syntax.uris import parse_url


def _check_resources(resources: Field) -> None:
    listed = resources.value or []
    for index, resource in enumerate(resources):
        name, slash, part = resource.value.partition("/")
        if resource.require("Name a resource, such as pods.") and slash:
            for wildcard in {f"{name}/*", f"*/{part}"} & set(listed[:index]):
                resource.refuse(f"is already covered by '{wildcard}'", "Remove it.")
    plain = [name for name in listed if name and "/" not in name]
    # Of the names without a subresource, the server looks only at the last.
    if ("*/*" in listed and len(listed) > 1) or ("*" in plain and plain[-1] != "*"):
        resources.refuse("may not name resources that its wildcard covers", "Keep the wildcard alone, or remove it.")


check_rule = struct(
    "operations apiGroups apiVersions resources",
    operations=all_of(lone_wildcard, each(choice("CREATE UPDATE DELETE CONNECT *"))),
    apiGroups=lone_wildcard,
    apiVersions=all_of(lone_wildcard, each(fits(lambda name: None if name else "must name a version"))),
    resources=_check_resources,
    scope=choice("Cluster Namespaced *"),
)
check_condition_names = struct(
    matchConditions=all_of(distinct("name"), each(struct("name", name=fits(names.qualified_name)), most=64))
)


def _url(text: str) -> str | None:
    try:
        url = parse_url(text)
    except ValueError:
        return "must be a URL that starts with https://"
    if url.scheme != "https" or not url.host:
        return "must start with https:// and a host"
    return "may have no user, query or fragment" if url.user is not None or url.query or url.fragment else None


def _service_path(path: str) -> str | None:
    if path in ("", "/"):
        return None
    if not path.startswith("/"):
        return "must start with '/'"
    faults = filter(None, map(names.dns_subdomain, path[1:].removesuffix("/").split("/")))
    return next((f"each part {fault}" for fault in faults), None)


def _check_client(client: Field) -> None:
    url = client["url"]
    if url.given == client["service"].given:
        client.refuse("needs exactly one of url or service", "Give one of the two.")
    elif url.given and (fault := _url(url.value)):  # not shown, since it may hold a password
        url.refuse(fault, "Write it as https://host/path.")


_check_service = struct("name namespace", port=between(1, 65535), path=fits(_service_path))
_check_hook = struct(
    "name admissionReviewVersions",
    always(clientConfig=struct("", _check_client, service=_check_service)),
    name=fits(lambda name: domain_name(name, parts=3)),
    failurePolicy=choice("Fail Ignore"),
    matchPolicy=choice("Equivalent Exact"),
    reinvocationPolicy=choice("Never IfNeeded"),
    timeoutSeconds=between(1, 30),
    namespaceSelector=check_selector,
    objectSelector=check_selector,
    rules=each(check_rule),
    admissionReviewVersions=all_of(distinct(), each(fits(names.dns_1035_label))),
)


def _is_reviewable(hook: Field) -> bool:
    return bool({"v1", "v1beta1"} & set(hook["admissionReviewVersions"].value or ()))


def _check_configuration(configuration: Field, old: Field) -> None:
    # What was stored through v1beta1 may keep its looser values.
    hooks, stored = configuration["webhooks"], list(old["webhooks"])
    if len({hook["name"].value for hook in stored}) == len(stored):
        distinct("name")(hooks)
    loose = any(hook["sideEffects"].value in ("Unknown", "Some") for hook in stored)
    for hook in hooks:
        _check_hook(hook)
        hook["sideEffects"].one_of("None NoneOnDryRun" + " Unknown Some" * loose, required=True)
        if hook["admissionReviewVersions"] and not _is_reviewable(hook) and all(map(_is_reviewable, stored)):
            hook["admissionReviewVersions"].refuse("must hold v1 or v1beta1", "Write `admissionReviewVersions: [v1]`.")
        if hook["matchConditions"] and hook.since(28):
            # Imported here, since few webhooks need the type checker.
            from crdgate.admission.builtin.rules.expressions import ADMISSION, check_expression

            check_condition_names(hook)
            for condition in hook["matchConditions"]:
                check_expression(condition["expression"], ADMISSION, "bool")


KINDS = dict.fromkeys(("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"), _check_configuration)
