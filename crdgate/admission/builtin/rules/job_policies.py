"""When a Job fails, succeeds or replaces a pod, and the limits of an Indexed Job."""

import re

from crdgate.admission.builtin.rules.feature_gates import kept
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.table import choice, each, fits, struct
from crdgate.admission.messages import show
from crdgate.core.syntax import names

_MANY = 100_000
_is_interval = re.compile(r"\+?0*([0-9]{1,10})(?:-\+?0*([0-9]{1,10}))?").fullmatch


def check_job_policies(spec: Field) -> None:
    per_index, most_failed = kept(spec["backoffLimitPerIndex"]), kept(spec["maxFailedIndexes"])
    success, failure = kept(spec["successPolicy"]), kept(spec["podFailurePolicy"])
    per_index.at_least(0)
    if most_failed.given and not per_index.given:
        per_index.require("maxFailedIndexes needs it.")
    if spec["completionMode"].value != "Indexed":
        for field in (per_index, most_failed, success):
            if field.given:
                field.forbid("unless completionMode is Indexed")
    elif (completions := spec["completions"]).given:
        high = completions.value > _MANY and per_index.given
        spec["parallelism"].between(0, 10_000 if high else _MANY)
        most_failed.between(0, 10_000 if high else min(_MANY, completions.value))
        if high and not most_failed.given:
            most_failed.require(f"backoffLimitPerIndex needs it with more than {_MANY} completions.")
        if success.given:
            success["rules"].require()
            each(lambda rule: _check_success_rule(rule, completions.value), most=20)(success["rules"])
    else:
        completions.require("An Indexed Job needs a number of completions.")
    each(lambda rule: _check_failure_rule(rule, spec), most=20)(failure["rules"])
    if (replacement := kept(spec["podReplacementPolicy"])).given:
        replacement.one_of("Failed" if failure.given else "TerminatingOrFailed Failed", required=True)


def _check_success_rule(rule: Field, completions: int) -> None:
    indexes, count = rule["succeededIndexes"], rule["succeededCount"]
    if not (indexes.given or count.given):
        rule.refuse("needs succeededIndexes or succeededCount", "Add one of the two.")
    total = _count_indexes(indexes.value, completions) if indexes.given else completions
    if total is None:
        complaint = f"is {show(indexes.value)}, but must list rising indexes below {completions}"
        indexes.refuse(complaint, 'Write indexes and ranges, such as "0,2-4".')
    else:
        count.between(0, total)


def _count_indexes(text: str, completions: int) -> int | None:
    total, last = 0, -1
    for part in text.split(",") if text else ():
        if not (match := _is_interval(part)):
            return None
        first, end = int(match[1]), int(match[2] or match[1])
        if not last < first <= end < completions or (match[2] and first == end):
            return None
        total, last = total + end - first + 1, end
    return total


def _check_failure_rule(rule: Field, spec: Field) -> None:
    _FAILURE_RULE(rule)
    if rule["action"].value == "FailIndex" and not spec["backoffLimitPerIndex"].given:
        rule["action"].refuse("may be FailIndex only with backoffLimitPerIndex", "Add that, or use FailJob.")
    if rule["onExitCodes"].given == bool(rule["onPodConditions"]):
        rule.refuse("needs exactly one of onExitCodes or onPodConditions", "Give each a rule of its own.")
    name, pod = rule["onExitCodes"]["containerName"], spec["template"]["spec"]
    if name.given and name.value not in [item["name"].value for item in (*pod["containers"], *pod["initContainers"])]:
        name.refuse(f"is {show(name.value)}, but the pod has no such container", "Name one of its containers.")


def _check_exit_codes(requirement: Field) -> None:
    codes = requirement["values"]
    if len(codes) > 255 or (codes and codes.value != sorted(codes.value)):
        codes.refuse("must hold at most 255 exit codes, in rising order", "Sort them.")
    seen = set()
    for code in codes:
        if code.value in seen:
            code.refuse(f"is {code.value}, which is used twice", "Remove one of the two.")
        elif code.value == 0 and requirement["operator"].value == "In":
            code.refuse("may not be 0 with the operator In", "Remove it: 0 is no failure.")
        seen.add(code.value)


_FAILURE_RULE = struct(
    "action",
    action=choice("FailJob FailIndex Ignore Count"),
    onExitCodes=struct("operator values", _check_exit_codes, operator=choice("In NotIn")),
    onPodConditions=each(
        struct("type status", type=fits(names.qualified_name), status=choice("True False Unknown")), most=20
    ),
)
