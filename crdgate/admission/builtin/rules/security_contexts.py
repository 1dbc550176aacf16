"""The security contexts of pods and containers, and what a pod's operating system and namespaces rule out."""

import re
from collections.abc import Hashable, Sequence

from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.feature_gates import dropped, if_kept, kept
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.table import Check, between, choice, each, fits, struct
from crdgate.core.syntax import names
from crdgate.core.syntax.names import NameRule

_SYSCTL_PART = r"[a-z0-9][-_a-z0-9]*+(?<![-_])"
_is_sysctl = re.compile(rf"{_SYSCTL_PART}(?:[./]{_SYSCTL_PART})*").fullmatch
_SYSCTLS_OF_HOST = {
    "hostNetwork": re.compile(r"net[./].*").fullmatch,
    "hostIPC": re.compile(
        r"fs\.mqueue\..*|fs/mqueue/.*|kernel[./](?:sem|shm(?:all|max|mni|_rmid_forced)?|msg(?:max|mnb|mni)?)"
    ).fullmatch,
}
_DNS_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
_is_windows_user = re.compile(
    r"(?!.*[\x00-\x1f\x7f])"
    rf'(?:(?=[^\\]{{1,255}}\\)(?:(?!\.)[^\\/:*?"<>|]{{1,15}}|{_DNS_LABEL}(?:\.{_DNS_LABEL})*)\\)?'
    r'(?![. ]+\Z)[^"/\\:;|=,+*?<>@\[\]]{1,104}'
).fullmatch
# What each operating system forbids in a security context.
_FORBIDDEN = {
    "linux": ["windowsOptions"],
    "windows": (
        "appArmorProfile seLinuxOptions seccompProfile fsGroup fsGroupChangePolicy sysctls runAsUser runAsGroup "
        "supplementalGroups supplementalGroupsPolicy seLinuxChangePolicy capabilities readOnlyRootFilesystem "
        "privileged allowPrivilegeEscalation procMount"
    ).split(),
}


def check_security(pod: Field, containers: Sequence[Field]) -> None:
    context = pod["securityContext"]
    contexts = [found for container in containers if (found := container["securityContext"])]
    if context:
        _POD_CONTEXT(context)
        _check_sysctls(context["sysctls"], pod)
    for found in contexts:
        _CONTAINER_CONTEXT(found)
        if kept(found["procMount"]).value == "Unmasked" and pod["hostUsers"].value is not False:
            found["procMount"].refuse("may be Unmasked only when hostUsers is false", "Write `hostUsers: false`.")
    if pod["shareProcessNamespace"] and pod["hostPID"]:
        pod["shareProcessNamespace"].forbid("together with hostPID", (*context.path, "shareProcessNamespace"))
    if kept(pod["hostUsers"]).value is False:
        _check_user_namespace(pod, containers)
    if pod["os"].given and pod.since(24):
        _check_os(pod, [context, *contexts])
    if any(found["windowsOptions"] for found in (context, *contexts)):
        _check_host_processes(pod, containers)


def _check_sysctls(sysctls: Field, pod: Field) -> None:
    seen: set[Hashable] = set()
    for sysctl in sysctls:
        name = sysctl["name"]
        name.must_fit(_sysctl_name)
        name.unique(seen)
        for shared, matches in _SYSCTLS_OF_HOST.items():
            if pod[shared] and matches(name.value or "") and pod.since(29):
                name.refuse(f"would change the node, since {shared} is true", "Remove this sysctl.")


def _check_user_namespace(pod: Field, containers: Sequence[Field]) -> None:
    for name, named in (("hostNetwork", "hostNetwork"), ("hostPID", "HostPID"), ("hostIPC", "HostIPC")):
        if pod[name] and not (name == "hostNetwork" and pod.may_have_gate(35)):
            pod[name].forbid("when hostUsers is false", (*pod.path, named))
    for container in containers:
        if (devices := container["volumeDevices"]) and pod.since(34):
            devices.forbid("when hostUsers is false")


def _check_os(pod: Field, contexts: Sequence[Field]) -> None:
    name = pod["os"]["name"]
    name.one_of("linux windows", pod["os"].path if name else None, required=True)
    forbidden = [field for context in contexts for field in context.present(*_FORBIDDEN.get(name.value, ()))]
    if name.value == "windows":
        forbidden += pod.present("hostUsers", "shareProcessNamespace", "resources")
        forbidden += filter(None, pod.present("hostPID", "hostIPC"))
    ignored = {*dropped(pod), *(() if pod.since(34) else ("resources",))} - {"procMount"}  # reset, not dropped
    for field in forbidden:
        if field.path[-1] not in ignored and (field or field.path[-1] != "sysctls"):
            field.forbid(f"in a {name.value} pod")


def _check_host_processes(pod: Field, containers: Sequence[Field]) -> None:
    default = pod["securityContext"]["windowsOptions"]["hostProcess"]
    flags = [container["securityContext"]["windowsOptions"]["hostProcess"] for container in containers]
    for flag in flags:
        if flag.given and default.given and flag.value != default.value:
            flag.refuse("must be the same as the pod's hostProcess", "Remove one of the two.")
    running = [bool(flag if flag.given else default) for flag in flags]
    if any(running):
        if not all(running):
            pod.refuse("may not mix hostProcess containers with others", "Set hostProcess for the whole pod.")
        if not pod["hostNetwork"]:
            pod["hostNetwork"].refuse("must be true with hostProcess containers", "Write `hostNetwork: true`.")


def _check_escalation(context: Field) -> None:
    if context["allowPrivilegeEscalation"].value is not False:
        return
    if context["privileged"]:
        context.refuse("may not be privileged while allowPrivilegeEscalation is false", "Remove one of the two.")
    elif "CAP_SYS_ADMIN" in (context["capabilities"]["add"].value or ()):
        context.refuse("may not add CAP_SYS_ADMIN while allowPrivilegeEscalation is false", "Remove one of the two.")


def _profile(rule: NameRule) -> Check:
    def check(profile: Field) -> None:
        profile["type"].one_of("RuntimeDefault Localhost Unconfined", required=True)
        local = profile["localhostProfile"]
        if profile["type"].value != "Localhost":
            if local.given:
                local.forbid("unless the type is Localhost")
        elif local.given:
            local.fits(rule)
        else:
            local.require("Name the profile on the node.")

    return check


def _apparmor_name(name: str) -> str | None:
    return None if name == name.strip() and 0 < len(name) < 4096 else "must be a name, with no space around it"


def _sysctl_name(name: str) -> str | None:
    return None if len(name) <= 253 and _is_sysctl(name) else "must be a sysctl's name, such as net.core.somaxconn"


def _windows_user(name: str) -> str | None:
    return None if _is_windows_user(name) else "must be a Windows user's name, with an optional DOMAIN\\ before it"


def _check_credential_spec(spec: Field) -> None:
    if spec.require() and len(spec.value.encode(errors="replace")) > 2**16:
        spec.refuse("may have at most 64 KiB", "Name it with gmsaCredentialSpecName.")


_ID = between(0, 2**31 - 1)
_SHARED: dict[str, Check] = {
    "runAsUser": _ID,
    "runAsGroup": _ID,
    "seccompProfile": _profile(values.descending_path),
    "appArmorProfile": _profile(_apparmor_name),
    "windowsOptions": struct(
        gmsaCredentialSpecName=fits(names.dns_subdomain),
        gmsaCredentialSpec=_check_credential_spec,
        runAsUserName=fits(_windows_user),
    ),
}
_CONTAINER_CONTEXT = struct("", _check_escalation, procMount=if_kept(choice("Default Unmasked")), **_SHARED)
_POD_CONTEXT = struct(
    "",
    fsGroup=_ID,
    fsGroupChangePolicy=choice("OnRootMismatch Always"),
    supplementalGroups=each(_ID),
    supplementalGroupsPolicy=if_kept(choice("Merge Strict")),
    seLinuxChangePolicy=if_kept(choice("Recursive MountOption")),
    **_SHARED,
)
