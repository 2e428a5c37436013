"""`hook run`, `hook install` and `hook comment`."""

from pathlib import Path

import click

from libclash.cli.hook_comment import comment
from libclash.cli.options import Invocation, job_options

_FEEDSTOCK = click.argument("feedstock", default=".", type=click.Path(path_type=Path))


@click.group()
def hook() -> None:
    """Check a conda feedstock after a rerender, and during its builds."""


@hook.command()
@_FEEDSTOCK
@click.option(
    "--artifacts",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A build root that holds the built packages [build_artifacts, output, $CONDA_BLD_PATH].",
)
@click.option("--deps", "fetch", is_flag=True, help="Fetch the requirements of the built packages from conda-forge.")
@job_options(selection=(), settings_near="feedstock")
def run(job: Invocation, feedstock: Path, artifacts: tuple[Path, ...], fetch: bool) -> None:
    """Report risky patterns in a recipe under each variant, and check its built packages.

    The feedstock is only read: templates are sandboxed, and no recipe code runs.
    """
    from libclash.cli.output import finish
    from libclash.commands.hook.run import run as run_hook

    finish(run_hook(feedstock, job.settings, artifacts, deps=fetch, graph=job.output.wants_graph), job.output)


@hook.command()
@_FEEDSTOCK
@click.option("--dry-run", is_flag=True, help="Print the diff and write nothing.")
def install(feedstock: Path, dry_run: bool) -> None:
    """Add the check to the recipe's build scripts, and print the diff.

    It survives a rerender, and also runs in cross-builds whose tests are off.
    """
    from libclash.commands.hook import install as installer
    from libclash.reports.terminal import printable

    plan = installer.plan(feedstock)
    diff = plan.diff()
    if not dry_run:
        plan.write()
    click.echo(printable(diff) or "The check is already installed.\n", nl=False)
    for remark in plan.remarks():
        click.echo(printable(remark), err=True)
    if not plan.is_complete:
        raise click.exceptions.Exit(1)


hook.add_command(comment)
