"""A pod's containers: their ports, variables, probes, hooks and restarts."""

import re
from collections.abc import Hashable, Mapping

from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.downward_api import ENV_FIELDS, check_field_ref, check_resource_ref
from crdgate.admission.builtin.rules.feature_gates import kept
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.pod_resources import check_resources
from crdgate.admission.builtin.rules.pod_volumes import check_mounts
from crdgate.admission.builtin.rules.table import choice, choice_if_set, each, fits, struct
from crdgate.core.syntax import names
from crdgate.core.words import listing

_is_strict_env_name = re.compile(r"(?!\.\.|\.\Z)[-._a-zA-Z][-._a-zA-Z0-9]*").fullmatch
_is_env_name = re.compile(r"[ -<>-~]+").fullmatch
_is_header = re.compile(r"[-A-Za-z0-9]+").fullmatch
_ENV_SOURCES = ("fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef")
_PROBE_NUMBERS = ("initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold")
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")


def check_containers(pod: Field, volumes: Mapping[str, str]) -> None:
    pod["containers"].require("Add a container, and check the indentation of `containers`.")
    seen: set[Hashable] = set()
    host_ports: set[Hashable] = set()
    for container in pod["containers"]:
        _check_container(container, pod, volumes, seen)
        _check_ports(container["ports"], bool(pod["hostNetwork"]), host_ports)
        _check_probes_and_hooks(container, pod)
        _check_restarts(container, init=False)
    for container in pod["initContainers"]:
        _check_container(container, pod, volumes, seen)
        _check_ports(container["ports"], False, set())
        _check_restarts(container, init=True)
        if container["restartPolicy"].value == "Always":
            _check_probes_and_hooks(container, pod)
            continue
        for field in container.present("lifecycle", *_PROBES):
            if list(field.value) != ["stopSignal"]:  # that is dropped
                field.forbid("on an init container, unless it has `restartPolicy: Always`")
        for policy in container["resizePolicy"] if pod.since(36) else ():
            if policy["restartPolicy"].value == "RestartContainer":
                policy["restartPolicy"].refuse("must be NotRequired on an init container", "Remove the policy.")


def _check_container(container: Field, pod: Field, volumes: Mapping[str, str], seen: set[Hashable]) -> None:
    name = container["name"]
    name.must_fit(names.dns_label)
    name.unique(seen)
    container["image"].require("Name the image to run.")
    container["imagePullPolicy"].one_of("Always IfNotPresent Never")
    container["terminationMessagePolicy"].one_of("File FallbackToLogsOnError")
    for variable in container["env"]:
        _check_variable(variable, volumes)
    for source in container["envFrom"]:
        _check_env_from(source)
    check_mounts(container, volumes)
    if resources := container["resources"]:
        check_resources(resources, pod)
    if policies := kept(container["resizePolicy"]):
        _check_resize_policies(policies, pod)


def _check_ports(ports: Field, host_network: bool, host_ports: set[Hashable]) -> None:
    seen: set[Hashable] = set()
    for port in ports:
        port["name"].fits_if_set(values.port_name)
        port["name"].unique(seen)
        values.check_port(port["containerPort"])
        port["protocol"].one_of(values.PROTOCOLS)
        if host := port["hostPort"]:
            values.check_port(host)
            key = (host.value, port["protocol"].value or "TCP", port["hostIP"].value or "")
            if key in host_ports:
                host.refuse(f"is {host.value}, which the pod uses twice", "Change or remove one of the two.")
            host_ports.add(key)
            if host_network and host.value != port["containerPort"].value:
                host.refuse("must equal containerPort when hostNetwork is true", "Make them equal, or remove hostPort.")


def _check_env_name(name: Field) -> None:
    if not name or _is_strict_env_name(name.value):
        return
    if not _is_env_name(name.value):  # not shown: `NAME=secret` is the usual mistake
        name.refuse("must hold only printable ASCII, and no '='", "Put the name in `name` and the value in `value`.")
    elif not name.since(32):
        name.refuse("must hold only letters, digits, '_', '-' and '.', and not start with a digit", "Rename it.")


def _check_variable(variable: Field, volumes: Mapping[str, str]) -> None:
    variable["name"].require()
    _check_env_name(variable["name"])
    source = variable["valueFrom"]
    if not source.given:
        return
    found = source.present(*_ENV_SOURCES)
    if (file := source["fileKeyRef"]).given and not kept(file).given and len(found) > 1:
        found.pop()  # dropped where its feature gate is off
    elif file.given:
        _FILE_KEY(file)
        if file["volumeName"] and volumes.get(file["volumeName"].value) != "emptyDir":
            file["volumeName"].refuse("must name one of the pod's emptyDir volumes", "Add one to `volumes`.")
    if len(found) != 1:
        source.refuse(f"needs exactly one of {listing(_ENV_SOURCES[:4])}", "Give one source, indented below it.")
    elif variable["value"]:
        source.refuse("may not be set together with value", "Keep either `value` or `valueFrom`.")
    _VALUE_FROM(source)


def _check_env_from(source: Field) -> None:
    _check_env_name(source["prefix"])
    found = source.present("configMapRef", "secretRef")
    if len(found) != 1:
        advice = "Give each source an item of its own."
        source.refuse("needs exactly one of configMapRef or secretRef", advice, source.path[:-1])
    for reference in found:
        reference["name"].must_fit(lambda name: names.dns_subdomain(re.sub(r"(?s).-\Z", "a", name)))


def _check_resize_policies(policies: Field, pod: Field) -> None:
    seen: set[Hashable] = set()
    for policy in policies:
        policy["resourceName"].one_of("cpu memory", policies.path, required=True)
        policy["resourceName"].unique(seen, policy.path)
        choices = "NotRequired" if pod["restartPolicy"].value == "Never" else "NotRequired RestartContainer"
        policy["restartPolicy"].one_of(choices, policies.path, required=True)


def _check_restarts(container: Field, init: bool) -> None:
    policy, rules = container["restartPolicy"], container["restartPolicyRules"]
    if container.since(35):
        if policy.given or rules:
            policy.one_of("Always OnFailure Never", required=True)
        _RESTART_RULES(rules)
    elif policy.given and container.since(29) and not container.since(34):  # 1.34 drops what it does not allow
        if init:
            policy.one_of("Always", required=True)
        else:
            policy.refuse("may be set only on an init container", "Indent it as `containers`, to set it for the pod.")


def _check_probes_and_hooks(container: Field, pod: Field) -> None:
    for probe in container.present(*_PROBES):
        probe.exactly_one("exec", "httpGet", "tcpSocket", "grpc")
        _ACTIONS(probe)
        probe.not_negative(*_PROBE_NUMBERS)
        threshold, grace = probe["successThreshold"], probe["terminationGracePeriodSeconds"]
        if probe.path[-1] != "readinessProbe":
            grace.at_least(1)
            if (threshold.value or 1) > 1:
                threshold.refuse(f"must be 1, not {threshold.value}", "Only a readiness probe may ask for more.")
        elif grace.given:
            grace.forbid("on a readiness probe")
    for hook in container["lifecycle"].present("postStart", "preStop"):
        if not hook["sleep"].given or kept(hook["sleep"]).given:
            hook.exactly_one("exec", "httpGet", "tcpSocket", "sleep")
        _ACTIONS(hook)
        if (sleep := kept(hook["sleep"])).given:
            _check_sleep(sleep, pod["terminationGracePeriodSeconds"])


def _check_sleep(sleep: Field, grace: Field) -> None:
    seconds, least, most = sleep["seconds"].value or 0, 0 if sleep.since(33) else 1, grace.value
    if not least <= seconds <= most:
        complaint = f"must be from {least} to terminationGracePeriodSeconds, which is {most}, not {seconds}"
        sleep["seconds"].refuse(complaint, "Change it, or raise terminationGracePeriodSeconds.", sleep.path)


def _check_header(header: Field) -> None:
    if not _is_header(header["name"].value or ""):  # not shown: it may hold the value too
        header["name"].refuse(
            "must hold only letters, digits and '-'", "Give the header's name alone.", header.path[:-1]
        )


def _check_port(action: Field) -> None:
    values.check_port(action["port"])


_KEY = struct("name key", name=fits(names.dns_subdomain), key=fits(values.data_key))
_FILE_KEY = struct("key path volumeName", key=_check_env_name, path=fits(values.no_backsteps))
_VALUE_FROM = struct(
    configMapKeyRef=_KEY,
    secretKeyRef=_KEY,
    fieldRef=lambda reference: check_field_ref(reference, ENV_FIELDS),
    resourceFieldRef=check_resource_ref,
)
_ACTIONS = struct(
    exec=struct("command"),
    httpGet=struct("", _check_port, scheme=choice_if_set("HTTP HTTPS"), httpHeaders=each(_check_header)),
    tcpSocket=_check_port,
    grpc=_check_port,
)
_RESTART_RULES = each(
    struct(
        "action exitCodes",
        action=choice("Restart RestartAllContainers"),
        exitCodes=struct("operator", operator=choice("In NotIn")),
    ),
    most=20,
)
