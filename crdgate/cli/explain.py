"""`crdgate explain`: what a rule means, and what to do about it."""

import click

from crdgate.findings import CouldNotRun


@click.command("explain")
@click.argument("rule", required=False)
@click.option("--markdown", is_flag=True, help="Write the rules in full, as a Markdown page.")
def command(rule: str | None, markdown: bool) -> None:
    """Explain a rule, or list the rules.

    RULE is an id such as admission.schema, or a family such as admission.
    """
    from crdgate.rules import all_rules, pages, rules_under

    chosen = rules_under(rule.removesuffix("*").removesuffix(".")) if rule else all_rules()
    if not chosen:
        raise CouldNotRun(f"there is no rule {rule!r}.{_suggestion(rule or '')} `crdgate explain` lists them all.")
    if markdown:
        click.echo(pages.reference(chosen), nl=False)
    elif chosen[0].id == rule:
        click.echo(pages.explanation(chosen[0]), nl=False)
    else:
        click.echo(pages.listing(chosen), nl=False)


def _suggestion(typed: str) -> str:
    import difflib

    from crdgate.rules import all_rules, families

    ids = [rule.id for rule in all_rules()]
    meant = {rule_id.rpartition(".")[2]: rule_id for rule_id in ids} | {name: name for name in ids + families()}
    nearest = difflib.get_close_matches(typed.lower(), meant, n=1)
    return f" Did you mean {meant[nearest[0]]}?" if nearest else ""
