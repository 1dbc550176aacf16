"""`crdgate upgrade`."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import TYPE_CHECKING, Unpack

import click

from crdgate.cli.options import SourceOptions, open_sources, source_options
from crdgate.cli.output import format_option, print_report
from crdgate.core.errors import CouldNotRun
from crdgate.report.escaping import inert

if TYPE_CHECKING:
    from crdgate.core.findings import Result
    from crdgate.upgrade.fix import FixPlan


@click.command("upgrade")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--from", "old", multiple=True, metavar="CRDS", help="The CRDs in use. The default is the target's own.")
@click.option("--to", "new", multiple=True, required=True, metavar="CRDS", help="The CRDs to upgrade to.")
@click.option("--fix", is_flag=True, help="Edit the files: put each moved field where it now belongs.")
@click.option("--diff", is_flag=True, help="Print the edits of --fix as a patch, and change nothing.")
@source_options
@format_option
def command(
    paths: tuple[str, ...],
    old: tuple[str, ...],
    new: tuple[str, ...],
    fix: bool,
    diff: bool,
    format: str,
    **options: Unpack[SourceOptions],
) -> int:
    """Say what other CRDs would do to these objects.

    PATH is a file, a folder, or - for standard input; the default is the working directory.
    CRDS is a file, a folder, or a source as `crdgate init` spells it. --from and --to may be repeated.
    """
    from crdgate.engine.pipeline import run
    from crdgate.engine.upgrade import dry_run, load_crds, plan_fix

    if fix and diff:
        raise click.UsageError("--fix makes the edits, and --diff only shows them. Give one of them.")
    if diff and format != "text":
        raise click.UsageError("--diff prints a patch, so it takes no --format.")
    with contextlib.ExitStack() as stack:
        revision, env = open_sources(paths, (), options, stack)
        scenario = dry_run(revision, *(load_crds(sources, revision.inputs[0], env) for sources in (old, new)))
        report = run(scenario, env)
        if not report.desired.compared:
            raise CouldNotRun(
                "no CRD of --to has an earlier version to compare with. Name the current CRDs with --from."
            )
        if not fix and not diff:
            stack.close()
            return print_report(report.result, format)
        plan, remaining = plan_fix(scenario, env, report, report.moves("upgrade.field-pruned"))
    return _print_diff(plan) if diff else print_report(_write_fix(plan, remaining.result), format)


def _write_fix(plan: FixPlan, remaining: Result) -> Result:
    from crdgate.upgrade.fix.output import change_notes, refusal_notes, write

    write(plan)
    return dataclasses.replace(remaining, notes=(*remaining.notes, *change_notes(plan), *refusal_notes(plan)))


def _print_diff(plan: FixPlan) -> int:
    from crdgate.upgrade.fix import unified_diff
    from crdgate.upgrade.fix.output import refusal_notes

    for note in refusal_notes(plan):
        click.echo(inert(note), err=True)
    click.echo(unified_diff(plan), nl=False)
    return 1 if plan.changes else 0
