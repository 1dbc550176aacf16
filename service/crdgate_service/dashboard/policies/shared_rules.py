"""The rules that hold in every repository: crdgate's own, the built-in packs' and the organisation's."""

from dataclasses import replace
from functools import cache
from typing import Literal

from crdgate.backend.organisation import read_policy
from crdgate.backend.settings import Settings
from crdgate.core.errors import CouldNotRun
from crdgate.policy import builtin_packs
from crdgate.policy.descriptions import bound_policies, describe_packs
from crdgate.policy.explanations import explanations
from crdgate.policy.policy_set import deciding_pattern
from crdgate.report.rules import Rule, all_rules
from crdgate.source.inputs import from_paths

Origin = Literal["crdgate", "builtin", "organisation", "repository", "cluster", "unknown"]
Known = dict[str, tuple[Origin, Rule]]
_last_read: dict[tuple[str, ...], tuple[list[bytes], Known]] = {}


def shared_rules(settings: Settings) -> Known:
    return _bundled() | _organisations(settings)


def severity_of(rule: Rule, settings: Settings) -> str:
    return settings.rules.get(deciding_pattern(settings.rules, rule.id), rule.severity)


def stand_in(rule: str) -> tuple[Origin, Rule]:
    """For a policy that is defined elsewhere, as in a pull request or an old commit."""
    if rule.startswith("policy.cluster."):
        return "unknown", replace(_bundled()["policy.cluster"][1], id=rule)
    why = "A pack's rule is explained by the pack. Run `crdgate explain` with its id in the commit that has it."
    return "unknown", Rule(id=rule, summary="A rule of a policy pack.", why=why, fix="Do as the finding's help says.")


@cache
def _bundled() -> Known:
    own: Known = {rule.id: ("crdgate", rule) for rule in all_rules()}
    return own | {rule.id: ("builtin", rule) for rule in explanations(builtin_packs())}


def _organisations(settings: Settings) -> Known:
    """Runs read the files anew, so this does too, but it parses them only when they changed."""
    paths, limits = tuple(settings.policies), settings.limits.for_engine()
    contents, known = _last_read.get(paths, ([], {}))
    try:
        sources = from_paths(paths, limits) if paths else []
        current = [each.tree.read(path, limits.file_bytes) for each in sources for path in each.files()]
        if current != contents:
            files = read_policy(settings)
            described = [*describe_packs(files.packs), *bound_policies(files.objects)]
            known = {rule.id: ("organisation", rule) for rule, _ in described}
            _last_read[paths] = current, known
    except CouldNotRun:  # its text is about the server, and not for every viewer
        raise CouldNotRun("The files of the service's setting `policies` cannot be read.") from None
    return known
