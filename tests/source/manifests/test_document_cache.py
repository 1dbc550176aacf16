"""Parsed CRDs are cached on disk, and a run that finds them says just what a cold one says."""

import dataclasses
import os

import pytest
import yaml

from crdgate.core import cache
from crdgate.core.limits import DEFAULT_LIMITS
from crdgate.policy import loading
from crdgate.source import inputs
from crdgate.source.inputs import Reader, from_bytes
from crdgate.source.manifests import cache as document_cache
from tests.support.engine import check_files

PADDING = b"# " + b"x" * 5000 + b"\n"
CRD = b"""\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            first: &size {type: integer, maximum: 5, description: "Gr\xc3\xb6\xc3\x9fe"}
            second: *size
            ratio: {type: number, default: 1.5}
"""
BROKEN = CRD.replace(b"type: number", b"type: numeral")
WIDGET = b"apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a}\nsecond: 6\n"
SECRET = b"apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {password: hunter2}\n"
LISTED = yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(BROKEN)]}).encode()


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that really were parsed."""
    names, read = [], inputs.read_manifests
    monkeypatch.setattr(inputs, "read_manifests", lambda name, *rest: names.append(name) or read(name, *rest))
    return names


def entries():
    return sorted((cache.cache_folder() / document_cache.CACHE_NAME).glob("*"))


def check(crds, name="crds.yaml"):
    return check_files([from_bytes("widget.yaml", WIDGET)], crds=[from_bytes(name, PADDING + crds)])


@pytest.mark.parametrize(
    ("crds", "file"),
    [
        (CRD, "widget.yaml"),
        (BROKEN, "crds.yaml"),
        (b"---\n" + CRD.replace(b"idget", b"adget") + b"---\n" + BROKEN.replace(b"\n", b"\r\n"), "crds.yaml"),
        (LISTED, "crds.yaml"),
    ],
    ids=["sound", "broken", "second of two", "in a list"],
)
def test_a_cached_run_agrees_with_a_cold_one_down_to_the_frames(crds, file, parsed):
    cold, warm = check(crds), check(crds)
    assert parsed.count("crds.yaml") == 1
    assert warm == cold
    assert any(finding.file == file and finding.frame for finding in warm.findings)


def test_a_moved_file_is_found_by_its_content_and_told_by_its_new_name(parsed):
    check(BROKEN)
    assert "moved.yaml" in {finding.file for finding in check(BROKEN, "moved.yaml").findings}
    assert "moved.yaml" not in parsed


def test_an_edited_file_is_read_again():
    assert not check(CRD).passed
    assert check(CRD.replace(b"maximum: 5", b"maximum: 6")).passed


def test_other_reading_code_finds_nothing(parsed, monkeypatch):
    check(CRD)
    monkeypatch.setattr(document_cache, "_parser_fingerprint", lambda: "edited")
    check(CRD)
    assert parsed.count("crds.yaml") == 2


def test_a_cached_file_is_still_held_to_lower_limits():
    check(CRD)
    reader = Reader(dataclasses.replace(DEFAULT_LIMITS, nesting=3))
    _, findings, _ = reader.read_all([from_bytes("crds.yaml", PADDING + CRD)])
    assert [finding.rule for finding in findings] == ["yaml.limit"]


@pytest.mark.parametrize("rest", [b"---\n" + SECRET, b"---\n" + SECRET + b"  - [\n", b"metadata: {name: twice}\n"])
def test_a_file_with_a_secret_or_a_fault_is_not_cached(rest):
    check(CRD + rest)
    assert entries() == []


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-9], lambda data: data.replace(b"max", b"min")])
def test_a_damaged_entry_is_a_miss_and_is_replaced(damage, parsed):
    cold = check(CRD)
    (entry,) = entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert check(CRD) == check(CRD) == cold
    assert parsed.count("crds.yaml") == 2


def test_a_cache_that_cannot_be_written_changes_nothing(tmp_path, monkeypatch):
    cold = check(CRD)
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert check(CRD) == cold


def test_the_cache_stays_within_its_bound_and_keeps_what_is_used(monkeypatch, parsed):
    check(CRD, "used.yaml")
    bound = 5 * entries()[0].stat().st_size
    monkeypatch.setattr(document_cache, "MAX_CACHE_BYTES", bound)
    monkeypatch.setattr(cache, "_room", {})
    for number in range(12):
        for entry in entries():
            os.utime(entry, (0, entry.stat().st_mtime - 60))
        check(CRD, "used.yaml")
        check(CRD + b"# %d\n" % number)
        assert sum(entry.stat().st_size for entry in entries()) <= bound
    assert parsed.count("used.yaml") == 1


@pytest.mark.parametrize("name", loading.builtin_names())
def test_a_cached_built_in_pack_is_the_pack(name):
    data = loading._without_examples(name)
    cold, warm = loading._document(name, data), loading._document(name, data)
    assert len(entries()) == 1
    assert (warm.value, warm.locate(("rules", 0, "id"))) == (cold.value, cold.locate(("rules", 0, "id")))
