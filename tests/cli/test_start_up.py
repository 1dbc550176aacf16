"""Most of a small check's time goes into imports, so what it may import is held here."""

import subprocess
import sys

import pytest

HEAVY = {
    *("yaml", "jsonschema", "pydantic", "httpx", "pathspec", "flask", "sqlalchemy", "celery", "redis"),
    *("multiprocessing", "concurrent.futures", "logging", "difflib", "tempfile", "tarfile", "socket"),
    *(
        "crdgate.backend",
        "crdgate.engine.members",
        "crdgate.schemas.sources",
        "crdgate.report.rules",
        "crdgate.policy.admission_policies",
    ),
    *("crdgate.upgrade.replay", "crdgate.upgrade.diff", "crdgate.upgrade.moves", "crdgate.upgrade.fix"),
    *("crdgate.render.kustomize", "crdgate.render.helm", "crdgate.admission.crds", "crdgate.cel.typecheck"),
    *("crdgate.cel.parser", "crdgate.schemas.builtin"),
}
SCRIPT = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from crdgate.cli import main
main()
"""
CRD = f"""\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: widgets.example.com}}
spec:
  group: example.com
  scope: Namespaced
  names: {{kind: Widget, plural: widgets}}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: {"Long enough to be worth keeping. " * 200}
          properties:
            size: {{type: integer, x-kubernetes-validations: [rule: self > 0]}}
"""


@pytest.mark.parametrize(
    ("manifest", "needed"),
    [
        ("apiVersion: example.com/v1\nkind: Widget\nsize: 1\n", {"crdgate.cel.parser"}),
        ("apiVersion: v1\nkind: ConfigMap\n", {"crdgate.schemas.builtin"}),
    ],
    ids=["custom resource", "built-in kind"],
)
def test_a_plain_check_with_a_warm_cache_imports_only_the_heavy_modules_that_it_needs(tmp_path, manifest, needed):
    (tmp_path / "crds").mkdir()
    (tmp_path / "crds/widget.yaml").write_text(CRD)
    (tmp_path / "a.yaml").write_text(manifest + "metadata:\n  name: a\n")
    command = [sys.executable, "-c", SCRIPT, "check", "a.yaml", "--crds", "crds/widget.yaml"]
    cold, warm = (subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True) for _ in range(2))
    assert "1 object checked" in warm.stdout
    assert warm.stdout == cold.stdout
    assert HEAVY & set(warm.stderr.split()) == needed
