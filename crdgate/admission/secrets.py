"""A slip in YAML can turn part of a Secret's value into a key, so a Secret's odd keys are not shown either."""

import dataclasses
import re

from crdgate.admission.suggest import nearest
from crdgate.core.findings import Problem, format_path

_FIELDS = ("data", "stringData", "type", "immutable", "metadata", "spec", "labels", "annotations", "name", "namespace")
_is_key = re.compile(r"[-._a-zA-Z0-9]+").fullmatch


def without_secret_keys(problem: Problem) -> Problem:
    path = problem.path
    if len(path) == 1 and problem.rule == "admission.unknown-field" and not nearest(str(path[0]), _FIELDS):
        stand_in = "A key"
    elif len(path) > 1 and path[0] in ("data", "stringData") and not _is_key(str(path[1])):
        stand_in = f"An entry of {path[0]}"
    else:
        return problem
    message = problem.message.replace(format_path(path), stand_in, 1)
    advice = "Check this line's quotes and indentation." if str(path[-1]) in problem.help else problem.help
    return dataclasses.replace(problem, message=message, help=advice, field=path[:-1] or ("data",), secret=True)
