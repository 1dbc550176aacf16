"""What a cluster itself is made of: Namespaces, Nodes, RuntimeClasses, Leases, APIServices and signing requests."""

import base64
import re

from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.changes import immutable
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.pod_resources import check_amounts
from crdgate.admission.builtin.rules.scheduling import check_toleration
from crdgate.admission.builtin.rules.selectors import check_labels
from crdgate.admission.builtin.rules.table import (
    all_of,
    always,
    at_least,
    between,
    choice,
    distinct,
    each,
    fits,
    kind,
    struct,
)
from crdgate.core.syntax import names
from crdgate.core.words import listing

_USAGES = (
    "signing,digital signature,content commitment,key encipherment,key agreement,data encipherment,cert sign,crl sign,"
    "encipher only,decipher only,any,server auth,client auth,code signing,email protection,s/mime,ipsec end system,"
    "ipsec tunnel,ipsec user,timestamping,ocsp signing,microsoft sgc,netscape sgc"
).split(",")


def _security_version(text: str) -> str | None:
    return None if re.fullmatch(r"latest|v1\.(0|[1-9][0-9]*)", text) else "must be latest, or a version such as v1.34"


def _check_namespace(namespace: Field, old: Field) -> None:
    for finalizer in () if old else namespace["spec"]["finalizers"]:  # an update leaves them as they are
        finalizer.fits(values.finalizer, ("spec", "finalizers"))
    labels, before = namespace["metadata"]["labels"], old["metadata"]["labels"]
    for mode in ("enforce", "audit", "warn") if namespace.since(23) else ():
        level, version = (f"pod-security.kubernetes.io/{mode}{suffix}" for suffix in ("", "-version"))
        if labels[level].given and labels[level].value != before[level].value:
            labels[level].one_of("privileged baseline restricted", required=True)
        if labels[version].value != before[version].value:
            labels[version].fits(_security_version)


def _check_repeats(items: Field, *keys: str) -> None:
    seen = set()
    for item in items:
        if (identity := tuple(item[key].value or "" for key in keys)) in seen:
            item.refuse(f"repeats the {' and '.join(keys)} of an earlier item", "Remove one of the two.")
        seen.add(identity)


_check_taint = struct(
    "key effect",
    key=fits(names.qualified_name),
    value=fits(names.label_value),
    effect=choice("NoSchedule PreferNoSchedule NoExecute"),
)


def _pod_ranges(spec: Field) -> Field:
    """The older field wins where the two disagree."""
    single, both = spec["podCIDR"], spec["podCIDRs"]
    return single if single and (both.value or [""])[0] != single.value else both


def _check_node(node: Field, old: Field) -> None:
    spec, before = node["spec"], old["spec"]
    each(_check_taint)(spec["taints"])
    _check_repeats(spec["taints"], "key", "effect")
    ranges = _pod_ranges(spec)
    if isinstance(ranges.value, list):
        values.check_one_per_family(ranges)
    for cidr in ranges if isinstance(ranges.value, list) else [ranges]:
        cidr.fits(values.cidr)
    for name in ("podCIDR", "providerID"):
        if before[name] and (spec[name] or name == "providerID"):
            immutable(spec[name], before[name])


def _check_group_and_trust(spec: Field) -> None:
    if spec["group"] or spec["version"].value != "v1":
        spec["group"].must_fit(names.dns_subdomain)
    trust = [field for field in spec.present("caBundle", "insecureSkipTLSVerify") if field]
    if not spec["service"].given:
        for field in trust:
            field.forbid("without a service")
    elif len(trust) > 1:
        trust[1].forbid("together with caBundle")


def _signer_name(name: str) -> str | None:
    domain, _, path = name.partition("/")
    if name.count("/") != 1 or values.domain_name(domain) or names.dns_subdomain(path):
        return "must be a domain and a path, such as example.com/signer"
    return "may not be that signer any more" if name == "kubernetes.io/legacy-unknown" else None


def _check_pem(request: Field) -> None:
    if request and b"-----BEGIN CERTIFICATE REQUEST-----" not in base64.b64decode(request.value):
        request.refuse("must hold a PEM block of the type CERTIFICATE REQUEST", "Make one with `openssl req`.")


_check_request_fields = struct(
    "request signerName usages",
    request=_check_pem,
    signerName=fits(_signer_name),
    expirationSeconds=at_least(600),
    usages=all_of(distinct(), each(fits(lambda usage: None if usage in _USAGES else f"must be {listing(_USAGES)}"))),
)


def _check_signing_request(request: Field, old: Field) -> None:
    if old["spec"]:
        request.value["spec"] = old["spec"].value  # the server ignores a change to it
    else:
        _check_request_fields(request["spec"])


_check_runtime_class = struct(
    "handler",
    handler=fits(names.dns_label),
    overhead=struct(podFixed=lambda amounts: check_amounts(amounts, amounts)),
    scheduling=struct(
        nodeSelector=check_labels,
        tolerations=all_of(
            each(check_toleration), lambda items: _check_repeats(items, "key", "operator", "value", "effect")
        ),
    ),
)
_check_api_service = struct(
    "version groupPriorityMinimum versionPriority",
    _check_group_and_trust,
    version=fits(names.dns_1035_label),
    groupPriorityMinimum=between(1, 20000),
    versionPriority=between(1, 1000),
    service=struct("name namespace", port=between(1, 65535)),
)

KINDS = {
    "Namespace": _check_namespace,
    "Node": _check_node,
    "RuntimeClass": kind(_check_runtime_class, fixed="handler"),
    "Lease": kind(struct(spec=struct(leaseDurationSeconds=at_least(1), leaseTransitions=at_least(0)))),
    "APIService": kind(always(spec=_check_api_service)),
    "CertificateSigningRequest": _check_signing_request,
}
