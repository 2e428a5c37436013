"""`tree`."""

import click

from libclash.cli.options import Invocation, job_options


@click.command()
@click.option("--library", metavar="NAME", help="Show only the chains that lead to libraries with this in their name.")
@click.option("--symbol", metavar="NAME", help="Show which file answers each lookup of this symbol, mangled or not.")
@job_options()
def tree(job: Invocation, library: str | None, symbol: str | None) -> None:
    """Show what each import order loads, and why that copy."""
    from libclash.cli.output import finish
    from libclash.commands.check.tree import tree as run

    finish(run(job.request, job.settings, library, symbol), job.output)
