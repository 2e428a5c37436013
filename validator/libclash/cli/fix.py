"""`fix`."""

from pathlib import Path

import click

from libclash.cli.options import Job, job_options


@click.command()
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), help="Where to write the packages.")
@click.option("--dry-run", is_flag=True, help="Print the plan and write nothing.")
@job_options()
def fix(job: Job, output: Path | None, dry_run: bool) -> None:
    """Write mended packages, and check them again."""
    from libclash.cli.output import finish
    from libclash.repair import fix as repair

    finish(repair.fix(job.request, job.settings, repair.FixOptions(output, dry_run)), job.output)
