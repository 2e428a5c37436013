"""`smoke`."""

import click

from libclash.cli.options import Job, job_options


@click.command()
@click.option("--run", metavar="CODE", help="Python code to run after the imports.")
@click.option("--timeout", type=float, default=120, metavar="SECONDS", help="When a run counts as hung.")
@job_options()
def smoke(job: Job, run: str | None, timeout: float) -> None:
    """Run the import orders for real, each in a fresh process."""
    from libclash.cli.output import finish
    from libclash.smoke import smoke as runner

    finish(runner.smoke(job.request, job.settings, runner.SmokeOptions(run, timeout)), job.output)
