"""`fix`."""

from pathlib import Path

import click

from libclash.cli.options import Invocation, job_options


@click.command()
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), help="Where to write the packages.")
@click.option("--dry-run", is_flag=True, help="Print the plan and write nothing.")
@click.option("--in-place", is_flag=True, help="Mend an installed environment, and keep an undo record.")
@click.option("--undo", is_flag=True, help="Restore every file that --in-place changed.")
@click.option("--drop-certificates", is_flag=True, help="Consent to losing a certificate-backed signature.")
@click.option("--keep", multiple=True, metavar="PACKAGE", help="The package whose copy of a library stays.")
@job_options()
def fix(
    job: Invocation,
    output: Path | None,
    dry_run: bool,
    in_place: bool,
    undo: bool,
    drop_certificates: bool,
    keep: tuple[str, ...],
) -> None:
    """Mend packages or an environment, and check the result again."""
    from libclash.cli.output import finish
    from libclash.commands.fix import fix as repair

    options = repair.FixOptions(output, dry_run, in_place, undo, drop_certificates, keep)
    finish(repair.fix(job.request, job.settings, options), job.output)
