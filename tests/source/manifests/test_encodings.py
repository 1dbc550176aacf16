import json
import os
import subprocess

import pytest

from crdgate.source.manifests import read_manifests
from tests.support import require

BOM = "\ufeff"
OBJECT = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"key": "é😀"}}
YAML = "stringData:\n  key: é😀\napiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n"
TEXTS = {"YAML": YAML, "two, with CRLF": f"{YAML}---\n{YAML}".replace("\n", "\r\n"), "JSON": json.dumps(OBJECT)}
READ = [("", "utf-8"), (BOM, "utf-8"), (BOM, "utf-16-le"), (BOM, "utf-16-be")]
REFUSED = [("", "utf-16-le"), ("", "utf-16-be")]
REFUSED += [(mark, encoding) for mark in ("", BOM) for encoding in ("utf-32-le", "utf-32-be")]

every_text = pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)


@every_text
@pytest.mark.parametrize(("mark", "encoding"), READ)
def test_utf_8_and_marked_utf_16_give_the_same_objects(text, mark, encoding):
    file = read_manifests("a.yaml", (mark + text).encode(encoding))
    assert ([each.value for each in file.objects], file.findings) == ([OBJECT] * text.count("apiVersion"), [])


@every_text
@pytest.mark.parametrize(("mark", "encoding"), REFUSED)
def test_utf_32_and_unmarked_utf_16_get_one_error_that_names_them_and_shows_no_secret(text, mark, encoding):
    objects, (finding,) = read_manifests("a.yaml", (mark + text).encode(encoding))
    assert (objects, finding.rule, finding.fails, finding.line, finding.frame) == ([], "yaml.syntax", True, 1, None)
    assert "UTF-32, or as UTF-16 with no byte order mark" in finding.message


@pytest.mark.parametrize(("mark", "encoding"), READ + REFUSED)
def test_kubectl_takes_and_refuses_the_same(tmp_path, mark, encoding):
    (tmp_path / "a.yaml").write_bytes((mark + YAML).encode(encoding))
    command = [require("kubectl"), "label", "--local", "-f", tmp_path / "a.yaml", "a=b", "-o", "json"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"KUBECONFIG": os.devnull})
    read = None if done.returncode else json.loads(done.stdout)["stringData"]
    assert read == (OBJECT["stringData"] if (mark, encoding) in READ else None)


@pytest.mark.parametrize(("mark", "encoding"), REFUSED)
def test_a_file_that_is_no_manifest_is_left_alone_in_any_encoding(mark, encoding):
    assert read_manifests("values.yaml", f"{mark}replicas: 1\n".encode(encoding)) == ([], [])


def test_a_replacement_character_that_was_typed_is_not_the_undecodable_byte():
    typed = f"{BOM}{YAML}# \ufffd\r\n".encode()
    assert read_manifests("a.yaml", typed).findings == []
    assert [(finding.line, finding.column) for finding in read_manifests("a.yaml", typed + b"# \xe9").findings] == [
        (8, 3)
    ]
