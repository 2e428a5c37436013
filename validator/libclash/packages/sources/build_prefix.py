"""The requirements that the package in a build prefix will have, once the builder has applied the run_exports."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from libclash.model import conda_specs
from libclash.model.platforms import Platform, leading_version
from libclash.packages.sources import conda
from libclash.packages.sources.package import Allowances, Package

if TYPE_CHECKING:
    from libclash.packages.recipes.recipe import RecipeOutput

_FROM_HOST = ("weak", "strong")
_FROM_BUILD = ("strong",)


@dataclass(frozen=True)
class _Installed:
    """A package of conda-meta."""

    requires: tuple[str, ...]
    run_exports: dict[str, tuple[str, ...]] | None
    """None if the builder's package cache is out of reach."""


def with_recipe(package: Package, prefix: Path, platform: Platform) -> Package:
    """Return the package that is being built with what its recipe declares, if it has a recipe."""
    from libclash.packages.recipes import building  # Slow to import.

    current = building.current_output(package.name, platform)
    if current is None:
        return package
    host = _installed_in(prefix)
    build = _installed_in(Path(os.environ.get("BUILD_PREFIX") or prefix))
    outputs = current.sharing
    requires = (spec for output in outputs for spec in _run_requirements(output, host, build))
    exports = (_with_bounds(spec, package.version) for output in outputs for spec in output.linking.run_exports)
    is_one_output = {output.name for output in outputs} == {current.output.name}
    return replace(
        package,
        future_requires=tuple(dict.fromkeys(requires)),
        constrains=tuple(line.text for output in outputs for line in output.requirements["constraints"]),
        allowances=Allowances(
            tuple(pattern for output in outputs for pattern in output.linking.allowed_libraries),
            tuple(pattern for output in outputs for pattern in output.linking.ignored_files),
        ),
        run_exports={"weak": tuple(exports)} if is_one_output else None,
    )


def _run_requirements(
    output: "RecipeOutput", host: dict[str, _Installed], build: dict[str, _Installed]
) -> Iterator[str]:
    yield from (line.text for line in output.requirements["run"])
    exported: list[str] = []
    # Where a recipe has no `host` section, `build` serves as one.
    for name in output.needs("host") or output.needs("build"):
        if name in host and name not in output.linking.ignored_exporters:
            exported += _exports(name, host[name])
    # A recipe does not name its compilers' packages, so every package of the build environment counts.
    for installed in build.values():
        exported += _of_kinds(installed.run_exports or {}, _FROM_BUILD)
    yield from (spec for spec in exported if conda_specs.name_in(spec) not in output.linking.ignored_exports)


def _exports(name: str, installed: _Installed) -> Iterable[str]:
    if installed.run_exports is None:
        return (name, *installed.requires)  # The most that it could export.
    return _of_kinds(installed.run_exports, _FROM_HOST)


def _of_kinds(run_exports: dict[str, tuple[str, ...]], kinds: tuple[str, ...]) -> list[str]:
    return [spec for kind in kinds for spec in run_exports.get(kind, ())]


def _with_bounds(spec: str, version: str) -> str:
    """Work out what `pin_subpackage` leaves to the builder: `foo x.x` becomes `foo >=1.2.3,<1.3a0`."""
    name, _, pattern = spec.partition(" ")
    if set(pattern.split(".")) != {"x"}:
        return spec
    following = conda_specs.next_version(leading_version(version), pattern.count("x"))
    return f"{name} >={version},<{following}a0"


def _installed_in(prefix: Path) -> dict[str, _Installed]:
    installed = {}
    for file in prefix.glob("conda-meta/*.json"):
        record = conda.parse_json(file.read_bytes(), str(file))
        installed[str(record.get("name"))] = _Installed(conda.specs_in(record, "depends"), _run_exports_of(record))
    return installed


def _run_exports_of(record: dict[str, Any]) -> dict[str, tuple[str, ...]] | None:
    if record.get("run_exports") is not None:
        return conda.run_exports_of(record["run_exports"])
    extracted = record.get("extracted_package_dir")
    if not isinstance(extracted, str) or not Path(extracted, conda.INDEX).is_file():
        return None
    file = Path(extracted, conda.RUN_EXPORTS)
    return conda.run_exports_of(conda.parse_any_json(file.read_bytes(), str(file))) if file.is_file() else {}
