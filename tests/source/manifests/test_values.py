"""Every expected value here is what the real kubectl gave; the last tests ask it again where it is installed."""

import json
import os
import shutil
import subprocess

import pytest

from crdgate.source.manifests import parse, read_manifests
from tests.support import PATIENCE

HEAD = "apiVersion: a.example/v1\nkind: Q\nmetadata: {name: a}\n"
STRINGS = "yEs nULL _1 ._5 1:30 0x1FFFFFFFFFFFFFFFF 1e400 2001-01-01 2001-01-01T01:02:03Z = << 0x1p2 +inf .Nan 1.2.3"
READ = {
    **{text: text for text in STRINGS.split()},
    "y": True,
    "on": True,
    "n": False,
    "Off": False,
    "~": None,
    "Null": None,
    "'no'": "no",
    "''": "",
    "1.0": 1,
    "1e3": 1000,
    "5.": 5,
    "-0.0": 0,
    "1e-400": 0,
    "1e18": 10**18,
    "1e20": 1e20,
    "9.3e18": 9.3e18,
    "+1": 1,
    "010": 8,
    "08": 8,
    "0o10": 8,
    "0X1f": 31,
    "-0x1f": -31,
    "0b11": 3,
    "-0b11": -3,
    "0b-1": -1,
    "1_000": 1000,
    "1__0": 10,
    "1_": 1,
    "1_0.5": 10.5,
    ".5": 0.5,
    ".5_0": 0.5,
    "+.5": 0.5,
    "9223372036854775807": 2**63 - 1,
    "9223372036854775808": 2.0**63,
    "-9223372036854775809": -(2.0**63),
    "0xFFFFFFFFFFFFFFFF": 2.0**64,
    "1234567890123456789.0": 1234567890123456800,
    "0777777777777777777777777": 7.777777777777778e23,
    "!!binary aGk=": "hi",
    "!!binary /w==": "\ufffd",
    "!!str 1": "1",
    "!!int '1'": 1,
    "!!float 1": 1,
    "!foo 1": "1",
    "! 1": "1",
    "!!null ''": None,
    "!!bool 'yes'": True,
    "!!timestamp 2001-01-01": "2001-01-01",
    "!!set {a}": {"a": None},
    "{1: a, 1.5: b, yes: c, 0x10: d, 1e3: e}": {"1": "a", "1.5": "b", "true": "c", "16": "d", "1000": "e"},
    "{1e6: a, 1e-5: b, 3.14159265358979: c, 1e39: d}": {"1e+06": "a", "1e-05": "b", "3.1415927": "c", ".inf": "d"},
    "{a: 1, <<: {a: 2, b: 2}, <<: {b: 3}}": {"a": 2, "b": 3},
    "{<<: {a: 2}, a: 1}": {"a": 1},
    "{<<: [{a: 1}, {a: 2, b: 2}], '<<': 3}": {"<<": 3, "a": 1, "b": 2},
    "[&a 1, &a no, *a, {*a : b}]": [1, False, False, {"false": "b"}],
    "[a:, {b:, c: d:}, 'e:,']": ["a:", {"b:": None, "c": "d:"}, "e:,"],
    "http://x?y": "http://x?y",
    "'a\\/'": "a\\/",
    '"a\\\\/"': "a\\/",
}
REFUSED = [
    *(
        ".inf",
        "-.inf",
        ".nan",
        "!!int x",
        "!!int 1.5",
        "!!binary a",
        "!!timestamp x",
        "!!null x",
        "*nowhere",
        "&a [*a]",
    ),
    *("{~: a}", "{[a]: b}", "{18446744073709551615: a}", "{<<: 1}", "{<<: ~}", "{a: &l [{x: 1}], b: {<<: *l}}"),
    *('"\\/"', '"\\ud83d\\ude00"', "a\x7fb", "[http://x?y]", "{a: b?}", "1\n---x", "1\n--- {a: 1}", "1\n\t"),
]
JSON = '{"apiVersion": "a.example/v1", "kind": "Q", "metadata": {"name": "a"}, "spec": %s}'
FILES = [
    (f"# c\n---\n--- # c\n{HEAD}spec: 1\n---\n\n---\nnull\n---\n{HEAD}spec: 2\n---", [1, 2]),
    (f"{HEAD}spec: 1\n...\n---\n{HEAD}spec: 2\n...\n", [1, 2]),
    (f"{HEAD}spec: |\n  ---\n---\n\ufeff{HEAD}spec: 2", ["---\n", 2]),
    (JSON % 1 + JSON % 2 + "\n" + JSON % 3, [1, 2, 3]),
    (JSON % '[1.0, 1e3, -0, "\\/", "\\ud83d\\ude00", "\\ud83d"]', [[1, 1000, 0, "/", "\U0001f600", "\ufffd"]]),
    ("apiVersion: a.example/v1\nkind: QList\nitems:\n- {metadata: {name: a}, spec: 1}", [1]),
    ("apiVersion: a.example/v1\nkind: AllowList\nmetadata: {name: a}\nspec: 1", [1]),
]
# Older releases of kubectl refuse these, so the installed one is not asked.
JSON_THEN_YAML = [(JSON % 1 + "\n---\n" + JSON % 2, [1, 2]), (JSON % "[1,]", [[1]]), (JSON % "NaN", ["NaN"])]


@pytest.mark.parametrize(("text", "expected"), READ.items())
def test_a_value_arrives_as_kubectl_sends_it(text, expected):
    parsed = parse("a.yaml", f"spec: {text}\n".encode())
    assert parsed.findings == []
    assert json.dumps(parsed.documents[0].value["spec"], sort_keys=True) == json.dumps(expected, sort_keys=True)


@pytest.mark.parametrize("text", REFUSED)
def test_what_kubectl_refuses_is_an_error(text):
    findings = parse("a.yaml", f"{HEAD}spec: {text}\n".encode()).findings
    assert [finding.fails and finding.line >= 4 for finding in findings] == [True]


@pytest.mark.parametrize(("text", "specs"), FILES + JSON_THEN_YAML)
def test_a_file_is_split_as_kubectl_splits_it(text, specs):
    read = read_manifests("a.yaml", text.encode())
    assert read.findings == []
    assert repr([each.value["spec"] for each in read.objects]) == repr(specs)


@pytest.fixture
def kubectl(tmp_path):
    program = shutil.which("kubectl") or pytest.skip("kubectl is not installed")

    def specs(text):
        command = [program, "label", "--local", "-f", "-", "x=y", "-o", "json"]
        environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
        done = subprocess.run(command, input=text.encode(), capture_output=True, env=environment, timeout=PATIENCE)
        if done.returncode:
            return None
        objects = json.loads("[" + done.stdout.decode().replace("\n}\n{", "\n},{") + "]", parse_int=as_go_reads)
        return [each["spec"] for each in objects]

    return specs


def as_go_reads(digits):
    return int(digits) if abs(int(digits)) < 2**63 else float(digits)


def test_the_real_kubectl_reads_the_same_values(kubectl):
    assert kubectl(HEAD + "spec:\n" + "".join(f"- {text}\n" for text in READ)) == [list(READ.values())]
    assert [kubectl(text) for text, _ in FILES] == [specs for _, specs in FILES]


def test_the_real_kubectl_refuses_the_same_values(kubectl):
    assert [text for text in REFUSED if kubectl(f"{HEAD}spec: {text}\n") is not None] == []
