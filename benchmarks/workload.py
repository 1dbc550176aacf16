"""Inputs for the benchmarks."""

import json
import shutil
from pathlib import Path

import yaml

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


class SchemaLoader(yaml.CSafeLoader):
    """Reads a bare = (an operator, in an enum) and dates as the strings they are to Kubernetes."""


for tag in ("value", "timestamp"):
    SchemaLoader.add_constructor(f"tag:yaml.org,2002:{tag}", lambda _, node: node.value)


def generate(folder: Path, count: int) -> Path:
    """Lays out the example CRD and `count` valid manifests. No two are equal, so no cache can stand in for work."""
    shutil.copytree(EXAMPLES / "crds/1.0", folder / "crds")
    (folder / "manifests").mkdir()
    samples = [(file.stem, file.read_text(encoding="utf-8")) for file in sorted(EXAMPLES.glob("manifests/*.yaml"))]
    for number in range(count):
        name, text = samples[number % len(samples)]
        file = folder / "manifests" / f"team-{number // 100}" / f"{name}-{number}.yaml"
        file.parent.mkdir(exist_ok=True)
        file.write_text(text.replace(name, file.stem), encoding="utf-8")
    return folder


def write_json_schemas(crds: Path, folder: Path) -> None:
    """Writes each CRD version's schema as group_kind_version.json, for kubeconform, which cannot read CRDs."""
    for file in (file for file in crds.rglob("*") if file.suffix in (".yaml", ".yml", ".json")):
        for crd in yaml.load_all(file.read_bytes(), SchemaLoader):
            if isinstance(crd, dict) and crd.get("kind") == "CustomResourceDefinition":
                spec = crd["spec"]
                for version in spec["versions"]:
                    name = f"{spec['group']}_{spec['names']['kind'].lower()}_{version['name']}.json"
                    (folder / name).write_text(json.dumps(version["schema"]["openAPIV3Schema"]))
