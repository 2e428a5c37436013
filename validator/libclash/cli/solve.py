"""`solve`."""

from pathlib import Path

import click

from libclash.cli.options import Invocation, job_options


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the pins there, as pip constraints or as conda specs.",
)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="The most sets of packages to judge [60].")
@click.option("--pre", is_flag=True, help="Also try pre-releases.")
@click.option("--yanked", is_flag=True, help="Also try releases that were yanked.")
@job_options()
def solve(job: Invocation, output: Path | None, limit: int | None, pre: bool, yanked: bool) -> None:
    """Find the nearest versions that load together, and print their pins.

    It takes what check takes. The versions of a lock file or an environment are where it starts; specs and manifests
    are bounds that it keeps to. No package code runs, and no file of the project is changed.
    """
    from libclash.cli.output import finish
    from libclash.commands.solve import solve as pinning

    options = pinning.SolveOptions(output, limit, pre, yanked, graph=job.output.wants_graph)
    finish(pinning.solve(job.request, job.settings, options), job.output)
