"""`explain`."""

import sys

import click

from libclash.support.errors import UsageError, suggestion


@click.command()
@click.argument("rule", required=False)
def explain(rule: str | None) -> None:
    """Print the page of a rule or a crash cause, or list them all."""
    from libclash.engine.rules import catalogue

    if rule is None:
        click.echo("\n".join(catalogue.all_names()))
        return
    name = catalogue.normal(rule.partition(":")[0])
    if name not in catalogue.all_names():
        raise UsageError(f"unknown rule '{rule}'.{suggestion(rule, catalogue.all_names())}")
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(catalogue.page(name)))
    else:
        click.echo(catalogue.page(name), nl=False)
