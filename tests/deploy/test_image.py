"""What can be told of the image without building it."""

import re
import tomllib

from tests.support import ROOT


def test_the_image_has_the_renderers_that_the_tests_run_with():
    tested = dict(re.findall(r"^([\w-]+)=(\S+)", (ROOT / "scripts/tools.txt").read_text(), re.MULTILINE))
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert set(re.findall(r"helm-v([\d.]+)-linux", dockerfile)) == {tested["kubernetes-helm"]}
    assert re.findall(r"kustomize:v([\d.]+)@sha256:", dockerfile) == [tested["kustomize"]]


def test_the_build_is_given_all_that_the_package_is_made_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", "constraints.txt", project["project"]["readme"], *(p.split("/")[0] for p in packages)}
    assert needed <= set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
