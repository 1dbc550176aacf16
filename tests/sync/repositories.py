"""Small Flux and Argo CD repositories, and objects that hold data."""

import json

import yaml

PRUNES = {"automated": {"prune": True}}
URL = "https://git.example.com/team/fleet"


def obj(api_version, kind, name, namespace="shop", annotations=None, finalizers=None, **fields):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations, "finalizers": finalizers}
    return {"apiVersion": api_version, "kind": kind, "metadata": {k: v for k, v in metadata.items() if v}, **fields}


def claim(name="data", annotations=None, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, **spec}
    return obj("v1", "PersistentVolumeClaim", name, annotations=annotations, spec=spec)


def workload(kind, name, volumes=(), **spec):
    pod = {"containers": [{"name": "main", "image": "web:1"}], "volumes": list(volumes)}
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod}
    return obj("apps/v1", kind, name, spec={"selector": {"matchLabels": {"app": "web"}}, "template": template, **spec})


def mounting(name):
    return workload("Deployment", "web", [{"name": "data", "persistentVolumeClaim": {"claimName": name}}])


def stateful_set(name="db", template="data", replicas=3, **retention):
    templates = [{"metadata": {"name": template}, "spec": claim()["spec"]}]
    policy = {"persistentVolumeClaimRetentionPolicy": retention} if retention else {}
    return workload("StatefulSet", name, replicas=replicas, serviceName="db", volumeClaimTemplates=templates, **policy)


def kustomization(name="apps", path=None, **spec):
    source = {"kind": "GitRepository", "name": "flux-system"}
    spec = {"interval": "1m", "path": f"./{path or name}", "prune": True, "sourceRef": source, **spec}
    return obj("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, "flux-system", spec=spec)


def release(name="store", **spec):
    source = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}
    spec = {"interval": "1m", "chart": {"spec": {"chart": "./chart", "sourceRef": source}}, **spec}
    return obj("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, spec=spec)


def application(name="web", path="web", policy=PRUNES, finalizers=None, cluster="in-cluster"):
    spec = {"project": "default", "destination": {"name": cluster, "namespace": "shop"}, "syncPolicy": policy}
    spec["source"] = {"repoURL": URL, "path": path}
    return obj("argoproj.io/v1alpha1", "Application", name, "argocd", finalizers=finalizers, spec=spec)


def application_set(glob="teams/*", **policy):
    generators = [{"git": {"repoURL": URL, "revision": "HEAD", "directories": [{"path": glob}]}}]
    template = {"metadata": {"name": "{{path.basename}}"}, "spec": application(path="{{path}}")["spec"]}
    spec = {"generators": generators, "template": template, "syncPolicy": policy}
    return obj("argoproj.io/v1alpha1", "ApplicationSet", "teams", "argocd", spec=spec)


def docs(*objects):
    return yaml.safe_dump_all(json.loads(json.dumps(objects)), sort_keys=False)


SETTINGS, NAMESPACE = obj("v1", "ConfigMap", "settings"), obj("v1", "Namespace", "shop", None)


def flux(*objects, apps=None, **spec):
    """A bootstrapped cluster whose Kustomization `apps` has the objects."""
    return {
        "clusters/prod/sync.yaml": docs(kustomization("flux-system", "clusters/prod")),
        "clusters/prod/apps.yaml": docs(*(apps or [kustomization(**spec)])),
        "apps/all.yaml": docs(SETTINGS, *objects),
    }


def helm(*objects, chart="store", releases=None, **spec):
    return flux(*([release(**spec)] if releases is None else releases)) | {
        "chart/Chart.yaml": f"apiVersion: v2\nname: {chart}\nversion: 1.0.0\n",
        "chart/templates/all.yaml": docs(obj("v1", "ConfigMap", "store"), *objects),
    }


def argo(*objects, apps=None, **options):
    return {
        "root.yaml": docs(application("root", "argo")),
        "argo/apps.yaml": docs(SETTINGS, *([application(**options)] if apps is None else apps)),
        "web/all.yaml": docs(obj("v1", "ConfigMap", "web"), *objects),
    }
