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
@click.option("--smoke", is_flag=True, help="Take a set for good only if it also passes smoke here. Package code runs.")
@click.option("--run", metavar="CODE", help="With --smoke: Python code that must run too.")
@click.option("--timeout", type=float, metavar="SECONDS", help="With --smoke: when a run counts as hung [120].")
@job_options()
def solve(
    job: Invocation,
    output: Path | None,
    limit: int | None,
    pre: bool,
    yanked: bool,
    smoke: bool,
    run: str | None,
    timeout: float | None,
) -> None:
    """Find the nearest versions that load together, and print their pins.

    It takes what check takes. The versions of a lock file or an environment are where it starts; specs and manifests
    are bounds that it keeps to. No file of the project is changed, and without --smoke no package code runs.
    """
    from libclash.cli.output import finish
    from libclash.commands.solve import solve as pinning

    how_to_run = pinning.smoke_options(smoke, run, timeout)
    options = pinning.SolveOptions(output, limit, pre, yanked, job.output.wants_graph, how_to_run)
    finish(pinning.solve(job.request, job.settings, options), job.output)
