"""The simple JSON paths of a rule's fieldPath and of selectable fields."""

import re

from crdgate.admission.crds.faults import as_object
from crdgate.schemas.model import RawSchema

_STEP = re.compile(r"\.([^.\[\]]+)|\['((?:[^']|(?<=\\)')*)'\]")


def schema_at(path: str, schema: RawSchema, *, brackets: bool = True) -> RawSchema | None:
    """The schema of the field that `path` names, or None if the path is malformed or leads nowhere."""
    position = 0
    while position < len(path):
        step = _STEP.match(path, position)
        if step is None or not (step[1] or brackets):
            return None
        name = step[1] or re.sub(r"\\(['\\])", r"\1", step[2])
        if properties := schema.get("properties"):
            if name not in properties:
                return None
            schema = as_object(properties[name])
        elif schema.get("additionalProperties") is not None:
            schema = as_object(schema["additionalProperties"])
        else:
            return None
        position = step.end()
    return schema
