"""`crdgate check`."""

import gc

import click

from crdgate.cli.output import format_option, print_report


@click.command("check")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--crds", multiple=True, metavar="PATH", help="A file or folder of the cluster's CRDs. May be repeated.")
@click.option("--kubernetes-version", metavar="VERSION", help="The cluster's version, such as 1.34.")
@click.option("--old", metavar="PATH", help="The objects now stored in the cluster.")
@format_option
def command(
    paths: tuple[str, ...], crds: tuple[str, ...], kubernetes_version: str | None, old: str | None, format: str
) -> int:
    """Say what the cluster will do with these manifests.

    PATH is a file, a folder, or - for standard input; the default is the working directory.
    """
    from crdgate.check import Request, run_check
    from crdgate.cli.paths import open_inputs
    from crdgate.schemas.release import Release

    gc.disable()  # manifests are many small objects without cycles, and the process is short
    if old:
        click.echo("crdgate: --old is not used: updates are judged as creations.", err=True)
    release = Release.parse(kubernetes_version) if kubernetes_version else Release()
    result = run_check(Request(inputs=open_inputs(paths or (".",)), crds=open_inputs(crds), release=release))
    return print_report(result, format)
