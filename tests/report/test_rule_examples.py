import json
import subprocess
import sys

import pytest

from crdgate.report.rules import all_rules, example_crd, find_rule

with_examples = pytest.mark.parametrize("rule", [rule for rule in all_rules() if rule.bad], ids=lambda rule: rule.id)


def check(folder):
    """The exit status, and each rule found with its severity."""
    command = [sys.executable, "-m", "crdgate", "check", "--format", "json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done.returncode, {(found["rule"], found["severity"]) for found in json.loads(done.stdout)["findings"]}


def outcome_of(rule):
    return int(rule.severity == "error"), {(rule.id, rule.severity)}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "crd.yaml").write_text(example_crd())
    return tmp_path


@with_examples
def test_a_bad_example_gives_its_rule_and_no_other(rule, folder):
    (folder / "example.yaml").write_text(rule.bad)
    assert check(folder) == outcome_of(rule)


@with_examples
def test_a_good_example_gives_no_finding(rule, folder):
    (folder / "example.yaml").write_text(rule.good)
    assert check(folder) == (0, set())


def test_an_empty_folder_gives_nothing_checked(tmp_path):
    assert check(tmp_path) == outcome_of(find_rule("coverage.nothing-checked"))


def test_a_dangling_link_gives_unreadable(folder):
    (folder / "example.yaml").symlink_to("gone.yaml")
    assert check(folder) == outcome_of(find_rule("yaml.unreadable"))
