"""`hook run`: the recipe's hints, and the proof that built packages give."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from libclash.commands.hook import hints
from libclash.engine import policy
from libclash.model.request import Request
from libclash.model.results import Finding, Report, Skipped
from libclash.model.settings import Settings
from libclash.packages.recipes import reading
from libclash.packages.recipes.folder import locate
from libclash.packages.recipes.reading import Feedstock
from libclash.support.errors import UsageError

_BUILD_ROOTS = ("build_artifacts", "output", "miniforge3/conda-bld")
_SUBDIR = re.compile(r"noarch|(linux|osx|win)-\w+")
_SUFFIXES = (".conda", ".tar.bz2")


def run(
    path: Path, settings: Settings, roots: Sequence[Path] = (), *, deps: bool = False, graph: bool = False
) -> Report:
    """The feedstock's settings can silence findings. They cannot make this fetch anything: only `deps` does."""
    policy.validate(settings)
    feedstock = reading.read(locate(path))
    findings = policy.apply(list(hints.findings(feedstock.outputs)), settings, hints.RULES)
    report = Report("hook run", True, feedstock.skipped, findings, orders=())
    packages = tuple(dict.fromkeys(_given(roots) if roots else _found(feedstock)))
    if packages:
        from libclash.commands.check.check import check

        built = check(Request(packages, deps=deps), settings, graph=graph)
        findings += tuple(_anchored(finding, feedstock) for finding in built.findings or ())
        findings = tuple(sorted(findings, key=lambda finding: -finding.severity.rank))
        report = replace(built, command=report.command, findings=findings, skipped=report.skipped + built.skipped)
    else:
        absent = Skipped("the built packages", "none were found, and recipe text gives hints only. See --artifacts")
        report = replace(report, skipped=(*report.skipped, absent))
    passed = policy.passes(findings, report.skipped, settings)
    return replace(report, passed=passed, fail_on=settings.fail_on, strict=settings.strict)


def _packages_in(root: Path) -> list[Path]:
    """Never recursive: a build root also holds the downloaded dependencies."""
    subdirs = [entry for entry in sorted(root.iterdir()) if _SUBDIR.fullmatch(entry.name) and entry.is_dir()]
    folders = [root, *subdirs]
    return [path for folder in folders for path in sorted(folder.iterdir()) if path.name.endswith(_SUFFIXES)]


def _given(roots: Sequence[Path]) -> Iterator[Path]:
    for root in roots:
        packages = _packages_in(root)
        if not packages:
            raise UsageError(f"there is no conda package in {root} or in its platform folders")
        yield from packages


def _found(feedstock: Feedstock) -> Iterator[Path]:
    folder = feedstock.folder
    for root in (folder.root / name for name in _BUILD_ROOTS):
        if root.is_dir():
            yield from filter(folder.holds, _packages_in(root))
    shared = os.environ.get("CONDA_BLD_PATH", "")
    if os.path.isdir(shared):
        names = {output.name.lower() for output in feedstock.outputs}
        yield from (path for path in _packages_in(Path(shared)) if path.name.rsplit("-", 2)[0] in names)


def _anchored(finding: Finding, feedstock: Feedstock) -> Finding:
    """Point a finding about a binary at the recipe line that names its package."""
    owners = (output.location for output in feedstock.outputs if output.name.lower() in finding.packages)
    return replace(finding, location=next(owners, finding.location))
