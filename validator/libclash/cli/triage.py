"""`triage`."""

import json
import sys
from pathlib import Path

import click

from libclash.cli.options import choice


@click.command()
@click.argument("file", type=click.Path(allow_dash=True, readable=False))
@click.option(
    "--format", "format_name", type=choice("text", "json", "markdown"), default="text", help="The report's format."
)
def triage(file: str, format_name: str) -> None:
    """Say whether a crash is a packaging fault or an upstream bug.

    FILE holds a crash report, a log or a whole issue thread; - reads standard input.
    The markdown is ready to paste as a reply. Any verdict exits 0.
    """
    from libclash.commands.triage.triage import triage_bytes, triage_file

    if file == "-":
        data = sys.stdin.buffer.read()
        result = triage_bytes(data, "standard input")
    else:
        result = triage_file(Path(file))
    if format_name == "json":
        print(json.dumps(result.to_json(), indent=2))
    elif format_name == "markdown":
        from libclash.reports import triage_markdown

        sys.stdout.write(triage_markdown.render(result))
    else:
        from libclash.reports import terminal, triage_text

        triage_text.show(result, terminal.console())
    sys.stdout.flush()
