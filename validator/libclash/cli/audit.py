"""`audit`."""

from pathlib import Path

import click

from libclash.cli.options import SPECS, Invocation, job_options


@click.command()
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to keep the results. The same command carries on from there.",
)
@click.option(
    "--list",
    "lists",
    multiple=True,
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="One spec a line: for conda if --channel is given, else for pip.",
)
@click.option("--bounds", is_flag=True, help="Also try the lowest and highest version of each native requirement.")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler [a cluster on this machine].")
@click.option("-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="Workers on this machine [one a core].")
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, max=1e6, min_open=True),
    default=900,
    metavar="SECONDS",
    help="How long one package may take to solve, read or judge [900].",
)
@job_options(selection=SPECS)
def audit(
    job: Invocation,
    output: Path,
    lists: tuple[Path, ...],
    bounds: bool,
    scheduler: str | None,
    jobs: int | None,
    timeout: float,
) -> None:
    """Judge many packages, each alone with its dependencies.

    --conda '*' is the newest build of every package of the channels. No package code runs.
    """
    from libclash.cli.output import finish
    from libclash.commands.audit import audit as auditing
    from libclash.model.results.audits import AuditStatus
    from libclash.support.errors import LibclashError

    options = auditing.AuditOptions(output, lists, bounds, scheduler, jobs, timeout)
    report = auditing.audit(job.request, job.settings, options)
    click.echo(f"The page of results is {click.format_filename(output / 'report.html')}", err=True)
    try:
        finish(report, job.output)
    except SystemExit:
        if any(entry.status is not AuditStatus.UNCHECKED for entry in report.audited or ()):
            raise
    raise LibclashError("no package could be checked")
