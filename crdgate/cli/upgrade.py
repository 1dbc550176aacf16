"""`crdgate upgrade`."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

import click

from crdgate.cli.options import SourceOptions, make_request, source_options
from crdgate.cli.output import format_option, print_report

if TYPE_CHECKING:
    from crdgate.check import Request
    from crdgate.findings import Result
    from crdgate.inputs import Input
    from crdgate.objects import Manifest
    from crdgate.upgrade.fix import Plan
    from crdgate.whatif import WhatIf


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
    from crdgate.whatif import run_upgrade

    if fix and diff:
        raise click.UsageError("--fix makes the edits, and --diff only shows them. Give one of them.")
    if diff and format != "text":
        raise click.UsageError("--diff prints a patch, so it takes no --format.")
    with contextlib.ExitStack() as stack:
        request = make_request(paths, (), options, stack)
        whatif = run_upgrade(request, old, new)
        if not fix and not diff:
            stack.close()
            return print_report(whatif.result, format)
        plan, left = _plan(request, old, new, whatif)
    return _print_diff(plan) if diff else print_report(_carry_out(plan, whatif.result, left), format)


def _plan(request: Request, old: Sequence[str], new: Sequence[str], whatif: WhatIf) -> tuple[Plan, Result]:
    from crdgate.survey import settings_of, take_survey
    from crdgate.upgrade.fix import Files, Plan, Rerun, checked_plan
    from crdgate.whatif import run_upgrade

    def objects(request: Request) -> list[Manifest]:
        revision = request.revision()
        survey = take_survey(revision, settings_of(revision, request.limits), request.means())
        return [manifest for target in survey.targets.values() for manifest in target.manifests]

    def rerun(inputs: Sequence[Input]) -> Rerun:
        edited = dataclasses.replace(request, inputs=inputs)
        return Rerun(run_upgrade(edited, old, new).result, objects(edited))

    if not whatif.moves:
        return Plan(), whatif.result
    files = Files(request.inputs, request.limits)
    return checked_plan(whatif.moves, files, Rerun(whatif.result, objects(request)), rerun)


def _carry_out(plan: Plan, before: Result, left: Result) -> Result:
    from crdgate.upgrade.fix.notes import change_notes, refusal_notes
    from crdgate.upgrade.fix.write import write

    write(plan)
    return dataclasses.replace(left, notes=(*left.notes, *change_notes(plan, before), *refusal_notes(plan)))


def _print_diff(plan: Plan) -> int:
    from crdgate.upgrade.fix import unified_diff
    from crdgate.upgrade.fix.notes import refusal_notes

    for note in refusal_notes(plan):
        click.echo("".join(char if char.isprintable() else "\ufffd" for char in note), err=True)
    click.echo(unified_diff(plan), nl=False)
    return 1 if plan.changes else 0
