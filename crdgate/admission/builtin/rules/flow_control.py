"""FlowSchemas and PriorityLevelConfigurations."""

import math

from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.table import (
    all_of,
    always,
    any_of,
    at_least,
    between,
    choice,
    each,
    fits,
    lone_wildcard,
    struct,
    union,
)
from crdgate.core.syntax import names

_VERBS = "* get list create update delete deletecollection patch watch proxy"


def _or_wildcard(rule: names.NameRule) -> names.NameRule:
    return lambda name: None if name == "*" else rule(name)


def _url_path(path: str) -> str | None:
    if not path.startswith("/") or " " in path or "//" in path:
        return "must start with '/', and hold no space or '//'"
    return "may hold '*' only as its last part" if "*" in path.removesuffix("/*") else None


def _check_namespaces(rule: Field) -> None:
    if not rule["clusterScope"]:
        rule["namespaces"].require("List the namespaces, or write `clusterScope: true`.")


def _check_flow_schema(schema: Field, old: Field) -> None:
    _check_schema_fields(schema["spec"])
    if precedence := schema["spec"]["matchingPrecedence"]:
        precedence.between(1 if schema["metadata"]["name"].value == "exempt" else 2, 10000)


def _check_queuing(queuing: Field) -> None:
    queues, hand = queuing["queues"].value or 64, queuing["handSize"].value or 8
    if hand > queues > 0:
        queuing["handSize"].refuse(f"is {hand}, which is more than the {queues} queues", "Lower it.")
    elif queues > 0 and math.ceil(math.log2(queues) * hand) > 60:
        queuing["handSize"].refuse(f"is {hand}, which is too large for {queues} queues", "Lower one of the two.")


def _check_level(level: Field, old: Field) -> None:
    _check_level_fields(level["spec"])
    spec, exempt = level["spec"], level["metadata"]["name"].value == "exempt"
    spec["type"].one_of("Exempt" if exempt else "Limited", required=True)
    if not exempt and not spec["limited"].given:
        spec["limited"].require()
    for other in spec.present("limited" if exempt else "exempt"):
        other.forbid("with this type")


_check_verbs = all_of(lone_wildcard, each(choice(_VERBS)))
_check_subject = struct(
    "",
    union("kind", {"User": "user", "Group": "group", "ServiceAccount": "serviceAccount"}),
    user=struct("name"),
    group=struct("name"),
    serviceAccount=struct(
        "name namespace", name=fits(_or_wildcard(names.dns_subdomain)), namespace=fits(names.dns_label)
    ),
)
_check_resource_rule = struct(
    "verbs apiGroups resources",
    _check_namespaces,
    verbs=_check_verbs,
    apiGroups=lone_wildcard,
    resources=lone_wildcard,
    namespaces=all_of(lone_wildcard, each(fits(_or_wildcard(names.dns_label)))),
)
_check_url_rule = struct(
    "verbs nonResourceURLs",
    verbs=_check_verbs,
    nonResourceURLs=all_of(lone_wildcard, each(fits(_or_wildcard(_url_path)))),
)
_check_rule = struct(
    "subjects",
    any_of("resourceRules", "nonResourceRules"),
    subjects=each(_check_subject),
    resourceRules=each(_check_resource_rule),
    nonResourceRules=each(_check_url_rule),
)
_check_schema_fields = struct(
    "",
    always(priorityLevelConfiguration=struct("name", name=fits(names.dns_subdomain))),
    distinguisherMethod=always(type=choice("ByUser ByNamespace")),
    rules=each(_check_rule),
)
_check_shares = struct(
    nominalConcurrencyShares=at_least(0), lendablePercent=between(0, 100), borrowingLimitPercent=at_least(0)
)
_check_response = struct(
    "",
    union("type", {"Queue": "queuing", "Reject": ""}),
    queuing=struct(
        "", _check_queuing, queues=between(0, 10_000_000), handSize=at_least(0), queueLengthLimit=at_least(0)
    ),
)
_check_level_fields = struct(limited=all_of(_check_shares, always(limitResponse=_check_response)), exempt=_check_shares)

KINDS = {"FlowSchema": _check_flow_schema, "PriorityLevelConfiguration": _check_level}
