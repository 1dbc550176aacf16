import pytest

from crdgate.admission.consequences import consequence_of
from crdgate.admission.outcome import Dropped, Outcome
from crdgate.admission.problems import describe
from crdgate.schemas.model import Schema

CERTIFICATE = {"secretName": "cache-tls"}
PLAINTEXT = "would run without TLS, in plaintext"


def lose(field, value, **context):
    return consequence_of(tuple(field.split(".")), value, **context)


@pytest.mark.parametrize(
    ("field", "value", "topic"),
    [
        ("spec.tls", CERTIFICATE, "tls"),
        ("spec.networking", {"tls": CERTIFICATE}, "tls"),
        ("spec.tls", [{"hosts": ["shop.example.com"]}], "tls"),
        ("spec.tlsConfig", CERTIFICATE, "tls"),
        ("spec.enableTLS", True, "tls"),
        ("spec.tls.enabled", True, "tls"),
        ("spec.security.authentication", {"type": "scram"}, "authentication"),
        ("spec.storage.encrypted", True, "encryption"),
        ("spec.networkPolicy", {"enabled": True}, "network-policy"),
        ("spec.backups", {"schedule": "@daily"}, "backup"),
        ("spec.volumeClaimTemplates", [{"spec": {"size": "1Gi"}}], "persistence"),
    ],
)
def test_losing_a_whole_feature_is_said_plainly(field, value, topic):
    loss = lose(field, value)
    assert loss.topic == topic
    assert loss.effect.startswith("would run without")


@pytest.mark.parametrize(
    ("field", "value", "label"),
    [
        ("spec.backup.retentionDays", 90, "backup"),
        ("spec.tls.minVersion", "1.3", "TLS"),
        ("spec.exporter.tls", CERTIFICATE, "TLS"),
        ("spec.exporter", {"tls": CERTIFICATE}, "TLS"),
        ("spec.storageClassName", "fast", "persistence"),
        ("spec.persistentVolumeClaimRetentionPolicy", {"whenDeleted": "Retain"}, "persistence"),
    ],
)
def test_losing_a_setting_or_one_part_is_reported_as_partial(field, value, label):
    assert lose(field, value).effect == f"would lose part of its {label} settings"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("spec.tls", {"enabled": False, **CERTIFICATE}),
        ("spec.tls", {"disabled": True, **CERTIFICATE}),
        ("spec.tls", {"mode": "DISABLE"}),
        ("spec.tls", {"insecureSkipVerify": True}),
        ("spec.tls.insecureSkipVerify", True),
        ("spec.disableTLS", True),
        ("spec.tls", {}),
        ("spec.tls", None),
        ("spec.auth", {"type": "none"}),
        ("spec.author", "me"),
        ("spec.ttls", [1]),
        ("spec.tolerations", [{"key": "backup"}]),
        ("spec.scheduling", {"nodeSelector": {"backup": "yes"}}),
        ("spec.podLabels", {"tls": "yes"}),
        ("spec.resources", {"requests": {"ephemeral-storage": "1Gi"}}),
        ("status.tls", CERTIFICATE),
    ],
)
def test_what_protected_nothing_has_no_consequence(field, value):
    assert lose(field, value) is None


def test_a_feature_that_is_still_set_elsewhere_is_not_called_lost():
    loss = lose("spec.tlsConfig", CERTIFICATE, kept={"spec": {"tls": CERTIFICATE}})
    assert loss.effect == "would lose part of its TLS settings"


def test_the_settings_beside_a_lost_switch_do_not_keep_the_feature_on():
    assert lose("spec.tls.enabeld", True, intended="enabled", kept={"spec": {"tls": CERTIFICATE}}).effect == PLAINTEXT


def unknown(name, value):
    spec = {"type": "object", "properties": {"tls": {"type": "object"}, "replicas": {"type": "integer"}}}
    root = Schema({"type": "object", "properties": {"spec": spec}})
    [problem] = describe(Outcome({"spec": {}}, [Dropped(("spec", name), value, root.child("spec"))]), "Cache", root)
    return problem


def test_an_unknown_field_leads_with_its_consequence():
    problem = unknown("tsl", CERTIFICATE)
    assert problem.message.startswith(f"This Cache {PLAINTEXT}: spec.tsl is not a field of Cache.")
    assert (problem.consequence, problem.help) == ("tls", "Did you mean `tls`?")


def test_any_other_unknown_field_is_reported_without_one():
    problem = unknown("replica", 3)
    assert problem.message.startswith("spec.replica is not a field of Cache.")
    assert problem.consequence is None
