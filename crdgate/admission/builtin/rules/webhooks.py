"""Validating and mutating webhook configurations."""

from collections.abc import Hashable

from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_selector
from crdgate.core.syntax import names


def _check_configuration(configuration: Field, old: Field) -> None:
    seen: set[Hashable] = set()
    for hook in configuration["webhooks"]:
        hook["name"].must_fit(_hook_name)
        hook["failurePolicy"].one_of("Fail Ignore")
        hook["matchPolicy"].one_of("Equivalent Exact")
        hook["reinvocationPolicy"].one_of("Never IfNeeded")
        hook["timeoutSeconds"].between(1, 30)
        for selector in hook.present("namespaceSelector", "objectSelector"):
            check_selector(selector)
        _check_client(hook["clientConfig"])
        for rule in hook["rules"]:
            _check_rule(rule)
        if not old:  # what was stored through v1beta1 may keep its looser values
            hook["name"].unique(seen)
            hook["sideEffects"].one_of("None NoneOnDryRun", required=True)
            versions = hook["admissionReviewVersions"]
            if not {"v1", "v1beta1"} & set(versions.value or ()):
                versions.refuse("must hold v1 or v1beta1", "Write `admissionReviewVersions: [v1]`.")


def _hook_name(name: str) -> str | None:
    return names.dns_subdomain(name) or ("needs three parts, as in pods.example.com" if name.count(".") < 2 else None)


def _check_client(client: Field) -> None:
    url, service = client["url"], client["service"]
    if url.given == service.given:
        client.refuse("needs exactly one of url or service", "Give one of the two.")
    elif service.given:
        service.require_fields("name", "namespace")
        service["port"].between(1, 65535)
        service["path"].fits_if_set(lambda path: None if path.startswith("/") else "must start with '/'")
    elif not url.value.lower().startswith("https://"):
        url.refuse("must start with https://", "Serve the webhook over TLS.")


def _check_rule(rule: Field) -> None:
    rule.require_fields("operations", "apiGroups", "apiVersions", "resources")
    for operation in rule["operations"]:
        operation.one_of("CREATE UPDATE DELETE CONNECT *", required=True)
    for field in rule.present("operations", "apiGroups", "apiVersions"):
        if len(field) > 1 and "*" in field.value:
            field.refuse("may hold nothing else beside '*'", "Keep '*' alone, or remove it.")
    rule["scope"].one_of("Cluster Namespaced *")


KINDS = dict.fromkeys(("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"), _check_configuration)
