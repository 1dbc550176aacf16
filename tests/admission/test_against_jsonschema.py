"""On the keywords that both share, the walker must agree with an independent JSON Schema validator."""

from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft4Validator

from crdgate.admission.validate import validate
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.model import Schema

NAMES, SIZES = st.sampled_from("abc"), st.integers(0, 3)


def typed(name, **optional):
    return st.fixed_dictionaries({"type": st.just(name)}, optional=optional)


def containers(inner):
    return (
        typed("array", items=inner, minItems=SIZES, maxItems=SIZES)
        | typed("object", properties=st.dictionaries(NAMES, inner), required=st.lists(NAMES, min_size=1, unique=True))
        | typed("object", additionalProperties=inner, maxProperties=SIZES)
        | st.dictionaries(st.sampled_from(["allOf", "anyOf", "oneOf"]), st.lists(inner, min_size=1, max_size=2))
        | st.fixed_dictionaries({"not": inner})
    )


SCALARS = (
    typed("boolean")
    | typed("integer", minimum=SIZES, maximum=SIZES, multipleOf=st.integers(1, 3))
    | typed("string", minLength=SIZES, maxLength=SIZES, pattern=st.just("^a"), enum=st.just(["a", "bb"]))
)
VALUES = st.recursive(
    st.booleans() | st.integers(-1, 4) | st.text("ab", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner),
    max_leaves=5,
)


@given(st.recursive(SCALARS, containers, max_leaves=5), st.lists(VALUES, min_size=5, max_size=5))
def test_the_walker_accepts_what_json_schema_accepts(schema, values):
    for value in values:
        assert (not validate(value, Schema(schema), KubeVersion())) == Draft4Validator(schema).is_valid(value)
