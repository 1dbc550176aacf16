"""`crdgate check`."""

import contextlib
import dataclasses
from typing import Unpack

import click

from crdgate.cli.options import SourceOptions, collect_rarely, make_request, source_options
from crdgate.cli.output import format_option, print_report


@click.command("check")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--crds", multiple=True, metavar="PATH", help="A file or folder of the cluster's CRDs. May be repeated.")
@click.option("--old", metavar="PATH", help="The objects now stored in the cluster: these are judged as updates.")
@click.option("--base", metavar="REF", help="A git commit to compare with. Findings that it had too fail nothing.")
@click.option("--policies", multiple=True, metavar="PATH", help="Policies that the repository cannot switch off.")
@source_options
@format_option
def command(
    paths: tuple[str, ...],
    crds: tuple[str, ...],
    old: str | None,
    base: str | None,
    policies: tuple[str, ...],
    format: str,
    **options: Unpack[SourceOptions],
) -> int:
    """Say what the cluster will do with these manifests.

    PATH is a file, a folder, or - for standard input; the default is the working directory.
    """
    collect_rarely()
    from crdgate.check import run_check
    from crdgate.cli.paths import open_inputs
    from crdgate.history import revision_at

    if old is not None and base is not None:
        raise click.UsageError("--old and --base both say what the cluster stores. Give one of them.")
    with contextlib.ExitStack() as stack:
        request = dataclasses.replace(make_request(paths, crds, options, stack), policies=open_inputs(policies))
        if base is not None:
            request = dataclasses.replace(request, base=revision_at(base, request.revision(), stack), trust_base=True)
        if old is not None:
            request = dataclasses.replace(request, live=open_inputs([old]))
        result = run_check(request)
    return print_report(result, format)
