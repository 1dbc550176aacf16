"""Pods, the pod templates of workloads, and their containers."""

import re
from collections.abc import Collection, Hashable

from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.changes import immutable
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_labels, check_scheduling
from crdgate.admission.builtin.rules.storage import check_volumes
from crdgate.admission.messages import show
from crdgate.core.syntax import names
from crdgate.core.words import listing

_is_strict_env_name = re.compile(r"[-._a-zA-Z][-._a-zA-Z0-9]*").fullmatch
_is_env_name = re.compile(r"[ -<>-~]+").fullmatch
_is_keyed_field = re.compile(r"metadata\.(labels|annotations)\['.*'\]", re.DOTALL).fullmatch
_ENV_FIELDS = (
    "metadata.name metadata.namespace metadata.uid spec.nodeName spec.serviceAccountName "
    "status.hostIP status.hostIPs status.podIP status.podIPs"
)
_ENV_SOURCES = ("fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef")
_PROBE_NUMBERS = ("initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold")
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")

# What a running pod may change, and what admission plugins or the scheduler fill in.
_MUTABLE_POD_FIELDS = frozenset(
    "image activeDeadlineSeconds tolerations terminationGracePeriodSeconds schedulingGates nodeName priority "
    "priorityClassName preemptionPolicy overhead imagePullSecrets".split()
)


def check_template(template: Field) -> None:
    check_template_metadata(template)
    check_pod_spec(template["spec"])


def check_template_metadata(template: Field) -> None:
    metadata = template["metadata"]
    check_labels(metadata["labels"], (*template.path, "labels"))
    for key, annotation in metadata["annotations"].entries():
        if fault := names.qualified_name(key.lower()):
            annotation.refuse(f"has a key that {fault}", "Rename the annotation.", (*template.path, "annotations"))


def check_pod_spec(spec: Field, claims: Collection[str] = ()) -> None:
    """Checks a pod spec except restartPolicy, whose allowed values depend on the kind."""
    _check_containers(spec, check_volumes(spec["volumes"], claims))
    check_scheduling(spec)
    _check_security_context(spec["securityContext"])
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


def _check_pod(pod: Field, old: Field) -> None:
    spec, before = pod["spec"], old["spec"]
    check_pod_spec(spec)
    spec["restartPolicy"].one_of("Always OnFailure Never")
    spec["activeDeadlineSeconds"].at_least(1)
    for container in (*spec["containers"], *spec["initContainers"]):
        container["image"].fits(lambda image: "may not start or end with a space" if image != image.strip() else None)
    if before:
        mutable = set(_MUTABLE_POD_FIELDS)
        if before["schedulingGates"]:
            mutable |= {"nodeSelector", "affinity"}
        if not old["metadata"]["uid"]:  # the live pod also has what a LimitRange or its limits gave it
            mutable.add("resources")
        if not before["serviceAccountName"]:
            mutable.add("serviceAccountName")
        immutable(spec, before, ignore=mutable)


def _check_containers(spec: Field, volumes: Collection[str]) -> None:
    spec["containers"].require("Add a container, and check the indentation of `containers`.")
    seen: set[Hashable] = set()
    host_ports: set[Hashable] = set()
    for container in spec["containers"]:
        _check_container(container, volumes, seen)
        _check_ports(container["ports"], bool(spec["hostNetwork"]), host_ports)
        _check_probes_and_hooks(container)
    for container in spec["initContainers"]:
        _check_container(container, volumes, seen)
        _check_ports(container["ports"], False, set())
        if container["restartPolicy"].value == "Always":
            _check_probes_and_hooks(container)
        else:
            for field in container.present("lifecycle", *_PROBES):
                field.forbid("on an init container, unless it has `restartPolicy: Always`")


def _check_container(container: Field, volumes: Collection[str], seen: set[Hashable]) -> None:
    name = container["name"]
    name.must_fit(names.dns_label)
    name.unique(seen)
    container["image"].require("Name the image to run.")
    container["imagePullPolicy"].one_of("Always IfNotPresent Never")
    container["terminationMessagePolicy"].one_of("File FallbackToLogsOnError")
    for variable in container["env"]:
        _check_variable(variable)
    for source in container["envFrom"]:
        _check_env_from(source)
    _check_mounts(container, volumes)
    if resources := container["resources"]:
        _check_resources(resources)
    if context := container["securityContext"]:
        _check_security_context(context)
        if context["allowPrivilegeEscalation"].value is False and context["privileged"]:
            context.refuse("may not be privileged while allowPrivilegeEscalation is false", "Remove one of the two.")


def _check_security_context(context: Field) -> None:
    for field in context.present("runAsUser", "runAsGroup", "fsGroup"):
        field.between(0, 2**31 - 1)
    if (profile := context["seccompProfile"]).given:
        profile["type"].one_of("RuntimeDefault Localhost Unconfined", required=True)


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
    elif not name.since(30):  # a feature gate decides from 1.30, and is on from 1.32
        name.refuse("must hold only letters, digits, '_', '-' and '.', and not start with a digit", "Rename it.")


def _check_variable(variable: Field) -> None:
    variable["name"].require()
    _check_env_name(variable["name"])
    source = variable["valueFrom"]
    if not source.given:
        return
    found = source.present(*_ENV_SOURCES)
    if len(found) != 1:
        source.refuse(f"needs exactly one of {listing(_ENV_SOURCES[:4])}", "Give one source, indented below it.")
    elif variable["value"]:
        source.refuse("may not be set together with value", "Keep either `value` or `valueFrom`.")
    for reference in source.present("configMapKeyRef", "secretKeyRef"):
        reference["name"].must_fit(names.dns_subdomain)
        reference["key"].must_fit(values.data_key)
    source["resourceFieldRef"].require_fields("resource")
    if source["fieldRef"].given:
        path = source["fieldRef"]["fieldPath"]
        if path.value != "spec.host" and not _is_keyed_field(path.value or ""):  # spec.host is an old alias
            path.one_of(_ENV_FIELDS, required=True)


def _check_env_from(source: Field) -> None:
    _check_env_name(source["prefix"])
    found = source.present("configMapRef", "secretRef")
    if len(found) != 1:
        advice = "Give each source an item of its own."
        source.refuse("needs exactly one of configMapRef or secretRef", advice, source.path[:-1])
    for reference in found:
        reference["name"].must_fit(lambda name: names.dns_subdomain(name[:-2] + "a" if name[-1] == "-" else name))


def _check_mounts(container: Field, volumes: Collection[str]) -> None:
    paths: set[Hashable] = set()
    for mount in container["volumeMounts"]:
        name = mount["name"]
        if name.require() and name.value not in volumes:
            known = f" The pod has {listing(map(show, volumes), 'and')}." if volumes else ""
            name.refuse(f"is {show(name.value)}, but the pod has no such volume", f"Add it to `volumes`.{known}")
        mount["mountPath"].require()
        mount["mountPath"].unique(paths)
        for part in mount.present("subPath", "subPathExpr"):
            part.fits(values.descending_path, (*mount.path[:-1], part.path[-1]))
        if mount["subPath"] and mount["subPathExpr"]:
            mount["subPathExpr"].forbid("together with subPath")
        for mode in mount.present("mountPropagation"):
            named = (*mount.path[:-1], "mountPropagation")
            mode.one_of("None HostToContainer Bidirectional", named)
            if mode.value == "Bidirectional" and not container["securityContext"]["privileged"]:
                mode.refuse("may be Bidirectional only in a privileged container", "Use HostToContainer.", named)


def _check_resources(resources: Field) -> None:
    limits, requests = resources["limits"], resources["requests"]
    for name, quantity in (*limits.entries(), *requests.entries()):
        if "/" not in name and name not in ("cpu", "memory", "ephemeral-storage") and not name.startswith("hugepages-"):
            quantity.refuse("is not a resource", "Use cpu, memory, ephemeral-storage, or a name with a domain.")
        if str(quantity.value).startswith("-") and (values.amount(quantity.value) or 0) < 0:
            quantity.refuse("may not be negative", "Use an amount of 0 or more.")
    for name, request in requests.entries():
        limit = limits[name]
        must_equal_limit = name.startswith("hugepages-") or ("/" in name and "kubernetes.io/" not in name)
        if not limit.given:
            if must_equal_limit:
                request.refuse("needs a limit of the same amount", f"Add {name} to `limits`.", limits.path)
            continue
        requested, most = values.amount(request.value), values.amount(limit.value)
        if requested is not None and most is not None and (requested != most if must_equal_limit else requested > most):
            relation = "must equal" if must_equal_limit else "may not be above"
            complaint = f"is {request.value}, but {relation} its limit of {limit.value}"
            request.refuse(complaint, "Change the request or the limit.", requests.path)


def _check_probes_and_hooks(container: Field) -> None:
    for probe in container.present(*_PROBES):
        _check_handler(probe, "exec", "httpGet", "tcpSocket", "grpc")
        probe.not_negative(*_PROBE_NUMBERS)
        threshold = probe["successThreshold"]
        if probe.path[-1] != "readinessProbe" and (threshold.value or 1) > 1:
            threshold.refuse(f"must be 1, not {threshold.value}", "Only a readiness probe may ask for more.")
    for hook in container["lifecycle"].present("postStart", "preStop"):
        _check_handler(hook, "exec", "httpGet", "tcpSocket", "sleep")


def _check_handler(handler: Field, *actions: str) -> None:
    handler.exactly_one(*actions)
    for action in handler.present(*actions)[:1]:
        if action.path[-1] == "exec":
            action.require_fields("command")
        elif action.path[-1] != "sleep":
            values.check_port(action["port"])
            action["scheme"].one_of("HTTP HTTPS")


KINDS = {"Pod": _check_pod}
