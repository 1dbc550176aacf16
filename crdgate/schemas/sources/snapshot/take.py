"""Takes a snapshot of a cluster: its CRDs, built-in schemas, admission policies and, if asked, Argo CD's clusters."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from crdgate.core.errors import CouldNotRun
from crdgate.core.fields import LAST_APPLIED
from crdgate.core.kube_version import KubeVersion
from crdgate.core.lifecycle import GROUPS
from crdgate.core.masking import MASK, secret_values
from crdgate.render.argo.clusters import SECRET_LABELS, read_cluster
from crdgate.schemas.builtin.live import live_schemas
from crdgate.schemas.sources.snapshot.client import ClusterClient
from crdgate.source.objects import FileOrigin, Manifest

OLDEST_MINOR = 24  # the first to publish /openapi/v3 by default
_POLICY_VERSIONS = [f"admissionregistration.k8s.io/{version}" for version in ("v1", "v1beta1", "v1alpha1")]
_SELECTORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}

Object = dict[str, Any]
Resources = dict[str, tuple[str, bool]]  # by "apiVersion kind": the plural, and whether the kind is namespaced


def take_snapshot(client: ClusterClient, warn: Callable[[str], None], argocd_namespace: str | None = None) -> Object:
    """Reads a snapshot's content. Any failed read is fatal: a partial snapshot would pass what the cluster refuses."""
    version = str(client.get("/version").get("gitVersion"))
    if KubeVersion.parse(version).minor < OLDEST_MINOR:
        raise CouldNotRun(f"a snapshot needs Kubernetes 1.{OLDEST_MINOR} or newer, and this cluster runs {version}.")
    crds: list[Object] = [
        _without_bookkeeping(crd) | {"status": {"storedVersions": crd.get("status", {}).get("storedVersions") or []}}
        for crd in client.items("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
    ]
    schemas = _builtin_schemas(client, {crd["spec"]["group"] for crd in crds})
    policies = {_identity(obj): _without_bookkeeping(obj) for obj in _policies(client, _resources(schemas, crds), warn)}
    return {
        "kubernetes": version,
        "taken_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "definitions": sorted(crds, key=_identity),
        "schemas": schemas,
        "policies": [policies[key] for key in sorted(policies)],
    } | ({"argocd_clusters": _argocd_clusters(client, argocd_namespace, warn)} if argocd_namespace else {})


def _argocd_clusters(client: ClusterClient, namespace: str, warn: Callable[[str], None]) -> Object:
    """The server sends each Secret whole. Only what the `clusters` generator shows to a template is kept."""
    query = _query({"selector": {"matchLabels": SECRET_LABELS}})
    clusters = {}
    for secret in client.items(f"/api/v1/namespaces/{quote(namespace, safe='')}/secrets", query):
        name, cluster = read_cluster(Manifest(secret, FileOrigin(namespace)))
        annotations = {
            key: MASK if any(secret_values({key: text})) else text for key, text in cluster.annotations.items()
        }
        clusters[name or cluster.server] = asdict(replace(cluster, annotations=annotations))
    if not clusters:
        warn(f"The namespace {namespace} holds no cluster Secret of Argo CD, so no cluster was recorded.")
    return clusters


def _builtin_schemas(client: ClusterClient, custom: set[str]) -> Object:
    """Reads the built-in schemas. Aggregated APIs are skipped: they may be down, and publish copies of core types."""
    specs = [service["spec"] for service in client.items("/apis/apiregistration.k8s.io/v1/apiservices")]
    aggregated = {spec.get("group", "") for spec in specs if spec.get("service")}
    published = client.get("/openapi/v3")["paths"]
    local = {(spec.get("group", ""), spec["version"]) for spec in specs if not spec.get("service")}
    local.add(("apiregistration.k8s.io", "v1"))  # the one API that has no APIService
    paths = [_api_path(f"{group}/{version}".lstrip("/")) for group, version in sorted(local) if group in GROUPS]
    newer = [_api_path(f"{group}/{version}") for group, version in sorted(local) if group not in GROUPS | custom]
    served = {_api_path(api["groupVersion"]) for group in client.get("/apis")["groups"] for api in group["versions"]}
    # An APIService can outlive its API. One that is built in and served must have its schemas.
    paths = [path for path in paths if path in served or path == "/api/v1"]
    paths = [path for path in newer if path in served and path[1:] in published] + paths
    openapi = [client.get(f"/openapi/v3{path}") for path in paths]
    return live_schemas([client.get(path) for path in paths], openapi, aggregated)


def _resources(schemas: Object, crds: list[Object]) -> Resources:
    found = {key: (kind["plural"], kind["namespaced"]) for key, kind in schemas["kinds"].items()}
    for spec in (crd["spec"] for crd in crds):
        for version in (entry["name"] for entry in spec["versions"] if entry["served"]):
            names = spec["names"]
            found[f"{spec['group']}/{version} {names['kind']}"] = names["plural"], spec["scope"] == "Namespaced"
    return found


def _policies(client: ClusterClient, kinds: Resources, warn: Callable[[str], None]) -> Iterator[Object]:
    yield from client.items("/api/v1/namespaces")
    version = next((api for api in _POLICY_VERSIONS if f"{api} ValidatingAdmissionPolicy" in kinds), None)
    if version is None:
        return
    param_kinds = {}
    for policy in client.items(f"/apis/{version}/validatingadmissionpolicies"):
        policy.pop("status", None)
        param_kinds[policy["metadata"]["name"]] = policy["spec"].get("paramKind")
        yield policy
    for binding in client.items(f"/apis/{version}/validatingadmissionpolicybindings"):
        yield binding
        name, reference = binding["spec"]["policyName"], binding["spec"].get("paramRef")
        if reference is None or not (kind := param_kinds.get(name)):
            continue
        key = f"{kind['apiVersion']} {kind['kind']}"
        if key == "v1 Secret":
            warn(f"The params of the policy {name} are Secrets, so they were left out.")
        elif key not in kinds:
            warn(f"The params of the policy {name} were left out: {key} is neither built in nor defined by a CRD.")
        else:
            plural, namespaced = kinds[key]
            scope = f"/namespaces/{quote(reference['namespace'])}" if namespaced and reference.get("namespace") else ""
            yield from client.items(f"{_api_path(kind['apiVersion'])}{scope}/{plural}", _query(reference))


def _query(reference: Object) -> dict[str, str]:
    if name := reference.get("name"):
        return {"fieldSelector": "metadata.name=" + "".join(f"\\{c}" if c in "\\,=" else c for c in name)}
    selector = reference.get("selector") or {}
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", ()):
        terms.append(_SELECTORS[term["operator"]].format(term["key"], ",".join(term.get("values", ()))))
    return {"labelSelector": ",".join(terms)}


def _without_bookkeeping(obj: Object) -> Object:
    """Removes the metadata that changes while the object does not."""
    metadata = {key: obj["metadata"][key] for key in ("name", "namespace", "labels") if key in obj["metadata"]}
    annotations = {key: text for key, text in obj["metadata"].get("annotations", {}).items() if key != LAST_APPLIED}
    return obj | {"metadata": metadata | ({"annotations": annotations} if annotations else {})}


def _identity(obj: Object) -> tuple[str, ...]:
    return obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def _api_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
