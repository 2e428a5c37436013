"""`check`."""

import click

from libclash.cli.options import Job, job_options


@click.command()
@click.option("--bounds", is_flag=True, help="Also try the lowest and highest version of each native requirement.")
@job_options()
def check(job: Job, bounds: bool) -> None:
    """Predict what each import order loads, and report the clashes.

    A TARGET is a wheel, a conda package, an environment, a directory, an archive or one binary.
    With none, the active environment is checked. No package code runs.
    """
    from libclash.analysis.check import check as run
    from libclash.cli.output import finish

    finish(run(job.request, job.settings, graph=job.output.wants_graph, bounds=bounds), job.output)
