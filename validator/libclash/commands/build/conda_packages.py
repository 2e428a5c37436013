"""Conda packages, through conda-build or rattler-build."""

import asyncio
import shutil
from collections.abc import Sequence
from pathlib import Path

from libclash.commands.build import tools, variant_files
from libclash.commands.build.log import BuildError, Log, search_path
from libclash.commands.build.options import BuildOptions, Built
from libclash.commands.build.project import META_YAML
from libclash.model.platforms import PLATFORMS, Platform, dotted, host_platform
from libclash.model.pythons import host_python
from libclash.model.request import Request
from libclash.model.results import Skipped
from libclash.support.files import replacing

DEFAULT_CHANNEL = "conda-forge"
_SUBDIRS = {"noarch", *PLATFORMS}


def run_builder(log: Log, doing: str, recipe: Path, arguments: Sequence[str | Path]) -> None:
    if recipe.name == META_YAML:
        builder = tools.program("conda-build", "conda-build >=24.1")
    else:
        builder = tools.program("rattler-build", "rattler-build >=0.58")
    # conda-build reads the config of its working directory, below the recipe's own.
    shared = variant_files.shared(recipe)
    log.run(doing, [builder, *arguments], {"PATH": search_path(builder.parent)}, shared.parent if shared else None)


def _channel_arguments(channels: Sequence[str]) -> list[str]:
    arguments = []
    for channel in channels:
        if Path(channel, "noarch").is_dir():
            channel = Path(channel).resolve().as_uri()
        arguments += ["--channel", channel]
    return arguments


def _target(recipe: Path, request: Request, options: BuildOptions) -> Platform:
    files = variant_files.in_order(recipe, options.variant_files)
    return request.platform or variant_files.target_platform(files) or host_platform()


def _with_pins(recipe: Path, request: Request, options: BuildOptions, root: Path) -> list[Path]:
    """Return the variant files that were given, after one that fills in what the recipe cannot render without."""
    files = variant_files.in_order(recipe, options.variant_files)
    python = (request.python or host_python()).version
    pins = variant_files.missing_pins(recipe, files, _target(recipe, request, options), python)
    if not pins:
        return list(options.variant_files)
    defaults = root.with_name("defaults.yaml")
    defaults.write_text("".join(f"{key}:\n  - '{value}'\n" for key, value in pins.items()), "utf-8")
    return [defaults, *options.variant_files]


def conda_build_arguments(recipe: Path, request: Request, options: BuildOptions, root: Path) -> list[str | Path]:
    arguments: list[str | Path] = [recipe.parent, "--croot", root, "--no-anaconda-upload", "--override-channels"]
    arguments += _channel_arguments(request.channels or [DEFAULT_CHANNEL])
    arguments += [word for file in _with_pins(recipe, request, options, root) for word in ("-m", str(file.absolute()))]
    if request.python:
        arguments += ["--python", dotted(request.python.version)]
    if request.platform:
        arguments += ["--variants", f"{{target_platform: [{request.platform.subdir}]}}"]
    return arguments


def rattler_build_arguments(recipe: Path, request: Request, options: BuildOptions, root: Path) -> list[str | Path]:
    arguments: list[str | Path] = ["build", "--recipe", recipe, "--output-dir", root, "--ignore-recipe-variants"]
    # Its default is conda-forge too, and it refuses a channel beside a variant's channel_sources.
    arguments += _channel_arguments(request.channels)
    files = variant_files.in_order(recipe, _with_pins(recipe, request, options, root))
    arguments += [word for file in files for word in ("-m", str(file))]
    if request.python:
        arguments += ["--variant", f"python={dotted(request.python.version)}.*"]
    arguments += ["--target-platform", _target(recipe, request, options).subdir]
    return [*arguments, "--log-style", "plain", "--color", "never"]


def build(recipe: Path, request: Request, options: BuildOptions, log: Log, scratch: Path) -> Built:
    """Return the packages. They reach the output folder only once every variant has built and passed its tests."""
    root = scratch / "bld"
    target = _target(recipe, request, options)
    runs_here = target.subdir == host_platform().subdir
    if recipe.name == META_YAML:
        arguments = conda_build_arguments(recipe, request, options, root)
        if not runs_here:
            arguments.append("--no-test")
    else:
        arguments = rattler_build_arguments(recipe, request, options, root)
        arguments.append("--test=native" if runs_here else "--test=skip")
    run_builder(log, f"Building {recipe.parent.name}/{recipe.name}", recipe, arguments)
    files = sorted(file for pattern in ("*/*.conda", "*/*.tar.bz2") for file in root.glob(pattern))
    packages = [file for file in files if file.parent.name in _SUBDIRS]
    if not packages:
        raise BuildError(f"{recipe} gave no package: it skips every variant for {target}. The full log is {log.path}")
    artifacts = tuple(deliver(package, options.output / package.parent.name) for package in packages)
    _index(options.output)
    if runs_here:
        return Built(artifacts)
    untested = Skipped("the recipe's own tests", f"{target} code does not run on {host_platform()}")
    return Built(artifacts, (untested,))


def deliver(file: Path, folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    with replacing(folder / file.name) as scratch:
        shutil.copyfile(file, scratch)
    return folder / file.name


def _index(channel: Path) -> None:
    from rattler.index import index_fs

    (channel / "noarch").mkdir(exist_ok=True)
    try:
        asyncio.run(index_fs(channel.absolute(), write_shards=False, force=True))
    except Exception as error:  # rattler's errors share no base class.
        raise BuildError(f"the packages are in {channel}, which cannot be indexed as a channel: {error}") from error
