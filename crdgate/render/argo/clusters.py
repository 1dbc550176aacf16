"""The clusters that are registered in Argo CD, as far as the repository, the settings and a snapshot tell."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from crdgate.config import ArgoCluster
from crdgate.core.fields import mapping, text
from crdgate.core.masking import without_credentials
from crdgate.core.selectors import selects
from crdgate.render.argo.templates import Parameters, flattened, normalized
from crdgate.render.follow import LOCAL_CLUSTER, LOCAL_SERVER
from crdgate.render.model import Context, ObjectIndex
from crdgate.render.sops import as_decrypted
from crdgate.source.objects import Manifest

SECRET_LABELS = {"argocd.argoproj.io/secret-type": "cluster"}
# The kinds that are a Secret or become one, and where each has that Secret's metadata.
_SECRET_KINDS = {
    ("", "Secret"): (),
    ("bitnami.com", "SealedSecret"): ("spec", "template"),
    ("external-secrets.io", "ExternalSecret"): ("spec", "target", "template"),
}
# The annotations in which kubectl, kapp, Rancher and others keep a copy of the whole Secret.
_COPY = re.compile(r"last-applied|/(applied|original)")
_NO_CLUSTER = "no cluster is known for its clusters generator; name them under `argocd.clusters` in .crdgate.yaml"
_HIDDEN = "the name or the server of a cluster is unknown; give both under `argocd.clusters` in .crdgate.yaml"


@dataclass(frozen=True)
class Clusters:
    known: list[tuple[str, ArgoCluster]]  # the name or the server is empty where only the cluster has it

    @classmethod
    def find(cls, namespace: str | None, context: Context, lookup: ObjectIndex) -> "Clusters":
        secrets = [secret for kind in _SECRET_KINDS for secret in lookup.every(*kind, _is_cluster)]
        # Argo CD reads its own namespace, which is most often that of the set.
        secrets = [secret for secret in secrets if secret.namespace in (None, namespace)] or secrets
        found = list(map(read_cluster, secrets))
        given = {
            name: replace(cluster, server=cluster.server or (LOCAL_SERVER if name == LOCAL_CLUSTER else ""))
            for name, cluster in context.argocd.clusters.items()
        }
        # A Secret of this commit is newer than a snapshot.
        named = given | {name: cluster for name, cluster in found if name and cluster.server}
        hidden = [(name, cluster) for name, cluster in found if not (given or (name and cluster.server))]
        return cls([*sorted(named.items()), *hidden])

    def parameters(self, selector: dict[str, Any], go: bool) -> Iterator[Parameters]:
        if not self.known:
            yield Parameters(gap=_NO_CLUSTER)
            return
        chosen = [(name, cluster) for name, cluster in self.known if selects(selector, cluster.labels | SECRET_LABELS)]
        for name, cluster in chosen:
            metadata = {"labels": cluster.labels | SECRET_LABELS, "annotations": cluster.annotations}
            values = {"name": name, "nameNormalized": normalized(name), "server": cluster.server}
            about = {key: value for key, value in values.items() if value} | {
                "project": cluster.project,
                "metadata": {key: value for key, value in metadata.items() if value},
            }
            yield Parameters(about if go else dict(flattened(about)), None if name and cluster.server else _HIDDEN)
        # The local cluster needs no Secret, and then has no labels.
        if not any(selector.values()) and all(cluster.server != LOCAL_SERVER for _, cluster in chosen):
            yield Parameters(
                {"name": LOCAL_CLUSTER, "nameNormalized": LOCAL_CLUSTER, "server": LOCAL_SERVER, "project": ""}
            )


def read_cluster(secret: Manifest) -> tuple[str, ArgoCluster]:
    """Reads no other key than these three, since `config` holds the credentials."""
    secret = as_decrypted(secret)
    name, server, project = (_secret_text(secret, key) for key in ("name", "server", "project"))
    labels, annotations = (
        {
            key: value
            for key, value in _metadata(secret, section).items()
            if type(value) is str and not _COPY.search(key)
        }
        for section in ("labels", "annotations")
    )
    return name, ArgoCluster(without_credentials(server), project, labels, annotations)


def _is_cluster(secret: Manifest) -> bool:
    return SECRET_LABELS.items() <= _metadata(secret, "labels").items()


def _metadata(secret: Manifest, section: str) -> dict[str, Any]:
    return mapping(secret.value, *_SECRET_KINDS[secret.group, secret.kind], "metadata", section)


def _secret_text(secret: Manifest, key: str) -> str:
    if ("stringData", key) in secret.unknown:
        return ""
    try:
        encoded = "".join(text(secret.value, "data", key).split())
        return text(secret.value, "stringData", key) or base64.b64decode(encoded, validate=True).decode()
    except ValueError:
        return ""
