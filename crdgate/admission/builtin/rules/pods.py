"""Pods, and the pod templates of workloads."""

from collections.abc import Collection

from crdgate.admission import names
from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.changes import immutable
from crdgate.admission.builtin.rules.containers import check_containers, check_identities
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.scheduling import check_scheduling
from crdgate.admission.builtin.rules.selectors import check_labels
from crdgate.admission.builtin.rules.volumes import check_volumes

# What a running pod may change, and what admission plugins or the scheduler fill in.
_UNFIXED = frozenset(
    "image activeDeadlineSeconds tolerations terminationGracePeriodSeconds schedulingGates nodeName priority "
    "priorityClassName preemptionPolicy overhead imagePullSecrets".split()
)


def check_template_metadata(template: Field) -> None:
    metadata = template["metadata"]
    check_labels(metadata["labels"], (*template.path, "labels"))
    for key, annotation in metadata["annotations"].entries():
        if fault := names.qualified_name(key.lower()):
            annotation.refuse(f"has a key that {fault}", "Rename the annotation.", (*template.path, "annotations"))


def check_pod_spec(spec: Field, claims: Collection[str] = ()) -> None:
    """All but restartPolicy, whose choices depend on the kind."""
    check_containers(spec, check_volumes(spec["volumes"], claims))
    check_scheduling(spec)
    check_identities(spec["securityContext"])
    spec["securityContext"]["fsGroupChangePolicy"].one_of("OnRootMismatch Always")
    spec["dnsPolicy"].one_of("ClusterFirst ClusterFirstWithHostNet Default None")
    if spec["dnsPolicy"].value == "None":
        config = spec["dnsConfig"]
        (config["nameservers"] if config.given else config).require("`dnsPolicy: None` needs a name server.")
    for name in spec.present("serviceAccountName", "priorityClassName", "nodeName"):
        name.fits_if_set(names.dns_subdomain)
    for name in spec.present("hostname", "subdomain"):
        name.fits_if_set(names.dns_label)
    for alias in spec["hostAliases"]:
        alias["ip"].must_fit(values.ip_address)


def check_template(template: Field) -> None:
    check_template_metadata(template)
    check_pod_spec(template["spec"])


def _check_pod(pod: Field, old: Field) -> None:
    spec, before = pod["spec"], old["spec"]
    check_pod_spec(spec)
    spec["restartPolicy"].one_of("Always OnFailure Never")
    spec["activeDeadlineSeconds"].at_least(1)
    for container in (*spec["containers"], *spec["initContainers"]):
        container["image"].fits(lambda image: "may not start or end with a space" if image != image.strip() else None)
    if before:
        unfixed = set(_UNFIXED)
        if before["schedulingGates"]:
            unfixed |= {"nodeSelector", "affinity"}
        if not old["metadata"]["uid"]:  # the live pod also has what a LimitRange or its limits gave it
            unfixed.add("resources")
        if not before["serviceAccountName"]:
            unfixed.add("serviceAccountName")
        immutable(spec, before, ignore=unfixed)


KINDS = {"Pod": _check_pod}
