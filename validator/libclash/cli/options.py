"""The options that commands share."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

if TYPE_CHECKING:
    from libclash.model.request import Request
    from libclash.model.settings import Settings

Command = Callable[..., None]
Decorator = Callable[[Command], Command]
FORMATS = ("text", "json", "markdown", "sarif", "junit", "github", "html")


class Output(NamedTuple):
    format: str
    reports: tuple[tuple[str, Path], ...]
    verbose: bool = False

    @property
    def formats(self) -> list[str]:
        return [self.format, *(name for name, _ in self.reports)]

    @property
    def wants_graph(self) -> bool:
        """Only the HTML page shows every load."""
        return "html" in self.formats


class Invocation(NamedTuple):
    request: "Request"
    settings: "Settings"
    output: Output


def _parse_reports(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> tuple[tuple[str, Path], ...]:
    pairs = [value.partition("=") for value in values]
    if any(name.lower() not in FORMATS or not path for name, _, path in pairs):
        raise click.BadParameter(f"write it as FORMAT=PATH, where FORMAT is one of {', '.join(FORMATS)}")
    return tuple((name.lower(), Path(path)) for name, _, path in pairs)


def _complete_platform(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    from libclash.model.platforms import PLATFORMS

    return [name for name in PLATFORMS if name.startswith(start)]


def choice(*words: str) -> "click.Choice[str]":
    return click.Choice(words, case_sensitive=False)


kind_option = click.option(
    "--kind", type=choice("wheel", "conda"), help="What to build [conda for a recipe, else wheel]."
)
variant_file_option = click.option(
    "-m",
    "--variant-file",
    "variant_files",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Variants that override those of conda_build_config.yaml.",
)
SPECS = (
    click.option(
        "--pip", multiple=True, metavar="SPEC", help="Add a package from a Python index, with its dependencies."
    ),
    click.option("--conda", multiple=True, metavar="SPEC", help="Add a conda package, with its dependencies."),
    click.option(
        "--channel", "channels", multiple=True, metavar="NAME", help="A conda channel or folder [conda-forge]."
    ),
    click.option("--index-url", metavar="URL", help="The Python package index."),
    click.option(
        "--platform",
        multiple=True,
        metavar="NAME",
        shell_complete=_complete_platform,
        help="osx-arm64, linux-64, win-64, ... Repeatable [the targets', or this machine's].",
    ),
    click.option("--python", multiple=True, metavar="X.Y", help="Repeatable [the targets' Python, or this one]."),
    click.option(
        "--system", metavar="host|tag|PATH", help="Whose system libraries to assume. PATH is a root folder or an image."
    ),
    click.option("--cpu", metavar="LEVEL", help="The processor: x86-64, x86-64-v2, x86-64-v3 or x86-64-v4."),
    click.option("--gpu", multiple=True, metavar="sm_NN", help="A GPU's compute capability. Repeatable."),
    click.option("--cuda", metavar="X.Y", help="The newest CUDA that the driver supports."),
    click.option("--facts", metavar="URL|DIR", help="A copy of a cache's facts folder, asked before any download."),
)
SPECS_AND_TARGETS = (
    click.argument("targets", nargs=-1, type=click.Path(path_type=Path), metavar="[TARGET]..."),
    *SPECS,
    click.option("--deps", is_flag=True, default=None, help="Fetch the requirements of the files given."),
    click.option("--extra", "extras", multiple=True, metavar="NAME", help="Include an extra of a project file."),
    click.option("--group", "groups", multiple=True, metavar="NAME", help="Include one of its dependency groups."),
    click.option("--all-extras", is_flag=True, default=None, help="Include all its extras."),
    click.option("--all-groups", is_flag=True, default=None, help="Include all its dependency groups."),
    click.option("--no-default-groups", is_flag=True, default=None, help="Leave out the groups installed by default."),
    click.option("--environment", metavar="NAME", help="The environment of a pixi project [default]."),
    click.option("--order", "orders", multiple=True, metavar="A,B.C", help="Modules to import, left to right."),
    click.option("--building", is_flag=True, help="Judge the files of the prefix that conda-meta does not list."),
)
_REPORTING = (
    click.option("--format", "format_name", type=choice(*FORMATS), default="text", help="The report's format."),
    click.option(
        "--report", "reports", multiple=True, metavar="FORMAT=PATH", callback=_parse_reports, help="Also write a file."
    ),
    click.option("-v", "--verbose", is_flag=True, help="Also show notes, and the orders that are ok."),
    click.option("--fail-on", type=choice("error", "warning", "note"), help="The least severity that fails [error]."),
    click.option("--ignore", multiple=True, metavar="RULE", help="Leave out a rule's findings."),
    click.option("--strict", is_flag=True, default=None, help="Fail if anything was skipped."),
    click.option("--config", type=click.Path(dir_okay=False, path_type=Path), help="The settings file [the nearest]."),
)
_SHARED = (
    *("targets", "pip", "conda", "deps", "channels", "index_url", "platform", "python", "orders", "building"),
    *("all_extras", "all_groups", "no_default_groups", "facts"),
    *("extras", "groups", "environment", "system", "cpu", "gpu", "cuda", "fail_on", "ignore", "strict", "config"),
)


def job_options(*, selection: Sequence[Decorator] = SPECS_AND_TARGETS, settings_near: str | None = None) -> Decorator:
    """Add the shared options, and pass them to the command as one Invocation, merged with the settings.

    `settings_near` names a path parameter from which to look for settings, in place of the working directory.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_job(format_name: str, reports: tuple[tuple[str, Path], ...], verbose: bool, **given: Any) -> None:
            from libclash.model.inputs import combine

            shared = {name: given.pop(name) for name in _SHARED if name in given}
            request, settings = combine(near=given.get(settings_near or ""), **shared)
            command(Invocation(request, settings, Output(format_name, reports, verbose)), **given)

        decorated: Command = with_job
        for option in reversed((*selection, *_REPORTING)):
            decorated = option(decorated)
        return decorated

    return decorate
