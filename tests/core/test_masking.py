import base64
import json

import pytest

from crdgate.core.credentials import in_source, is_secret_name
from crdgate.core.errors import CouldNotRun
from crdgate.core.masking import Masker, Secrets, blank, mask, secret_values


def b64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    "text",
    [
        "url: https://bot:hunter2@h/r",
        "url: https://hunter2@h/r",
        "url: redis://:hunter2/hunter2@h/0",
        "- https://h/x.yaml?ref=v1&token=hunter2",
        "- https://h/x?X-Amz-Signature=hunter2&sig=hunter2&private_token=hunter2",
        "url: jdbc:postgresql://h/db?user=a&password=hunter2",
        "db: me:hunter2@tcp(h)/db",
        "db: Server=h;Password=hunter2;User Id=me",
        "password: hunter2 hunter2, hunter2 # hunter2",
        "password:hunter2",
        "secretKey: hunter2",
        "# adminPassword: hunter2",
        "example.com/api-key: hunter2",
        "password: hunter2\n  hunter2",
        "password:\n  hunter2",
        "password: 'it''s\n  hunter2'",
        'password: "hunter2\nnext: "x"',
        'password: "a\\" hunter2"',
        "password: !!str &a hunter2",
        "- privateKey: |-\n    a: hunter2\n\n    # hunter2\n",
        "password: {value: hunter2}",
        "passwords:\n  admin: hunter2",
        "tokens:\n- hunter2\n- hunter2",
        "tokens: [hunter2,\n  hunter2]",
        "shared: &pw hunter2\npassword: *pw",
        "auth: {user: me, password: hunter2}",
        '{"clientSecret":"hunter2","a":1}',
        'config: "{\\"password\\": \\"hunter2\\"}"',
        'values: "a: 1\\napiKey: hunter2\\nb: 2"',
        "values: |\n  auth:\n    rootPassword: hunter2\n",
        "- name: DB_PASSWORD\n  value: hunter2",
        "- name: DB_PASSWORD # note\n  # note\n  value: >\n    hunter2\n    hunter2",
        "- value: hunter2\n  name: 'STRIPE_KEY'",
        "- name: PGPASSWORD\n  valeu: hunter2",
        "- name: DB_PASSWORD\nvalue: hunter2",
        "- name: DB_PASSWORD\n- value: hunter2",
        "- name: DB_PASSWORD\n    value: hunter2",
        "- name: TOKEN\n  valueFrom:\n    secretKeyRef: {name: a, key: b}\n  value: hunter2",
        "[{name: A, value: b}, {value: hunter2, name: DB_PASS}]",
        json.dumps([{"name": "API_TOKEN", "value": "hunter2"}], indent=2),
        json.dumps([{"value": "hunter2", "name": "API_TOKEN"}], separators=(",", ":")),
        "- name: postgresql.auth.password\n  forceString: true\n  value: hunter2",
        "- {op: add, path: /spec/password, value: hunter2}",
        "- DB_PASSWORD=hunter2 hunter2",
        "literals: [A=b, 'DB_PASSWORD=a hunter2', TOKEN=hunter2]",
        'command: export SECRET_KEY="a hunter2" && run --password=hunter2 --api-key hunter2',
        "- --password\n- hunter2",
        'args: ["--token", "hunter2", "--set", "db.password=hunter2"]',
        "ini: |\n  password = hunter2",
        "run: curl -u me:hunter2 -H 'Authorization: Bearer hunter2'",
        "pem: |\n  -----BEGIN RSA PRIVATE KEY-----\n  hunter2\n  -----END RSA PRIVATE KEY-----",
    ],
)
def test_a_credential_in_source_text_is_masked_and_all_else_keeps_its_column(text):
    masked = blank(text, in_source(text))
    assert "hunter2" not in masked
    assert all(after in (before, "*", " ") for before, after in zip(text, masked, strict=True))
    assert masked.count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "secretName: tls\nexistingSecret: db\nautomountServiceAccountToken: maybe\ntopologyKey: zone",
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: db-password\n      key: password\n"
        "- name: COLOUR\n  value: blue",
        "- {name: DB_PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}\n- {name: A, value: blue}",
        "- name: A\n  value: blue\n- name: DB_PASSWORD",
        "- name: PASSWORD_FILE\n  value: /run/db\n- --token-file=/run/token\n- --password-stdin\n- --verbose",
        "secret:\n  secretName: tls\n  defaultMode: 256\nimagePullSecrets:\n- name: registry",
        "password:\n  name: db\n  key: password\nauth:\n  enabled: true\n  username: me",
        "password: ${DB_PASSWORD}\ntoken: '{{ .Values.token }}'\nauth: false\nsecret: ''",
        "existingSecretPasswordKey: db\ntlsSecret: web\ntokenUrl: https://h/token\nsecretPasswordKey: db",
        "- ssh://git@h/r?ref=0123456789abcdef0123456789abcdef01234567\n- oci://h:5000/c@sha256:00\n- a/secret:v1",
        "- secretKey: password\n  remoteRef: {key: db, property: password}",
        "url: postgres://h:5432/db?sslmode=require",
    ],
)
def test_what_only_refers_to_a_secret_stays_readable(text):
    assert blank(text, in_source(text)) == text


@pytest.mark.parametrize("method", ["ssh", "token", "gcpserviceaccount", "OIDC"])
def test_an_auth_method_is_no_credential(method):
    line, message = f"auth: {method}  # how to sign in", f'spec.git.auth is "{method}"'
    assert (blank(line, in_source(line)), mask(message)) == (line, message)
    assert not list(secret_values({"spec": {"auth": method}}))
    assert list(secret_values({"auth": "hunter2", "password": method})) == ["hunter2", method]
    assert list(secret_values({"kind": "Secret", "stringData": {"auth": method}})) == [method]
    assert mask(f'spec.auth is "{method}-hunter2"') == 'spec.auth is "***"'


@pytest.mark.parametrize("switch", ["required", "optional", "Enabled", "disabled"])
def test_a_switch_is_no_credential(switch):
    assert not in_source(f"httpTokens: {switch}")
    assert not list(secret_values({"metadataOptions": {"httpTokens": switch}}))


def test_only_the_value_is_masked():
    text = "- {name: DB_PASSWORD, value: hunter2, x: 1}\n- https://me:hunter2@h/r?ref=v1\n- password: a\n  user: me"
    shown = "- {name: DB_PASSWORD, value: ***    , x: 1}\n- https://***       @h/r?ref=v1\n- password: *\n  user: me"
    assert blank(text, in_source(text)) == shown


@pytest.mark.parametrize("name", ["apiKey", "AWS_SECRET_ACCESS_KEY", "DB_PASSWORD_2", "secret_key_base", "SENTRY_DSN"])
def test_names_of_credentials(name):
    assert is_secret_name(name)


def test_a_message_loses_its_credentials_and_keeps_its_words():
    assert str(CouldNotRun("cannot fetch https://me:pw@h/r?token=a&ref=v1.")) == (
        "cannot fetch https://***@h/r?token=***&ref=v1."
    )
    assert mask('spec.password is "ab", which is too short') == 'spec.password is "***", which is too short'
    prose = "cannot read the token: no such file. Give --token or use Basic authentication."
    assert mask(prose) == prose


VALUE = "Tr0ub4dor&3<\"x'y>é-horse"


@pytest.mark.parametrize(
    "shown",
    [
        VALUE,
        VALUE.upper(),
        VALUE.lower(),
        json.dumps(VALUE)[1:-1],
        VALUE.replace("'", "''"),
        b64(VALUE),
        b64(b64(VALUE)),
        b64(VALUE.upper()),
        b64(f"me:{VALUE}"),
        b64(f"user:{VALUE}")[:17],
        b64(VALUE).lower().rstrip("="),
        VALUE[:9],
    ],
)
@pytest.mark.parametrize("end", ['"', "…"])
def test_a_known_value_is_masked_in_any_form(shown, end):
    masker = Masker(lambda: Secrets(held=[VALUE]))
    assert masker.text(f'a is "{shown}{end}, which is wrong') == f'a is "***{end}, which is wrong'


def test_a_value_that_is_cut_short_is_masked_however_little_is_left():
    assert Masker(lambda: Secrets(held=[VALUE])).text('is "a-Tr0u…') == 'is "a-***…'


def test_a_word_that_ends_a_password_is_left_in_other_names():
    masker = Masker(lambda: Secrets(used=["prom-operator"]))
    assert masker.text("nvidia-gpu-operator/values.yaml has prom-operator") == "nvidia-gpu-operator/values.yaml has ***"


def test_trivial_values_leave_messages_readable():
    held = ["true", "1", "shop", "west", "monitoring", "shop-eu1", "apiVersion: v1\nkind: Config\n", "https://h/a1b2"]
    masker = Masker(lambda: Secrets(held, used=["true", "1", "shop", "late"], names=["shop", "monitoring", "shop-eu1"]))
    text = 'In shop, shop-eu1 and monitoring, 1 template is "true", not "west" or "https://h": apiVersion: v1'
    assert masker.text(text) == text
    assert masker.text('"late" is wrong') == '"***" is wrong'
    assert masker.line("when: late") == "when: late"


SECRET = {"kind": "Secret", "metadata": {"name": "db"}, "data": {"a": b64("hunter2")}, "stringData": {"b": "1"}}
POD = {
    "env": [{"name": "DB_PASSWORD", "value": "a"}, {"name": "COLOUR", "value": "blue"}],
    "args": ["--token", "b", "--port", 80, "https://me:c@h", "HUNTER2"],
    "secretName": "db",
}


def test_a_value_at_a_path_is_masked_by_where_it_stands_and_by_what_it_holds():
    masker = Masker(lambda: Secrets(held=list(secret_values(SECRET))))
    assert masker.value(SECRET) == SECRET | {"data": {"a": "***"}, "stringData": {"b": "***"}}
    assert [masker.value(POD, ("env", index, "value")) for index in range(3)] == ["***", "blue", None]
    assert masker.value(POD, ("args",)) == ["--token", "***", "--port", 80, "***", "***"]
    assert masker.value(POD, ("secretName",)) == "db"
