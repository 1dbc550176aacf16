import zlib

import pytest
import yaml

from crdgate.core.kube_version import KubeVersion
from crdgate.core.limits import Limits
from crdgate.render.flux.resource_set import follow
from crdgate.render.model import Context, ObjectIndex, by_kind
from crdgate.source.downloads import Downloads
from crdgate.source.inputs import Input, Reader
from crdgate.source.trees import MemoryTree
from tests.render.test_argo import spoiled
from tests.support.engine import check_files
from tests.support.programs import require

CLAIM = """\
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: disk, namespace: shop}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 5GB
"""


@pytest.fixture(autouse=True)
def _helm():
    require("helm")


def written(kind, name, spec, **labels):
    metadata = {"name": name, "namespace": "shop", "labels": labels}
    value = {"apiVersion": "fluxcd.controlplane.io/v1", "kind": kind, "metadata": metadata, "spec": spec}
    return yaml.safe_dump(value, sort_keys=False, explicit_start=True)


def provider(name, kind="Static", **values):
    return written("ResourceSetInputProvider", name, {"type": kind, "defaultValues": values}, team="shop")


def config(name, annotations=None, **data):
    metadata = {"name": name} | ({"annotations": annotations} if annotations else {})
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def render(spec, providers="", files=()):
    files = dict.fromkeys(files, "") | {"set.yaml": written("ResourceSet", "my-set", spec) + providers}
    repository = Input(MemoryTree({path: text.encode() for path, text in files.items()}))
    context = Context(repository, Reader(Limits()), KubeVersion(), Downloads(fetch=False))
    manifests, _ = context.reader.read(repository, "set.yaml")
    (rendered,) = follow(manifests[0], context, ObjectIndex(lambda: by_kind(manifests)))
    return rendered


def objects(rendered):
    assert rendered.findings == []
    return {manifest.name: manifest.value["data"] for manifest in rendered.manifests}


def test_a_resource_is_templated_as_yaml_so_only_quote_keeps_a_number_text():
    resource = config("<< inputs.app >>", bare="<< inputs.size >>", quoted="<< inputs.size | quote >>", go="{{ .a }}")
    rendered = render({"inputs": [{"app": "a", "size": "2"}, {"app": "b", "size": 12345678}], "resources": [resource]})
    assert objects(rendered) == {
        "a": {"bare": 2, "quoted": "2", "go": "{{ .a }}"},
        "b": {"bare": 12345678, "quoted": "12345678", "go": "{{ .a }}"},
    }


def test_the_first_of_two_objects_wins_and_a_disabled_one_is_left_out():
    switch = {"fluxcd.controlplane.io/reconcile": '<< if eq inputs.app "a" >>disabled<< else >>enabled<< end >>'}
    spec = {
        "inputs": [{"app": "a"}, {"app": "b"}],
        "resources": [config("shared", by="<< inputs.app >>"), config("<< inputs.app >>", switch)],
        "resourcesTemplate": "---\n" + yaml.safe_dump_all([config("shared", by="text"), config("more"), config("")]),
        "commonMetadata": {"labels": {"team": "shop"}},
    }
    rendered = render(spec)
    assert objects(rendered) == {"shared": {"by": "a"}, "b": {}, "more": {}}
    assert all(manifest.value["metadata"]["labels"] == {"team": "shop"} for manifest in rendered.manifests)


def test_static_providers_give_inputs_and_others_are_a_gap():
    providers = provider("two", app="c") + provider("one", app="b") + provider("pulls", "GitHubPullRequest")
    spec = {
        "inputs": [{"app": "a"}],
        "inputsFrom": [{"name": "two"}, {"selector": {"matchLabels": {"team": "shop"}}}],
        "resources": [config("<< inputs.app >>", by="<< inputs.provider.name >>")],
    }
    rendered = render(spec, providers)
    assert list(objects(rendered).items()) == [("a", {"by": "my-set"}), ("b", {"by": "one"}), ("c", {"by": "two"})]
    assert [(skip.code, "GitHubPullRequest" in skip.reason) for skip in rendered.skips] == [("unavailable", True)]


def test_permute_names_each_input_set_after_its_provider():
    spec = {
        "inputStrategy": {"name": "Permute"},
        "inputs": [{"app": "a"}, {"app": "b"}],
        "inputsFrom": [{"name": "the.zone"}],
        "resources": [config("<< inputs.my_set.app >>-<< inputs.the_zone.zone >>", id="<< inputs.id | quote >>")],
    }
    found = objects(render(spec, provider("the.zone", zone="east")))
    assert (list(found), found["b-east"]) == (["a-east", "b-east"], {"id": str(zlib.adler32(b"my_set=1/the_zone=0"))})


def test_a_set_without_known_inputs_tells_what_it_may_read():
    kustomization = {"kind": "Kustomization", "spec": {"path": "./apps/<< inputs.app >>/prod"}}
    spec = {"inputsFrom": [{"name": "gone"}], "resources": [kustomization], "resourcesTemplate": "spec: {path: infra}"}
    rendered = render(spec, files=["apps/a/prod/a.yaml", "apps/a/old/a.yaml", "infra/a.yaml"])
    assert (objects(rendered), rendered.may_read) == ({}, {"apps/a/prod/a.yaml", "infra/a.yaml"})
    assert "not in the repository" in rendered.skips[0].reason


def test_an_object_that_is_copied_in_the_cluster_is_a_gap():
    rendered = render({"resources": [config("a", {"fluxcd.controlplane.io/copyFrom": "other/a"}), config("b")]})
    assert (objects(rendered), [skip.code for skip in rendered.skips]) == ({"b": {}}, ["unavailable"])


@pytest.mark.parametrize(
    ("spec", "cause", "field"),
    [
        ({"resources": [config("a"), config("<< inputs.gone >>")]}, 'no entry for key "gone"', "spec.resources[1]"),
        ({"resources": [config("")]}, "lacks an apiVersion, a kind or a name", "spec.resources[0]"),
        ({"resourcesTemplate": "a: ["}, "is not YAML", "spec.resourcesTemplate"),
        ({"resourcesTemplate": "a: b"}, "has no kind", "spec.resourcesTemplate"),
        ({"inputsFrom": [{"name": "a"}], "resourcesTemplate": "<< if 1 >>"}, "EOF", "spec.resourcesTemplate"),
        ({"inputsFrom": [{}]}, "a name or a selector", "spec.inputsFrom[0]"),
        ({"steps": [{"resources": [config("a")]}] * 2}, "two steps hold ConfigMap a", "spec.steps[1].resources[0]"),
        ({"steps": [{}], "resources": [config("a")]}, "steps beside", "spec.steps"),
    ],
)
def test_what_stops_the_operator_is_an_error(spec, cause, field):
    rendered = render(spec)
    (finding,) = rendered.findings
    assert (finding.rule, finding.field, cause in finding.message) == ("render.failed", field, True)
    assert rendered.manifests == []


@pytest.mark.parametrize("start", ["resources:\n  -", "resourcesTemplate: |"])
def test_a_fault_is_traced_to_its_line_in_the_set(start):
    text = written("ResourceSet", "disks", {}).replace("spec: {}", f"spec:\n  {start}")
    text += "".join(f"    {line}\n" for line in CLAIM.splitlines())
    (finding,) = (finding for finding in check_files({"set.yaml": text}).findings if finding.fails)
    assert (finding.entry, text.splitlines()[finding.line - 1].strip()) == ("ResourceSet shop/disks", "storage: 5GB")


def test_the_apps_that_a_set_gives_are_followed():
    require("kustomize")
    app = {
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": "<< inputs.app >>", "namespace": "shop"},
        "spec": {"path": "./apps/<< inputs.app >>", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}},
    }
    app["spec"] |= {"interval": "1h", "prune": True, "postBuild": {"substitute": {"SIZE": "<< inputs.size >>"}}}
    spec = {"inputs": [{"app": "disk", "size": "5GB"}], "resources": [app]}
    files = {"set.yaml": written("ResourceSet", "apps", spec), "apps/disk/a.yaml": CLAIM.replace("5GB", "${SIZE}")}
    (finding,) = (finding for finding in check_files(files).findings if finding.fails)
    assert (finding.entry, finding.file, "5GB" in finding.message) == (
        "Kustomization shop/disk",
        "apps/disk/a.yaml",
        True,
    )


def test_no_wrong_type_is_a_crash():
    spec = {"inputs": [{"a": "b"}], "inputsFrom": [{"selector": {"matchLabels": {"team": "shop"}}}]}
    spec |= {"inputStrategy": {"name": "Permute"}, "steps": [{"resourcesTemplate": "kind: A"}]}
    assert {render(each, provider("one")).entry for each in spoiled(spec)} == {"ResourceSet shop/my-set"}
