"""The fields of pods and Jobs that a server drops, without a word, until a release turns their feature gate on."""

from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.table import Check

STILL_OFF = 99
_ON_SINCE = {
    "backoffLimitPerIndex": 29,
    "claims": 34,
    "clusterTrustBundle": STILL_OFF,
    "fileKeyRef": 35,
    "hostUsers": 33,
    "hostnameOverride": 35,
    "managedBy": 32,
    "maxFailedIndexes": 29,
    "minDomains": 27,
    "mismatchLabelKeys": 31,
    "nodeAffinityPolicy": 26,
    "nodeTaintsPolicy": 26,
    "podCertificate": STILL_OFF,
    "podFailurePolicy": 26,
    "podReplacementPolicy": 29,
    "procMount": 33,
    "recursiveReadOnly": 31,
    "resizePolicy": 33,
    "resourceClaims": 34,
    "restartPolicyRules": 35,
    "schedulingGates": 27,
    "seLinuxChangePolicy": 33,
    "sleep": 30,
    "stopSignal": STILL_OFF,
    "successPolicy": 31,
    "supplementalGroupsPolicy": 33,
}


def kept(at: Field) -> Field:
    """The field, or an absent one if this release drops it."""
    return Field(None, at.path, at.context) if at.given and at.path[-1] in dropped(at) else at


def if_kept(check: Check) -> Check:
    return lambda at: check(at) if kept(at).given else None


def dropped(at: Field) -> list[str]:
    """The names of the fields that the release of `at` drops."""
    return [name for name, minor in _ON_SINCE.items() if not at.since(minor)]
