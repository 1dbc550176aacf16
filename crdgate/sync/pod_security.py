"""The Pod Security Standards, as the API server's admission plugin enforces them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from crdgate.core.fields import dig, items, mapping, text
from crdgate.core.findings import FieldPath

ENFORCE = "pod-security.kubernetes.io/enforce"
_LEVELS = ("privileged", "baseline", "restricted")
_VERSION = re.compile(r"latest|v1\.(0|[1-9][0-9]{0,8})")

_CAPABILITIES = (
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT"
).split()
_VOLUMES = "name configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret".split()
_PROFILES = ("RuntimeDefault", "Localhost")
_APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
_HANDLERS = (
    ("livenessProbe",),
    ("readinessProbe",),
    ("startupProbe",),
    ("lifecycle", "postStart"),
    ("lifecycle", "preStop"),
)
# By the minor version from which they are allowed.
_SE_LINUX_TYPES = {"": 0, "container_t": 0, "container_init_t": 0, "container_kvm_t": 0, "container_engine_t": 31}
_SYSCTLS = {"kernel.shm_rmid_forced": 0} | {
    f"net.ipv4.{name}": minor
    for minor, names in {
        0: "ip_local_port_range tcp_syncookies ping_group_range ip_unprivileged_port_start",
        27: "ip_local_reserved_ports",
        29: "tcp_keepalive_time tcp_fin_timeout tcp_keepalive_intvl tcp_keepalive_probes",
        32: "tcp_rmem tcp_wmem",
        37: "tcp_slow_start_after_idle tcp_notsent_lowat",
    }.items()
    for name in names.split()
}


class Violation(NamedTuple):
    path: FieldPath  # in the Pod
    remedy: str
    is_missing: bool = False  # a mutating webhook may add it


class Standard(NamedTuple):
    level: str
    minor: int | None  # None for the server's own

    @staticmethod
    def of(labels: Mapping[str, Any]) -> Standard:
        """What a Namespace with these labels enforces."""
        level, version = text(labels, ENFORCE), _VERSION.fullmatch(text(labels, f"{ENFORCE}-version"))
        return Standard(level if level in _LEVELS else _LEVELS[0], int(version[1]) if version and version[1] else None)

    @property
    def strictness(self) -> int:
        return _LEVELS.index(self.level)

    def violations(self, pod: Any, server_minor: int) -> list[Violation]:
        minor = server_minor if self.minor is None else min(self.minor, server_minor)
        checks = (_baseline, _restricted)[: self.strictness]
        return list({found.path: found for check in checks for found in check(_Pod(pod, minor))}.values())


def refused_labels(labels: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each label for which the server refuses a Namespace, and what it must be."""
    for mode in ("enforce", "audit", "warn"):
        key = f"pod-security.kubernetes.io/{mode}"
        if type(labels.get(key)) is str and labels[key] not in _LEVELS:
            yield key, "privileged, baseline or restricted"
        if type(version := labels.get(f"{key}-version")) is str and not _VERSION.fullmatch(version):
            yield f"{key}-version", "latest, or a version such as v1.34"


class _Pod:
    def __init__(self, value: Any, minor: int) -> None:
        self.value, self.minor = value, minor
        self.containers: list[FieldPath] = [
            ("spec", section, index)
            for section in ("initContainers", "containers", "ephemeralContainers")
            for index in range(len(items(value, "spec", section)))
        ]
        self.container_contexts: list[FieldPath] = [(*container, "securityContext") for container in self.containers]
        self.contexts: list[FieldPath] = [("spec", "securityContext"), *self.container_contexts]
        self.has_own_users = minor >= 35 and dig(value, "spec", "hostUsers") is False

    def each(self, holders: list[FieldPath], *steps: str) -> list[FieldPath]:
        """The items of a list in each holder."""
        lists = [(*holder, *steps) for holder in holders]
        return [(*path, index) for path in lists for index in range(len(items(self.value, *path)))]

    def refuse(
        self, holders: list[FieldPath], steps: FieldPath, remedy: str, is_bad: Callable[[Any], object] = bool
    ) -> Iterator[Violation]:
        """Where the field is set, and to a bad value."""
        for path in ((*holder, *steps) for holder in holders):
            if (value := dig(self.value, *path)) is not None and is_bad(value):
                yield Violation(path, remedy)

    def require(self, steps: FieldPath, remedy: str, may_inherit: bool) -> Iterator[Violation]:
        """Where a container's security context lacks the field."""
        if not (may_inherit and dig(self.value, *self.contexts[0], *steps) is not None):
            for path in ((*context, *steps) for context in self.container_contexts):
                if dig(self.value, *path) is None:
                    yield Violation(path, remedy, is_missing=True)


def _baseline(pod: _Pod) -> Iterator[Violation]:
    spec: list[FieldPath] = [("spec",)]

    def is_later_than(since: Mapping[str, int]) -> Callable[[Any], bool]:
        return lambda name: since.get(str(name), pod.minor + 1) > pod.minor

    for name in ("hostNetwork", "hostPID", "hostIPC"):
        yield from pod.refuse(spec, (name,), f"remove {name}")
    yield from pod.refuse(pod.container_contexts, ("privileged",), "remove privileged")
    yield from pod.refuse(pod.contexts, ("windowsOptions", "hostProcess"), "remove hostProcess")
    added = pod.each(pod.container_contexts, "capabilities", "add")
    yield from pod.refuse(
        added, (), "add no capability beyond the default ones", lambda name: name not in _CAPABILITIES
    )
    yield from pod.refuse(pod.each(spec, "volumes"), ("hostPath",), "mount no hostPath", lambda _: True)
    yield from pod.refuse(pod.each(pod.containers, "ports"), ("hostPort",), "remove hostPort")
    if pod.minor >= 34:
        handlers = [(*container, *handler) for container in pod.containers for handler in _HANDLERS]
        for action in ("httpGet", "tcpSocket"):
            yield from pod.refuse(handlers, (action, "host"), "give no probe or hook a host")
    for profile in ("appArmorProfile", *["seccompProfile"] * (pod.minor >= 19)):
        remedy = f"set {profile}.type to RuntimeDefault or Localhost"
        yield from pod.refuse(pod.contexts, (profile, "type"), remedy, lambda name: name not in _PROFILES)
    for key, profile in mapping(pod.value, "metadata", "annotations").items():
        if key.startswith(_APP_ARMOR) and not re.match(r"(runtime/default)?\Z|localhost/", str(profile)):
            yield Violation(("metadata", "annotations", key), "use AppArmor's runtime/default or a localhost profile")
    remedy = "set no SELinux user or role, and only a container type"
    yield from pod.refuse(pod.contexts, ("seLinuxOptions", "type"), remedy, is_later_than(_SE_LINUX_TYPES))
    for name in ("user", "role"):
        yield from pod.refuse(pod.contexts, ("seLinuxOptions", name), remedy)
    if not pod.has_own_users:
        yield from _proc_mounts(pod)
    sysctls = pod.each(spec, "securityContext", "sysctls")
    yield from pod.refuse(sysctls, ("name",), "set only safe sysctls", is_later_than(_SYSCTLS))


def _proc_mounts(pod: _Pod) -> Iterator[Violation]:
    return pod.refuse(pod.container_contexts, ("procMount",), "remove procMount", lambda name: name != "Default")


def _restricted(pod: _Pod) -> Iterator[Violation]:
    for volume in pod.each([("spec",)], "volumes"):
        for source in sorted(mapping(pod.value, *volume).keys() - _VOLUMES):
            yield from pod.refuse([volume], (source,), f"mount no {source}", lambda _: True)
    yield from _proc_mounts(pod)
    if not pod.has_own_users:
        remedy = "set runAsNonRoot to true"
        yield from pod.refuse(pod.contexts, ("runAsNonRoot",), remedy, lambda value: value is False)
        yield from pod.require(("runAsNonRoot",), remedy, may_inherit=True)
        if pod.minor >= 23:
            yield from pod.refuse(pod.contexts, ("runAsUser",), "do not run as user 0", lambda user: user == 0)
    if pod.minor >= 25 and dig(pod.value, "spec", "os", "name") == "windows":
        return
    if pod.minor >= 8:
        remedy = "set allowPrivilegeEscalation to false"
        yield from pod.refuse(pod.container_contexts, ("allowPrivilegeEscalation",), remedy)
        yield from pod.require(("allowPrivilegeEscalation",), remedy, may_inherit=False)
    if pod.minor >= 19:
        yield from pod.require(("seccompProfile",), "set seccompProfile.type to RuntimeDefault", may_inherit=True)
    if pod.minor >= 22:
        for path in ((*context, "capabilities", "drop") for context in pod.container_contexts):
            if "ALL" not in items(pod.value, *path):
                yield Violation(path, "drop the capability ALL", is_missing=True)
        added = pod.each(pod.container_contexts, "capabilities", "add")
        yield from pod.refuse(
            added, (), "add no capability but NET_BIND_SERVICE", lambda name: name != "NET_BIND_SERVICE"
        )
