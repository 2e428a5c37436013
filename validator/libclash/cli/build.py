"""`build`."""

from pathlib import Path

import click

from libclash.cli.options import Invocation, job_options, kind_option, variant_file_option


@click.command()
@click.argument("recipe_dir", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to write the packages.",
)
@kind_option
@variant_file_option
@click.option("--llvm-openmp", is_flag=True, help="Link a wheel to conda-forge's libomp, not the compiler's runtime.")
@click.option("--exclude-openmp", is_flag=True, help="Leave the OpenMP runtime out of a wheel, for a conda prefix.")
@job_options(settings_near="recipe_dir")
def build(
    job: Invocation,
    recipe_dir: Path,
    output: Path,
    kind: str | None,
    variant_files: tuple[Path, ...],
    llvm_openmp: bool,
    exclude_openmp: bool,
) -> None:
    """Compile a recipe or a Python project, and check the packages.

    RECIPE_DIR holds a meta.yaml, a recipe.yaml, a pyproject.toml or a setup.py. Its code runs.
    Each TARGET, --pip and --conda is a partner for the check.
    """
    from libclash.cli.output import finish
    from libclash.commands.build import build as builder

    options = builder.BuildOptions(output, kind, variant_files, llvm_openmp, exclude_openmp)
    report = builder.build(recipe_dir, job.request, job.settings, options)
    click.echo(f"The full log is {click.format_filename(options.log)}", err=True)
    finish(report, job.output)
