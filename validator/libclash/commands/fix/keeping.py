"""`--keep`: the user chooses whose copy of a library stays."""

from collections.abc import Sequence

from packaging.utils import canonicalize_name

from libclash.engine.analysis import Analysis
from libclash.engine.rules import bundled_runtime, duplicate_runtime
from libclash.engine.rules.scene import listing
from libclash.knowledge import runtimes
from libclash.packages.sources.package import Package
from libclash.support.errors import UsageError, suggestion


def is_kept(package: Package | None, keep: Sequence[str]) -> bool:
    return package is not None and canonicalize_name(package.name) in map(canonicalize_name, keep)


def require_copies(keep: Sequence[str], analyses: Sequence[Analysis]) -> None:
    """Refuse a name that can decide nothing, since another copy would then stay unasked."""
    packages = [package for analysis in analyses for package in analysis.scene.prefix.packages]
    holders = [package for analysis in analyses for package in _holders(analysis)]
    for name in keep:
        if not any(is_kept(package, [name]) for package in packages):
            hint = suggestion(name, (package.name for package in packages))
            raise UsageError(f"--keep {name}: no such package is among those that are judged.{hint}")
        if holders and not any(is_kept(package, [name]) for package in holders):
            names = listing(dict.fromkeys(package.name for package in holders))
            raise UsageError(f"--keep {name}: it has none of the copies that clash. Those belong to {names}")


def _holders(analysis: Analysis) -> list[Package]:
    """Return the packages with a copy of a runtime that a finding is about."""
    prefix = analysis.scene.prefix
    holders = []
    for judgement in analysis.judgements:
        finding = judgement.finding
        if finding.rule in (duplicate_runtime.RULE, bundled_runtime.RULE):
            holders += [prefix.owners[path] for path in finding.files if path in prefix.owners]
        if finding.rule == bundled_runtime.RULE:  # The channel's copy, which would stay, is not among its files.
            holders += [package for package in prefix.packages if package.name in runtimes.RUNTIME_PROVIDERS]
    return holders
