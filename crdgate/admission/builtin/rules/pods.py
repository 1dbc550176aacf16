"""Pods, and the pod templates of workloads."""

import re
from collections.abc import Collection

from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.containers import check_containers
from crdgate.admission.builtin.rules.feature_gates import if_kept, kept
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.pod_annotations import check_pod_annotations, check_profiles_agree
from crdgate.admission.builtin.rules.pod_resources import check_amounts, check_pod_resources, check_resource_claims
from crdgate.admission.builtin.rules.pod_updates import check_pod_update
from crdgate.admission.builtin.rules.pod_volumes import check_ephemeral_claims, check_volumes
from crdgate.admission.builtin.rules.scheduling import (
    check_affinity,
    check_scheduling_gates,
    check_spreads,
    check_toleration,
)
from crdgate.admission.builtin.rules.security_contexts import check_security
from crdgate.admission.builtin.rules.selectors import check_annotations, check_labels
from crdgate.admission.builtin.rules.table import between, choice, choice_if_set, each, fits, fits_if_set, struct
from crdgate.core.syntax import names


def check_template(template: Field) -> None:
    check_template_metadata(template)
    check_template_spec(template)
    _HOST_NAMES(template["spec"])


def check_template_metadata(template: Field) -> None:
    metadata = template["metadata"]
    check_labels(metadata["labels"], (*template.path, "labels"))
    if annotations := metadata["annotations"]:
        check_annotations(annotations, (*template.path, "annotations"))
        check_pod_annotations(annotations, template["spec"], (*template.path, "annotations"))


def check_template_spec(template: Field, claims: Collection[str] = ()) -> None:
    """Leaves out the host names, which a StatefulSet replaces, and restartPolicy, whose values depend on the kind."""
    spec = template["spec"]
    _check_spec(spec, claims)
    if spec["ephemeralContainers"]:
        spec["ephemeralContainers"].forbid("in a template")
    if annotations := template["metadata"]["annotations"]:
        check_profiles_agree(annotations, spec, is_pod=False)


def _check_spec(spec: Field, claims: Collection[str] = ()) -> None:
    check_containers(spec, check_volumes(spec["volumes"], claims))
    check_security(spec, [*spec["containers"], *spec["initContainers"]])
    _SPEC(spec)
    if spec["dnsPolicy"].value == "None":
        config = spec["dnsConfig"]
        (config["nameservers"] if config.given else config).require("`dnsPolicy: None` needs a name server.")
    if spec["resources"].given and spec.since(34):
        check_pod_resources(spec)
    if kept(spec["hostnameOverride"]).given:
        for other in filter(None, spec.present("setHostnameAsFQDN", "hostNetwork")):
            spec["hostnameOverride"].forbid(f"when {other.path[-1]} is true")


def _check_pod(pod: Field, old: Field) -> None:
    spec, annotations = pod["spec"], pod["metadata"]["annotations"]
    _check_spec(spec)
    _HOST_NAMES(spec)
    _RESTART_POLICY(spec)
    check_pod_annotations(annotations, spec, annotations.path)
    check_ephemeral_claims(pod["metadata"]["name"].value, spec["volumes"])
    for container in (*spec["containers"], *spec["initContainers"]):
        container["image"].fits(lambda image: "may not start or end with a space" if image != image.strip() else None)
    for volume in spec["volumes"]:
        if volume.since(35):
            volume["image"].require_fields("reference")
    if old:
        check_pod_update(pod, old)
        return
    check_profiles_agree(annotations, spec, is_pod=True)
    if spec["ephemeralContainers"]:
        spec["ephemeralContainers"].forbid("on a new pod")
    if spec["nodeName"] and kept(spec["schedulingGates"]):
        spec["nodeName"].forbid("while the pod has schedulingGates")
    if spec["overhead"] and not spec["runtimeClassName"]:
        spec["overhead"].forbid("without a runtimeClassName, whose class supplies it")


def _check_pod_template(obj: Field, old: Field) -> None:
    check_template(obj["template"])
    _RESTART_POLICY(obj["template"]["spec"])


def _check_search(domain: Field) -> None:
    def rule(name: str) -> str | None:
        if domain.since(33):  # also the root, and labels such as _tcp
            name = "a" if name == "." else _UNDERSCORES.sub("a", name)
        return names.dns_subdomain(name.removesuffix("."))

    domain.fits(rule)


def _check_search_length(config: Field) -> None:
    if len(" ".join(config["searches"].value or ())) > 2048:
        config["searches"].refuse("may have at most 2048 characters in all", "Remove some.")


def _host_name(name: str) -> str | None:
    return "may have at most 64 characters" if len(name) > 64 else names.dns_subdomain(name)


_UNDERSCORES = re.compile(r"(?<![^.])_(?=[a-z0-9])|(?<=[^.])_(?=[^.])")
_NAME = fits_if_set(names.dns_subdomain)
_HOST_NAMES = struct(hostname=fits_if_set(names.dns_label), subdomain=fits_if_set(names.dns_label))
_RESTART_POLICY = struct(restartPolicy=choice_if_set("Always OnFailure Never"))
_SPEC = struct(
    activeDeadlineSeconds=between(1, 2**31 - 1),
    affinity=check_affinity,
    dnsConfig=struct(
        "",
        _check_search_length,
        nameservers=each(fits(values.ip_address), most=3),
        searches=each(_check_search, most=32),
        options=each(lambda option: option["name"].must_fit(lambda name: None, option.path)),
    ),
    dnsPolicy=choice_if_set("ClusterFirst ClusterFirstWithHostNet Default None"),
    hostAliases=each(struct("ip", ip=fits(values.ip_address), hostnames=each(fits(names.dns_subdomain)))),
    hostnameOverride=if_kept(fits(_host_name)),
    nodeName=_NAME,
    nodeSelector=check_labels,
    overhead=lambda overhead: check_amounts(overhead, overhead),
    preemptionPolicy=choice("PreemptLowerPriority Never"),
    priorityClassName=_NAME,
    readinessGates=each(struct("conditionType", conditionType=fits(names.qualified_name))),
    resourceClaims=if_kept(check_resource_claims),
    runtimeClassName=fits(names.dns_subdomain),
    schedulingGates=if_kept(check_scheduling_gates),
    serviceAccountName=_NAME,
    tolerations=each(check_toleration),
    topologySpreadConstraints=check_spreads,
)

KINDS = {"Pod": _check_pod, "PodTemplate": _check_pod_template}
