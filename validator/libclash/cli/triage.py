"""`triage`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from libclash.cli.options import choice


@click.command()
@click.argument("file", type=click.Path(allow_dash=True, readable=False))
@click.option(
    "--format", "format_name", type=choice("text", "json", "markdown"), default="text", help="The report's format."
)
@click.option(
    "--packages",
    type=click.Path(path_type=Path),
    metavar="TARGET",
    help="Also judge the reporter's environment, lock, `pip freeze` or `conda list`.",
)
@click.option("--platform", metavar="NAME", help="The platform of those packages [the report's].")
@click.option("--python", metavar="X.Y", help="Their Python [the report's].")
@click.option("--channel", "channels", multiple=True, metavar="NAME", help="Their conda channel [conda-forge].")
@click.option("--index-url", metavar="URL", help="Their Python package index.")
def triage(file: str, format_name: str, packages: Path | None, **options: Any) -> None:
    """Say whether a crash is a packaging fault or an upstream bug.

    FILE holds a crash report, a log or a whole issue thread; - reads standard input.
    The markdown is ready to paste as a reply. Any verdict exits 0.
    """
    from libclash.commands.triage.triage import packages_to_judge, triage_bytes, triage_file

    asked = packages_to_judge(packages, **options)
    if file == "-":
        result = triage_bytes(sys.stdin.buffer.read(), "standard input", asked)
    else:
        result = triage_file(Path(file), asked)
    if format_name == "json":
        print(json.dumps(result.to_json(), indent=2))
    elif format_name == "markdown":
        from libclash.reports import triage_markdown

        sys.stdout.write(triage_markdown.render(result))
    else:
        from libclash.reports import terminal, triage_text

        triage_text.show(result, terminal.console())
    sys.stdout.flush()
