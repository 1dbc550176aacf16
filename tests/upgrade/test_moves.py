import pytest

from crdgate.schemas.model import Schema
from crdgate.upgrade.moves import NewPath, find_move


def text(description=""):
    return {"type": "string", "description": description}


def number(description=""):
    return {"type": "integer", "description": description}


def group(**fields):
    return {"type": "object", "properties": fields}


def many(item):
    return {"type": "array", "items": item}


def keyed(item):
    return {"type": "object", "additionalProperties": item}


def path(dotted):
    return ("spec", *(int(step) if step.isdigit() else step for step in dotted.split(".")))


def move(field, value, old, new):
    return find_move(path(field), value, Schema(group(spec=old)), Schema(group(spec=new)))


def candidates(*fields):
    return NewPath(None, tuple(map(path, fields)))


TLS = group(secretName=text(), minVersion=text())
CERTIFICATE = {"secretName": "cache-tls"}
COUNT = "How many copies of each shard run."
ZONE = text("The zone in which the pods are placed.")


@pytest.mark.parametrize(
    ("field", "value", "old", "new", "to"),
    [
        ("tls", CERTIFICATE, group(tls=TLS), group(networking=group(tls=TLS)), "networking.tls"),
        ("net.tls", CERTIFICATE, group(net=group(tls=TLS)), group(net=group(), tls=TLS), "tls"),
        ("tlsConfig", CERTIFICATE, group(tlsConfig=TLS), group(tls=TLS), "tls"),
        ("tlsSecret", "a", group(tlsSecret=text()), group(tls=group(secret=text())), "tls.secret"),
        ("labels", "a", group(labels=text()), group(metadata=group(labels=text())), "metadata.labels"),
        ("size", 3, group(size=number(f"Size {COUNT}")), group(copies=number(f"Copies {COUNT}")), "copies"),
        ("a.2.zone", "x", group(a=many(group(zone=ZONE))), group(a=many(group(at=group(zone=ZONE)))), "a.2.at.zone"),
        ("a.k.zone", "x", group(a=keyed(group(zone=ZONE))), group(a=keyed(group(at=group(zone=ZONE)))), "a.k.at.zone"),
        ("size", 3, group(size=number()), group(copies=number("Replaces `size`.")), "copies"),
    ],
)
def test_a_clear_move_is_found(field, value, old, new, to):
    assert move(field, value, old, new) == NewPath(path(to))


@pytest.mark.parametrize(
    "notice",
    ["Deprecated: use `spec.scale.copies` instead.", "Deprecated in favor of Scale.Copies.", "It was moved to copies."],
)
def test_a_deprecation_notice_may_name_a_place_that_existed(notice):
    scale = group(copies=number())
    assert move("size", 3, group(size=number(notice), scale=scale), group(scale=scale)).to == path("scale.copies")


def test_a_place_with_its_own_meaning_is_no_destination():
    assert move("tls", CERTIFICATE, group(tls=TLS, admin=group(tls=TLS)), group(admin=group(tls=TLS))) == NewPath()


def test_a_move_never_enters_or_leaves_a_list():
    flat, listed = group(tls=TLS, ports=many(group())), group(ports=many(group(tls=TLS)))
    assert move("tls", CERTIFICATE, flat, listed) == NewPath()
    assert move("ports.0.tls", CERTIFICATE, listed, flat) == NewPath()


def test_a_move_never_crosses_into_status():
    old, new = group(spec=group(tls=TLS), tls=TLS), group(spec=group(), status=group(tls=TLS))
    for field in (("spec", "tls"), ("tls",)):
        assert find_move(field, CERTIFICATE, Schema(old), Schema(new)) == NewPath()


@pytest.mark.parametrize(
    "place",
    [group(minVersion=text()), group(secretName=number()), group(secretName={**text(), "enum": ["other"]}), text()],
)
def test_a_place_that_would_not_keep_the_value_is_only_a_candidate(place):
    assert move("tls", CERTIFICATE, group(tls=TLS), group(net=group(tls=place))) == candidates("net.tls")


def test_equal_places_are_suggested_three_at_most():
    new = group(**{name: group(tls=TLS) for name in "abcd"})
    assert move("tls", CERTIFICATE, group(tls=TLS), new) == candidates("a.tls", "b.tls", "c.tls")


def test_two_fields_are_never_moved_to_one_place():
    old = group(a=group(tls=TLS), b=group(tls=TLS))
    assert move("a.tls", CERTIFICATE, old, group(a=group(), b=group(), tls=TLS)) == candidates("tls")


def test_fields_that_were_folded_into_one_are_not_moved():
    folded = text("Deprecated: use image instead.")
    assert move("tag", "v1", group(tag=folded, sha=folded, image=text()), group(image=text())) == candidates("image")


@pytest.mark.parametrize(
    ("before", "after"), [("waitSeconds", "waitMillis"), ("disableCache", "enableCache"), ("token", "tokenFile")]
)
def test_a_change_of_unit_sense_or_form_is_not_moved(before, after):
    old = group(**{before: number(f"Deprecated: use {after} instead.")})
    assert move(before, 1, old, group(**{after: number()})) == candidates(after)


def test_a_second_workload_does_not_inherit_the_fields_of_the_first():
    assert move("zone", "a", group(zone=ZONE), group(exporter=group(zone=ZONE))) == candidates("exporter.zone")


def test_a_new_use_of_a_known_structure_has_its_fields_in_its_own_right():
    console = group(zone=ZONE, image=text(), port=number(), title=text())
    old = group(router=group(zone=ZONE), console=console)
    new = group(router=group(console=console), console=console)
    assert move("router.zone", "a", old, new) == candidates("router.console.zone")


def test_a_shared_type_in_another_branch_is_not_moved_to():
    new = group(disk=group(), mirror=group(zone=ZONE))
    assert move("disk.zone", "a", group(disk=group(zone=ZONE)), new) == candidates("mirror.zone")


def test_a_description_that_came_with_the_type_proves_no_rename():
    reference = text("LocalObjectReference locates an object inside the same namespace.")
    assert move("licence", "a", group(licence=reference), group(theme=reference)) == candidates("theme")


def test_plain_values_with_like_names_are_not_taken_for_one():
    old, new = group(ssoConfig=text("Whether the settings are sound.")), group(sso=text("The phase of the pod."))
    assert move("ssoConfig", "ok", old, new) == candidates("sso")


def test_a_common_name_with_another_meaning_is_not_even_suggested():
    old = group(name=text("Prefix of every pod."))
    assert move("name", "a", old, group(licence=group(name=text("The Secret that holds the key.")))) == NewPath()


def test_a_dissolved_parent_points_to_where_its_fields_went():
    assert move("net", {"tls": CERTIFICATE}, group(net=group(tls=TLS)), group(tls=TLS)) == candidates("tls")


def test_a_twin_that_existed_is_suggested_but_never_fixed():
    login = group(issuer=text(), client=text(), scopes=text(), groups=text())
    old, new = group(dex=login, sso=group(dex=login)), group(sso=group(dex=login))
    assert move("dex", {"issuer": "a"}, old, new) == candidates("sso.dex")
