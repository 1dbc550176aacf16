import pickle
import subprocess
import sys
from datetime import date

import pytest
from jsonschema import Draft202012Validator

from crdgate.config import CrdSource, Exemption, Settings, TargetSettings, load_settings, parse_source, settings_schema
from crdgate.core.errors import CouldNotRun
from crdgate.source.trees import FolderTree, MemoryTree

DIGEST = "ab" * 32
WHOLE = f"""\
targets:
  production:
    paths: [./clusters/production/, .]
    kubernetes: 1.30
    crds:
      - path: vendor//crds
      - {{git: https://example.invalid/operator, ref: 1.10, path: config/crd}}
      - {{helm: oci://example.invalid/charts/operator, version: 2.0, values: {{crds: {{enabled: true}}}}}}
      - {{url: https://example.invalid/crds.yaml, sha256: {DIGEST.upper()}}}
      - snapshot: production
ignore: ["docs/**"]
policies: [policies/]
rules: {{coverage.no-schema: error, policy.*: off}}
exemptions:
  - {{rule: admission.cel, name: 007, reason: recreated, expires: 2027-03-01}}
"""


def load(text, encoding="utf-8"):
    return load_settings(MemoryTree({".crdgate.yaml": text.encode(encoding)}))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_every_setting_is_read_as_it_was_written(encoding, newline):
    settings = load(WHOLE.replace("\n", newline), encoding)
    sources = (
        CrdSource(path="vendor/crds"),
        CrdSource(git="https://example.invalid/operator", ref="1.10", path="config/crd"),
        CrdSource(helm="oci://example.invalid/charts/operator", version="2.0", values={"crds": {"enabled": True}}),
        CrdSource(url="https://example.invalid/crds.yaml", sha256=DIGEST),
        CrdSource(snapshot="production"),
    )
    assert settings == Settings(
        {"production": TargetSettings(("clusters/production", ""), "1.30", sources)},
        ("docs/**",),
        ("policies",),
        {"coverage.no-schema": "error", "policy.*": "off"},
        (Exemption(rule="admission.cel", name="007", reason="recreated", expires=date(2027, 3, 1)),),
    )
    assert [source.line for source in settings.targets["production"].crds] == [6, 7, 8, 9, 10]
    assert settings.exemptions[0].line == 15


def test_what_a_cluster_has_is_read_as_text():
    settings = load("""\
targets: {home: {variables: {PORT: 8080, ZONE: 007}}}
argocd:
  plugins: {lovely: kustomize}
  clusters: {edge: {server: "https://edge.invalid", labels: {monitoring: true}}}
""")
    assert settings.targets["home"].variables == {"PORT": "8080", "ZONE": "007"}
    assert settings.argocd.plugins == {"lovely": "kustomize"}
    assert settings.argocd.clusters["edge"].labels == {"monitoring": "true"}


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "{}", "targets:\nignore:\n"])
def test_an_empty_file_sets_nothing(text):
    assert load(text) == Settings()


def test_an_alias_keeps_the_version_as_written():
    settings = load("targets:\n  a: &a {kubernetes: &v 1.30}\n  b: {<<: *a}\n  c: {kubernetes: *v}\n  d: *a\n")
    assert [target.kubernetes for target in settings.targets.values()] == ["1.30"] * 4


def test_without_settings_nothing_heavy_is_imported():
    code = """import sys, crdgate.config, crdgate.source.downloads, crdgate.source.trees
crdgate.config.load_settings(crdgate.source.trees.MemoryTree({})).ignores("a")
crdgate.source.downloads.Downloads().close()
print({"jsonschema", "pathspec", "httpx", "tarfile"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("\ntragets: {}", 2, "Did you mean `targets`?"),
        ("targets:\n  a:\n    path: [x]", 3, "in `targets.a`. Did you mean `paths`?"),
        ("targets:\n  a:\n    paths: x", 3, "must be a list, but is `x`"),
        ("targets:\n  a:\n", 2, "must be a mapping, but is empty"),
        ("targets: {a: {paths: []}}", 1, "must not be empty"),
        ("targets: {a: {paths: [x/../..]}}", 1, "leads outside"),
        ("policies:\n- ok\n- /policies", 3, "absolute path"),
        ("policies: ['..\\x']", 1, "leads outside"),
        ("targets: {a: {kubernetes: 1.3}}", 1, "Write it as 1.34"),
        ("targets: {a: {crds: [{git: x, path: ../y}]}}", 1, "leads outside"),
        ("targets: {a: {crds: [{git: x, snapshot: y}]}}", 1, "exactly one of"),
        ("targets: {a: {crds: [{}]}}", 1, "exactly one of"),
        ("targets: {a: {crds: [{path: x, ref: y}]}}", 1, "has `ref`, which needs `git`"),
        ("targets: {a: {crds: [{helm: 'oci://h/c'}]}}", 1, "needs `version`"),
        ("targets: {a: {crds: [{url: 'ftp://me:hunter2@h/c'}]}}", 1, "cannot be `ftp://***@h/c`"),
        ("rules:\n  a.b: error\n  a.c: warn", 3, "Did you mean `warning`?"),
        ("rules:\n  a.b: false", 2, "error, warning, off"),
        ("rules:\n  a.b: off\n  '*.b': off", 3, "has a key that cannot be `*.b`"),
        ("exemptions:\n- rule: a.b", 2, "needs `reason`"),
        ("exemptions:\n- rule: a.b\n  reasn: x", 3, "Did you mean `reason`?"),
        ("exemptions:\n- {rule: a.b, reason: x, name: }", 2, "`exemptions[0].name` is empty"),
        ("exemptions:\n- {rule: a.b, reason: x, expires: 2027-02-30}", 2, "is not a date"),
        ("exemptions:\n- {rule: a.b, reason: x, expires: 01/02/2027}", 2, "YYYY-MM-DD"),
        ("ignore: ['!']", 1, "not a pattern"),
        ("ignore: [a]\nignore: [b]", 2, "set twice"),
        ("ignore: [a]\n---\nrules: {}", 3, "second document"),
        ("- a", 1, "must be a mapping"),
        ('"\\e[2J": 1', 1, "`\\x1b[2J`"),
    ],
)
def test_a_fault_is_refused_once_with_its_line_and_cause(text, line, words):
    with pytest.raises(CouldNotRun) as caught:
        load(text)
    (message,) = str(caught.value).splitlines()
    assert message.startswith(f".crdgate.yaml:{line}: ")
    assert words in message


def test_settings_that_would_go_unread_are_refused(tmp_path):
    with pytest.raises(CouldNotRun, match="Rename it"):
        load_settings(MemoryTree({".crdgate.yml": b"{}"}))
    (tmp_path / ".crdgate.yaml").symlink_to("gone")
    with pytest.raises(CouldNotRun, match="leads nowhere"):
        load_settings(FolderTree(tmp_path))


def test_ignore_reads_as_gitignore():
    settings = load("ignore: ['docs/**', '*.tmpl.yaml', '!keep.tmpl.yaml', ./top.yaml, old/]")
    ignored = ["docs/a/b.yaml", "x/a.tmpl.yaml", "top.yaml", "x/old/a.yaml", "docs/\udcff"]
    kept = ["x/docs/a.yaml", "keep.tmpl.yaml", "x/top.yaml", "old", ""]
    assert [path for path in ignored + kept if settings.ignores(path)] == ignored
    assert pickle.loads(pickle.dumps(settings)).ignores("top.yaml")


def test_the_published_schema_is_a_schema():
    Draft202012Validator.check_schema(settings_schema())


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("../crds@2", {"path": "../crds@2"}),
        ("git+https://u:p@h/r@release/1#a/b/", {"git": "https://u:p@h/r", "ref": "release/1", "path": "a/b"}),
        ("git+git@h:o/r.git@v1", {"git": "git@h:o/r.git", "ref": "v1", "path": ""}),
        ("git+ssh://git@h/r", {"git": "ssh://git@h/r", "path": ""}),
        ("git+/srv/r@main#crds", {"git": "/srv/r", "ref": "main", "path": "crds"}),
        ("oci://h:5000/c@1.2.3", {"helm": "oci://h:5000/c", "version": "1.2.3"}),
        ("oci://h:5000/c:1.2.3", {"helm": "oci://h:5000/c", "version": "1.2.3"}),
        ("helm+https://h/charts/c@^1", {"helm": "https://h/charts/c", "version": "^1"}),
        (f"https://h/c.yaml#sha256={DIGEST}", {"url": "https://h/c.yaml", "sha256": DIGEST}),
        ("snapshot:production", {"snapshot": "production"}),
    ],
)
def test_every_source_can_be_spelt_on_a_command_line(text, fields):
    assert parse_source(text) == CrdSource(**fields)


@pytest.mark.parametrize("text", ["", "git+", "git+x@", "oci://h/c", "helm+c@1", "snapshot:", "s3://h/c"])
def test_a_misspelt_source_is_told_its_form(text):
    with pytest.raises(CouldNotRun, match="Write it as"):
        parse_source(text)


@pytest.mark.parametrize("login", ["me:hunter2", "hunter2", "me:hun@ter2", "me:hun/ter2"])
def test_a_label_holds_no_credentials(login):
    assert CrdSource(git=f"https://{login}@h/r", ref="v1", path="crds").label == "https://h/r@v1#crds"
    assert CrdSource(url=f"https://{login}@h/c.yaml?token=hunter2").label == "https://h/c.yaml"
