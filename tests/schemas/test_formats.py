import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crdgate.core.syntax.times import parse_date, parse_date_time, parse_duration
from crdgate.schemas.formats import FORMATS, describe_format, format_checker

SECOND = 10**9
HOUR = 3600 * SECOND

# fmt: off
# Each format's accepted and refused values. The last test asks a real server about them all.
VALUES = {
    "bsonobjectid": (["507F1F77BCF86CD799439011"], ["", "507f1f77bcf86cd79943901"]),
    "byte": (["YQ==", "+/+/YWI="], ["", "YQ", "YQ==\n", "-_-_", "Y===", "===="]),
    "cidr": (
        ["010.0.0.1/032", "::/0", "00001::/128", "::ffff:1.2.3.4/120"],
        ["10.0.0.0", "10.0.0.0/33", "10.0.0.0/+8", "::/129", "1.2.3.4/"],
    ),
    "creditcard": (["card 4111-1111-1111-1111!", "378282246310005"], ["4111111111111112", "0000000000000000", ""]),
    "date": (["0000-02-29", "2024-02-29"], ["1900-02-29", "2025-1-31", "2025-01-31\n", "202\u0663-01-31"]),
    "date-time": (
        ["2025-01-31t09:30:00z", "2025-01-31T09:30:00x5+99:99", "2025-01-31T09:30:00ZTrailing"],
        ["", "2025-01-31T09:30:00", "2025-01-31 09:30:00Z", "2025-01-31T23:59:60Z", "2025-01-31T9:30:00Z"],
    ),
    "duration": (
        ["0", "-.5h", "3 days", "P1DT2H", "about 5 MINUTES or so", "1\u03bcs", "99999999999w"],
        ["", "5", "00", "1y", "1 month", "2 hrs", "9223372036854775808ns"],
    ),
    "email": (
        ["a@b", "A. B (c) <a@b>", '"a b"@c', "team: a@b;", "a@ b (c (d))", "a@[::1]", "\xe9@\xe9", "A =?x?q?a?= <a@b>"],
        ["", "a..b@c", "a@b.", "a @b", '""@b', "a@b, c@d", "team:;", "a@b (c", "a@[b]", "=?x?q?a?= <a@b>"],
    ),
    "hexcolor": (["abc", "#A0b1C2"], ["#abcd", "#abc\n"]),
    "hostname": (
        ["a-", "a-b", "my-host.example", "a+b.co", "\u20ac.\u4e2d\u6587", "a" * 63],
        ["", "my-host", "a.b", "example.com.", "a.k8s", "1.2.3.4", "a_b.com", "a" * 64, "\xe9" * 32 + ".com"],
    ),
    "ipv4": (["001.2.3.4", "::ffff:1.2.3.4"], ["1.2.3", "1.2.3.256", "::1", "1.2.3.4\n", "1.2.3.\u0663"]),
    "ipv6": (
        ["::", "1:2:3:4:5:6:7::", "::1.2.3.4"],
        ["1.2.3.4", "fe80::1%eth0", "00001::", "::01.2.3.4", "1::2::3", ":::", "1:2:3:4:5:6:7::8"],
    ),
    "isbn": (["0-8044-2957-X", "978 0321751041"], ["080442957x", "9780321751042"]),
    "isbn10": (["0321751043"], ["0321751044", "9780321751041"]),
    "isbn13": (["9780321751041"], ["0321751043", "978\v0321751041"]),
    "mac": (["0000.5e00.5301", "00-00-5E-00-53-01-02-03"], ["00005e005301", "00:00-5e:00:53:01", "0:0:5e:0:53:1"]),
    "password": (["", "\n"], []),
    "rgbcolor": (["rgb( 0 ,\t25,255 )"], ["rgb(0,0,256)", "rgb(01,0,0)", "RGB(0,0,0)"]),
    "ssn": (["123 45-6789"], ["123456789"]),
    "uri": (
        ["*", "/a b", "a:%zz", "//a b", "/?%zz", "x://u@v@h:1:2", "x://[fe80::1%25e%20n]:80", "x://%c3%a9"],
        ["", "example.com", "/%zz", "x://a b", "x://h#f", "x://h:port", "x://[1.2.3.4]", "x://[::1", "x://%41", "/\t"],
    ),
    "uuid": (["F47AC10B58CC0372C5670E02B2C3D479"], ["{f47ac10b-58cc-4372-a567-0e02b2c3d479}"]),
    "uuid3": (["6fa459ea-ee8a-3ca4-094e-db77e160355e"], ["6fa459ea-ee8a-4ca4-894e-db77e160355e"]),
    "uuid4": (["f47ac10b-58cc-4372-B567-0e02b2c3d479"], ["f47ac10b-58cc-4372-c567-0e02b2c3d479"]),
    "uuid5": (["886313e1-3b8a-5372-9b90-0c9aee199e5d"], ["886313e1-3b8a-5372-7b90-0c9aee199e5d"]),
    "k8s-short-name": (["0", "a" * 63], ["", "A", "a-", "a.b", "a" * 64]),
    "k8s-long-name": (["a.b-c", "a" * 253], ["a..b", "a.-b", "a.", "a" * 254]),
}
# fmt: on


@pytest.mark.parametrize("name", VALUES)
def test_odd_values_are_validated_as_on_the_server(name):
    accepted, refused = VALUES[name]
    assert list(filter(format_checker(name, minor=35), accepted + refused)) == accepted


def test_the_table_covers_every_format():
    assert {name.replace("-", "") for name in VALUES} == set(FORMATS)


@pytest.mark.parametrize("name", ["int32", "url", "Date", "date_time", "k8s-short-name", "k8s-long-name"])
def test_a_format_that_kubernetes_1_34_ignores_has_no_checker(name):
    assert format_checker(name, minor=34) is None


@pytest.mark.parametrize("name", VALUES)
def test_the_example_in_a_description_is_valid(name):
    assert format_checker(name, minor=35)(describe_format(name).split(", such as ")[1])


@pytest.mark.parametrize(
    ("parse", "text", "nanoseconds"),
    [
        (parse_duration, "-1.5h", -3 * HOUR // 2),
        (parse_duration, "1w 2 Days", 9 * 24 * HOUR),
        (parse_duration, "-1.5d", 5 * 24 * HOUR),
        (parse_duration, "-9223372036854775808ns", -(2**63)),
        (parse_duration, "9223372036854775807ns1ns", -(2**63)),
        (parse_date, "1970-01-02", 24 * HOUR),
        (parse_date, "0000-01-01", -62_167_219_200 * SECOND),
        (parse_date_time, "1970-01-01T02:00:01,1234567899+02:00", 1_123_456_789),
        (parse_date_time, "1969-12-31T23:00:00-02:00", HOUR),
        (parse_date_time, "1970-01-01T1:00:00", HOUR),
    ],
)
def test_times_are_parsed_to_nanoseconds(parse, text, nanoseconds):
    assert parse(text) == nanoseconds


@pytest.mark.parametrize("text", ["2025-01-31t09:30:00z", "2025-02-30T09:30:00Z", "2025-01-31T09:30:00+25:00"])
def test_a_time_that_go_cannot_parse_is_a_value_error(text):
    with pytest.raises(ValueError):
        parse_date_time(text)


@given(st.text(st.sampled_from('019afhsTZ .:-/%@[]()<>"\\=?\0\xb2\udc80')))
def test_any_text_gets_a_verdict(text):
    assert all(isinstance(form.check(text), bool) for form in FORMATS.values())


def test_very_long_numbers_are_validated_like_short_ones():
    assert FORMATS["ipv4"].check("0" * 10_000 + "1.2.3.4")
    assert not FORMATS["cidr"].check("1.2.3.4/" + "9" * 10_000)
    assert parse_duration("0" * 10_000 + "1s") == SECOND


def test_a_real_server_refuses_the_same_values(apiserver):
    fields = {name: {"type": "array", "items": {"type": "string", "format": name}} for name in VALUES}
    schema = {"openAPIV3Schema": {"type": "object", "properties": fields}}
    spec = {
        "group": "formats.example.com",
        "scope": "Cluster",
        "names": {"kind": "Sample", "plural": "samples"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    header = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    apiserver.install_crd({**header, "metadata": {"name": "samples.formats.example.com"}, "spec": spec})
    minor = int(apiserver.client.get("/version").json()["minor"].rstrip("+"))

    values = {name: accepted + refused for name, (accepted, refused) in VALUES.items()}
    sample = {"apiVersion": "formats.example.com/v1", "kind": "Sample", "metadata": {"name": "odd"}, **values}
    causes = apiserver.dry_run(sample).json()["details"]["causes"]
    places = (re.fullmatch(r"(.+)\[(\d+)\]", cause["field"]).groups() for cause in causes)

    checkers = {name: check for name in values if (check := format_checker(name, minor))}
    expected = {(name, value) for name, check in checkers.items() for value in values[name] if not check(value)}
    assert {(name, values[name][int(index)]) for name, index in places} == expected
