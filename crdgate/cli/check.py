"""`crdgate check`."""

import contextlib
import gc

import click

from crdgate.cli.output import format_option, print_report


@click.command("check")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--crds", multiple=True, metavar="PATH", help="A file or folder of the cluster's CRDs. May be repeated.")
@click.option("--kubernetes-version", metavar="VERSION", help="The cluster's version, such as 1.34.")
@click.option("--old", metavar="PATH", help="The objects now stored in the cluster: these are judged as updates.")
@click.option("--base", metavar="REF", help="A git commit to compare with. Findings that it had too fail nothing.")
@format_option
def command(
    paths: tuple[str, ...],
    crds: tuple[str, ...],
    kubernetes_version: str | None,
    old: str | None,
    base: str | None,
    format: str,
) -> int:
    """Say what the cluster will do with these manifests.

    PATH is a file, a folder, or - for standard input; the default is the working directory.
    """
    from crdgate.check import Request, run_check
    from crdgate.cli.paths import open_inputs
    from crdgate.history import revision_at
    from crdgate.schemas.release import Release
    from crdgate.survey import Revision

    gc.disable()  # manifests are many small objects without cycles, and the process is short
    if old is not None and base is not None:
        raise click.UsageError("--old and --base both say what the cluster stores. Give one of them.")
    release = Release.parse(kubernetes_version) if kubernetes_version else Release()
    head = Revision(open_inputs(paths or (".",)), open_inputs(crds))
    with contextlib.ExitStack() as stack:
        request = Request(
            inputs=head.inputs,
            crds=head.crds,
            base=None if base is None else revision_at(base, head, stack),
            live=() if old is None else open_inputs([old]),
            release=release,
        )
        return print_report(run_check(request), format)
