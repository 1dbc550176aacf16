import shutil

import pytest

from crdgate.core.findings import Location
from tests.support.kustomize import QUEUE, built

pytestmark = pytest.mark.skipif(not shutil.which("kustomize"), reason="kustomize is not installed")

HEAD = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web, labels: {tier: front}}\n"
PODS = HEAD + "spec:\n  template:\n    spec:\n      containers:\n"
CONTAINERS = ("spec", "template", "spec", "containers")
FILES = {
    "base/kustomization.yaml": "resources: [all.yaml]\nnamePrefix: shop-\n",
    "base/all.yaml": PODS + "      - name: main\n        image: web:1\n        args: [a]\n  replicas: 1\n---\n" + QUEUE,
    "part/kustomization.yaml": "kind: Component\npatches: [{path: side.yaml}]\n",
    "part/side.yaml": PODS + "      - name: side\n        image: side:1\n",
    "app/size.yaml": HEAD + "spec:\n  replicas: 2\n",
    "app/ops.yaml": "- op: add\n  path: /spec/template/spec/containers/0/args/0\n  value: first\n",
    "app/patcher.yaml": "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: p}\npath: size.yaml\n",
}
INLINE = """patches:
- target: {labelSelector: tier=front}
  patch: |-
    - op: add
      path: /spec/strategy
      value:
        type: Wrong
"""
REPLACEMENT = """replacements:
- source: {kind: Queue, fieldPath: spec.region}
  targets:
  - select: {kind: Deployment}
    fieldPaths: ['spec.template.spec.containers.[name=main].image']
"""
OPS = "patchesJson6902: [{path: ops.yaml, target: {kind: Deployment, name: web}}]"


def rendered(more, **options):
    result = built(FILES | {"app/kustomization.yaml": f"resources: [../base]\n{more}"}, **options)
    assert result.findings == []
    return {manifest.kind: manifest for manifest in result.manifests}


def place(manifest, *path):
    location = manifest.origin.locate(path)
    return f"{location.file}:{location.line}"


@pytest.mark.parametrize(
    ("more", "path", "expected"),
    [
        ("nameSuffix: -x", ("spec", "replicas"), "base/all.yaml:11"),
        ("patches: [{path: size.yaml}]", ("spec", "replicas"), "app/size.yaml:5"),
        ("patchesStrategicMerge: [size.yaml]", ("spec", "replicas"), "app/size.yaml:5"),
        ("transformers: [patcher.yaml]", ("spec", "replicas"), "app/size.yaml:5"),
        ("patches: [{path: size.yaml, target: {kind: Queue}}]", ("spec", "replicas"), "base/all.yaml:11"),
        ("patches: [{path: size.yaml}]", ("spec", "selector"), "base/all.yaml:4"),
        ("patches: [{path: size.yaml}]", ("metadata", "name"), "base/all.yaml:3"),
        ("components: [../part]", (*CONTAINERS, 0, "image"), "part/side.yaml:9"),
        ("components: [../part]", (*CONTAINERS, 0, "ports"), "part/side.yaml:8"),
        ("components: [../part]", (*CONTAINERS, 1, "image"), "base/all.yaml:9"),
        (OPS, (*CONTAINERS, 0, "args", 0), "app/ops.yaml:2"),
        (OPS, (*CONTAINERS, 0, "args", 1), "base/all.yaml:10"),
        (INLINE, ("spec", "strategy", "type"), "app/kustomization.yaml:8"),
        (INLINE, ("spec", "strategy"), "app/kustomization.yaml:6"),
        (REPLACEMENT, (*CONTAINERS, 0, "image"), "app/kustomization.yaml:6"),
        ("images: [{name: web, newTag: '2'}]", (*CONTAINERS, 0, "image"), "app/kustomization.yaml:2"),
        ("replicas: [{name: web, count: 5}]", ("spec", "replicas"), "app/kustomization.yaml:2"),
        ("namespace: shop", ("metadata", "namespace"), "app/kustomization.yaml:2"),
        ("labels: [{pairs: {a: b}}]", ("metadata", "labels", "a"), "app/kustomization.yaml:2"),
    ],
)
def test_a_field_is_traced_to_the_line_that_set_it(more, path, expected):
    assert place(rendered(more)["Deployment"], *path) == expected


def test_an_inline_patch_has_true_columns():
    assert rendered(INLINE)["Deployment"].origin.locate(("spec", "strategy", "type")).column == 9


def test_a_trace_lists_the_last_word_first():
    origin = rendered("patches: [{path: size.yaml}]")["Deployment"].origin
    assert [document.file for document, _ in origin.trace(("spec", "replicas"))] == ["app/size.yaml", "base/all.yaml"]


def test_an_overlay_adds_to_the_kustomization_and_keeps_its_own_lines():
    overlay = {"patches": [{"patch": HEAD + "spec: {paused: true}"}], "namespace": "shop"}
    web = rendered(
        "namespace: old\npatches: [{path: size.yaml}]",
        overlay=overlay,
        overlay_origin=lambda path: Location("flux.yaml", {("patches", 0, "patch"): 7, ("namespace",): 3}.get(path)),
    )["Deployment"]
    assert web.namespace == "shop"
    fields = [("spec", "paused"), ("metadata", "namespace"), ("spec", "replicas")]
    assert [place(web, *path) for path in fields] == ["flux.yaml:7", "flux.yaml:3", "app/size.yaml:5"]


def test_two_copies_of_a_listed_base_each_have_their_own_patches():
    item = "- {apiVersion: shop.example.com/v1, kind: Queue, metadata: {name: orders}, spec: {region: west}}\n"
    files = {
        "app/kustomization.yaml": "resources: [../a, ../b]",
        "a/kustomization.yaml": "resources: [../base]\nnamespace: a\npatches: [{path: p.yaml}]",
        "a/p.yaml": QUEUE,
        "b/kustomization.yaml": "resources: [../base]\nnamespace: b",
        "base/kustomization.yaml": "resources: [list.yaml]",
        "base/list.yaml": "apiVersion: v1\nkind: List\nitems:\n" + item,
    }
    places = {manifest.namespace: place(manifest, "spec", "region") for manifest in built(files).manifests}
    assert places == {"a": "a/p.yaml:5", "b": "base/list.yaml:4"}


def test_a_generated_secret_is_traced_to_its_generator_without_its_values():
    secret = rendered("secretGenerator:\n- name: db\n  literals:\n  - password=hunter2\n")["Secret"]
    assert secret.origin.file == "app/kustomization.yaml"
    assert secret.origin.locate(("data", "password")) == Location("app/kustomization.yaml", 5, 5)
