"""References to a pod's own fields and resources, from variables and volumes."""

import re

from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.values import amount
from crdgate.admission.messages import show
from crdgate.core.syntax import names
from crdgate.core.words import listing

ENV_FIELDS = (
    "metadata.name metadata.namespace metadata.uid spec.nodeName spec.serviceAccountName "
    "status.hostIP status.hostIPs status.podIP status.podIPs"
)
VOLUME_FIELDS = "metadata.name metadata.namespace metadata.uid metadata.labels metadata.annotations"
_RESOURCES = "limits.cpu limits.memory limits.ephemeral-storage requests.cpu requests.memory requests.ephemeral-storage"
_BYTE_DIVISORS = "1 1k 1M 1G 1T 1P 1E 1Ki 1Mi 1Gi 1Ti 1Pi 1Ei"
_keyed_field = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]", re.DOTALL).fullmatch


def check_field_ref(reference: Field, fields: str) -> None:
    path = reference["fieldPath"]
    reference["apiVersion"].one_of("v1", path.path)
    if keyed := _keyed_field(path.value or ""):
        if fault := names.qualified_name(keyed[2] if keyed[1] == "labels" else keyed[2].lower()):
            path.refuse(f"names a key that {fault}", "Change the key.", reference.path)
    elif path.value != "spec.host" or "spec.nodeName" not in fields:  # an old alias
        path.one_of(fields, required=True)


def check_resource_ref(reference: Field) -> None:
    resource, divisor = reference["resource"], reference["divisor"]
    if not (resource.value or "").startswith(("limits.hugepages-", "requests.hugepages-")):
        resource.one_of(_RESOURCES, required=True)
    divisors = ("1m 1" if resource.value in ("limits.cpu", "requests.cpu") else _BYTE_DIVISORS).split()
    if (size := amount(divisor.value)) and size not in map(amount, divisors):
        divisor.refuse(f"must be {listing(divisors)}, not {show(divisor.value)}", "Use one of those.")
