"""Files that look like Kubernetes objects, but are the settings or templates of some tool."""

import dataclasses

from crdgate.core.findings import Finding
from crdgate.core.limits import Limits
from crdgate.source.manifests import parse
from crdgate.source.objects import Manifest
from crdgate.source.trees import Tree

_GROUPS = frozenset(
    "audit.k8s.io backstage.io chainsaw.kyverno.io cli.kyverno.io eksctl.io k0sctl.k0sproject.io k3d.io kind.x-k8s.io "
    "kind.sigs.k8s.io kpt.dev kubeadm.k8s.io kuttl.dev scaffolder.backstage.io scorecard.operatorframework.io "
    "skaffold ctlptl.dev viaduct.ai apiserver.k8s.io clusterctl.cluster.x-k8s.io".split()
)
_GROUP_ENDS = (".config.k8s.io", ".plugin.fluxcd.io")


def is_template(tree: Tree, path: str, findings: list[Finding], limits: Limits) -> bool:
    """Ansible, Terraform and others keep theirs in such a folder. Elsewhere, stray braces are more likely a mistake."""
    if "templates" not in path.split("/")[:-1] or all(finding.rule != "yaml.syntax" for finding in findings):
        return False
    return parse(path, tree.read(path, limits.file_bytes), limits).is_template


def as_unrendered(finding: Finding) -> Finding:
    if finding.rule != "yaml.syntax":
        return finding
    message = "This is a template that no chart owns, so it was not checked."
    advice = "To check it, pipe its output to `crdgate check -`."
    return dataclasses.replace(finding, rule="coverage.unresolved", severity="warning", message=message, help=advice)


def is_tool_settings(manifest: Manifest) -> bool:
    if manifest.group in _GROUPS or manifest.group.endswith(_GROUP_ENDS) or manifest.api_version == "builtin":
        return True
    metadata = manifest.value.get("metadata")
    if type(metadata) is not dict:
        # A kubeconfig, Talos' settings and the like have a bare version and no metadata.
        return (manifest.api_version, manifest.kind) == ("v1", "Config") or (
            not manifest.group and manifest.version != "v1"
        )
    annotations = metadata.get("annotations")
    return type(annotations) is dict and annotations.get("config.kubernetes.io/local-config") == "true"
