"""`gate`."""

import functools
from pathlib import Path
from typing import Any

import click

from libclash.cli.options import Command, Invocation, job_options, kind_option, variant_file_option
from libclash.cli.smoke import bounds_option, emulate_option


def _naming_the_recipe(command: Command) -> Command:
    """The settings are looked for beside a recipe among the targets, as `build` does."""

    @functools.wraps(command)
    def with_recipe(**given: Any) -> None:
        from libclash.commands.build.project import is_buildable

        command(**given, recipe=next(filter(is_buildable, given["targets"]), None))

    return with_recipe


@click.command()
@click.option(
    "--baseline",
    multiple=True,
    metavar="PATH|SPEC",
    help="The last release (its packages, or NAME==VERSION) or its JSON report. Only new findings fail.",
)
@click.option(
    "-o",
    "--output",
    default="dist",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to write built and mended packages [dist].",
)
@kind_option
@variant_file_option
@click.option("--run", metavar="CODE", help="Python code to run after the imports, in place of the workloads.")
@click.option(
    "--timeout", type=click.FloatRange(min=0, min_open=True), metavar="SECONDS", help="When a run counts as hung."
)
@bounds_option
@emulate_option
@_naming_the_recipe
@job_options(settings_near="recipe")
def gate(
    job: Invocation,
    baseline: tuple[str, ...],
    output: Path,
    kind: str | None,
    variant_files: tuple[Path, ...],
    run: str | None,
    timeout: float | None,
    bounds: bool,
    emulate: bool,
    recipe: Path | None,
) -> None:
    """Build, check and smoke-test a release, and give one verdict.

    A TARGET that is a recipe or a Python project is built first. The packages are checked with their dependencies and
    with the partners that --pip and --conda name, and run if this machine can run them. Package code runs.
    """
    from libclash.cli.output import finish
    from libclash.commands.build.options import BuildOptions
    from libclash.commands.gate import gate as stages
    from libclash.commands.smoke.options import SmokeOptions

    options = stages.GateOptions(
        BuildOptions(output, kind, variant_files),
        SmokeOptions(run=run, timeout=timeout, bounds=bounds, emulate=emulate),
        baseline,
        graph=job.output.wants_graph,
    )
    finish(stages.gate(job.request, job.settings, options), job.output)
