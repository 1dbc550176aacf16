"""Types and static costs. The real API server confirms each verdict, and each cost to the unit."""

import pytest

from crdgate.admission.crds.declarations import Declarations
from crdgate.cel.errors import CelCompileError
from crdgate.cel.typecheck import analyse
from tests.admission.test_crds import build
from tests.support.apiserver import CRDS, refused

TEXT = {"type": "string", "maxLength": 20}
SCHEMA = {
    "type": "object",
    "properties": {
        "text": TEXT,
        "namespace": TEXT,
        "max-age": {"type": "string", "format": "duration"},
        "count": {"type": "integer"},
        "port": {"x-kubernetes-int-or-string": True},
        "names": {"type": "array", "maxItems": 7, "items": TEXT},
        "labels": {"type": "object", "maxProperties": 3, "additionalProperties": TEXT},
        "one": {"type": "object"},
        "other": {"type": "object"},
    },
}
WELL_TYPED = [
    "has(self.text) && self.count < 1.5",
    "self.namespace == self.__namespace__",
    "self.max__dash__age < duration('1h30m')",
    "type(self.port) == int ? self.port > 0 : self.port.endsWith('%')",
    "self.names.all(a, self.names.exists_one(b, a == b))",
    "self.names.map(a, a + '.').filter(a, a.contains('x')).size() > 0",
    "self.labels.all(k, v, k.matches('^a+$') && v.lowerAscii() in self.names)",
    "self.labels.transformMap(k, v, v.size()).size() == 1",
    "self.names.join(', ').replace('a', 'bb').split(',').size() < 3",
    "self.?text.optMap(a, a.size()).orValue(0) > 0",
    "sets.contains(self.names + [], ['a']) || self.names.isSorted()",
    "cidr(self.text).containsIP(self.names[0]) || quantity(self.text) == quantity('1')",
    "'%s %d'.format([self.text, self.count]) != ''",
    "!format.dns1123Label().validate(self.text).hasValue()",
]
ILL_TYPED = {
    "self.txt == ''": "no field `txt`",
    "text == ''": "no variable `text`",
    "self.count == '1'": "`int == string` is not defined",
    "self.count + 1.0 > 0.0": "`int + double` is not defined",
    "self.text == null": "`string == null` is not defined",
    "self.one == self.other": "`object == object` is not defined",
    "self.text.length() > 0": "no function `length`",
    "self.text.all(c, true)": "needs a list or a map",
    "self.names.all(a, a)": "must be bool, not string",
    "self.count in [1, 'a']": "may not mix int with string",
    "self.text.matches('(?=a)')": "regular expression is not valid",
    "self.max__dash__age < duration('1d')": "not a valid duration",
    "'%s %s'.format([self.text]) == ''": "2 places for 1 values",
    "has(self.labels['a'])": "has() takes a field",
}
LIMIT = 10_000_000


def analysed(source):
    subject = Declarations(34).of(SCHEMA).declared
    return analyse(source, {"self": subject.type}, subject, 33)


def answer(apiserver, source, runs):
    items = SCHEMA | {"x-kubernetes-validations": [{"rule": source}]}
    crd = build({"type": "array", "maxItems": runs, "items": items})
    crd["metadata"]["name"], crd["spec"]["group"] = "queues.typecheck.example.com", "typecheck.example.com"
    reply = apiserver.client.post(CRDS, json=crd, params={"dryRun": "All"})
    return reply.json()["message"] if refused(reply) else ""


@pytest.mark.parametrize("source", WELL_TYPED)
def test_the_estimate_puts_the_limit_where_the_real_server_does(apiserver, source):
    analysis = analysed(source)
    assert str(analysis.type) == "bool"
    assert answer(apiserver, source, LIMIT // analysis.cost) == ""
    assert "exceeds budget" in answer(apiserver, source, LIMIT // analysis.cost + 1)


@pytest.mark.parametrize(("source", "reason"), ILL_TYPED.items())
def test_an_ill_typed_expression_is_refused_with_its_reason(source, reason):
    with pytest.raises(CelCompileError) as caught:
        analysed(source)
    assert reason in str(caught.value)


@pytest.mark.parametrize("source", ILL_TYPED)
def test_the_real_server_cannot_compile_it_either(apiserver, source):
    assert "compilation failed" in answer(apiserver, source, 1)
