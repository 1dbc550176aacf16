"""Flux and Argo CD objects, and small charts for them to deploy."""

import json

SOURCE = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}


def yaml_files(files):
    """Each value is an object, a list of them, or text."""
    return {
        name: each if type(each) is str else "\n---\n".join(json.dumps(one, indent=1) for one in _listed(each))
        for name, each in files.items()
    }


def _listed(each):
    return each if type(each) is list else [each]


def kubernetes_object(api_version, kind, name, namespace=None, annotations=None, **fields):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def kustomization(name, *depends_on, **spec):
    """It deploys the folder of its name."""
    spec = {"interval": "1h", "prune": True, "path": name, "sourceRef": SOURCE, **_depends(depends_on), **spec}
    return kubernetes_object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, "flux-system", spec=spec)


def release(name="operator", *depends_on, **spec):
    spec = {"chart": {"spec": {"chart": f"charts/{name}", "sourceRef": SOURCE}}, **_depends(depends_on), **spec}
    return kubernetes_object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, "shop", spec=spec)


def _depends(names):
    return {"dependsOn": [{"name": name} if type(name) is str else name for name in names]} if names else {}


def application(name, *options, annotations=None, path=None, **source):
    spec = {
        "project": "default",
        "source": {"repoURL": "https://git.example.com/shop/deploy", "path": path or name, **source},
        "destination": {"server": "https://kubernetes.default.svc", "namespace": "shop"},
        "syncPolicy": {"syncOptions": list(options)},
    }
    return kubernetes_object("argoproj.io/v1alpha1", "Application", name, "argocd", annotations, spec=spec)


def chart(files, name="operator"):
    about = {"Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: 1.0.0\n"}
    return {f"charts/{name}/{path}": each for path, each in (about | files).items()}


def queue(annotations=None, version="v1", **spec):
    return kubernetes_object(f"shop.example.com/{version}", "Queue", "orders", "shop", annotations, spec=spec)


def config_map(namespace="shop", annotations=None, name="settings", **data):
    return kubernetes_object("v1", "ConfigMap", name, namespace, annotations, data=data)


def namespace(name, annotations=None):
    return kubernetes_object("v1", "Namespace", name, None, annotations)
