"""The rules of packs, in the form that `crdgate explain` and the rule reference print."""

import yaml

from crdgate.policy.model import Example, Pack, Rule
from crdgate.report import rules


def explanations(packs: list[Pack]) -> list[rules.Rule]:
    return [_explained(rule, pack) for pack in packs for rule in pack.rules]


def _explained(rule: Rule, pack: Pack) -> rules.Rule:
    why = list(dict.fromkeys(case.message for case in rule.cases if case.message))
    if rule.enforce_from:
        why.append(f"It only warns until {rule.enforce_from}.")
    sources = rule.checked_against or pack.checked_against
    why += [f"Checked against {each.repository} {each.release}." for each in sources]
    advice = dict.fromkeys(case.help for case in rule.cases if case.help)
    bad, good = (
        next((_shown(each) for each in rule.examples if each.passes is passes), "") for passes in (False, True)
    )
    return rules.Rule(
        id=rule.full_id,
        severity=rule.severity,
        summary=rule.summary,
        why=" ".join(why) or rule.summary,
        fix=" ".join(advice) or "Change the object to fit the rule.",
        bad=bad,
        good=good,
    )


class _PlainDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _shown(example: Example) -> str:
    stored = [("# stored\n", example.old)] if example.old else []
    documents = [*stored, ("# applied\n" if stored else "", example.object), *(("", each) for each in example.others)]
    return "---\n".join(
        title + yaml.dump(value, Dumper=_PlainDumper, sort_keys=False, default_flow_style=None, width=100)
        for title, value in documents
    )
