"""`check`."""

import click

from libclash.cli.options import Invocation, job_options


@click.command()
@click.option("--bounds", is_flag=True, help="Also try the lowest and highest version of each native requirement.")
@click.option(
    "--baseline",
    multiple=True,
    metavar="PATH",
    help="An earlier JSON report, or the project file as it was. Only new findings fail.",
)
@job_options()
def check(job: Invocation, bounds: bool, baseline: tuple[str, ...]) -> None:
    """Predict what each import order loads, and report the clashes.

    A TARGET is a project's manifest or lock file, a wheel, a conda package, an environment, a directory, an archive
    or one binary. With none, the active environment is checked. No package code runs.
    """
    from libclash.cli.output import finish
    from libclash.commands.check.check import check as run

    if baseline:
        from libclash.commands.gate.baseline import check_against

        finish(
            check_against(baseline, job.request, job.settings, graph=job.output.wants_graph, bounds=bounds), job.output
        )
    finish(run(job.request, job.settings, graph=job.output.wants_graph, bounds=bounds), job.output)
