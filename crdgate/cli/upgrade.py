"""`crdgate upgrade`."""

import contextlib
from typing import Unpack

import click

from crdgate.cli.options import SourceOptions, make_request, source_options
from crdgate.cli.output import format_option, print_report


@click.command("upgrade")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--from", "old", multiple=True, metavar="CRDS", help="The CRDs in use. The default is the target's own.")
@click.option("--to", "new", multiple=True, required=True, metavar="CRDS", help="The CRDs to upgrade to.")
@source_options
@format_option
def command(
    paths: tuple[str, ...],
    old: tuple[str, ...],
    new: tuple[str, ...],
    format: str,
    **options: Unpack[SourceOptions],
) -> int:
    """Say what other CRDs would do to these objects.

    PATH is a file, a folder, or - for standard input; the default is the working directory.
    CRDS is a file, a folder, or a source as `crdgate init` spells it. --from and --to may be repeated.
    """
    from crdgate.whatif import run_upgrade

    with contextlib.ExitStack() as stack:
        result = run_upgrade(make_request(paths, (), options, stack), old, new).result
    return print_report(result, format)
