"""Sort targets into the sets that can be installed together, and overlay each set."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from libclash.errors import UsageError
from libclash.platforms import Platform, Version, dotted, host_platform, host_python
from libclash.sources.environment import Environment
from libclash.sources.package import Form, Layout, Package, Source

_MOST_ALTERNATIVES = 64


@dataclass(frozen=True)
class Group:
    platform: Platform
    python: Version
    sources: tuple[Source, ...]

    def layout(self, *, conda: bool) -> Layout:
        for source in self.sources:
            if isinstance(source, Environment):
                return source.layout(self.platform, self.python)
        return Layout.usual(self.platform, self.python, conda=conda or any(source.conda for source in self.sources))


def partition(sources: Sequence[Source], platform: Platform | None, python: Version | None) -> list[Group]:
    """A target that suits no group, because the options exclude it, is in none."""
    groups = []
    for one_platform in [platform] if platform else _platforms(sources):
        present = [source for source in sources if source.suits(one_platform)]
        for one_python in [python] if python else _pythons(present):
            members = [source for source in present if source.suits(None, one_python)]
            groups += [Group(one_platform, one_python, together) for together in _alternatives(members)]
    if sources and not any(group.sources for group in groups):
        raise UsageError(
            f"no target is for {platform or 'this platform'}"
            + (f" and Python {dotted(python)}" if python else "")
            + f": {mismatch(sources[0])}"
        )
    return groups


def mismatch(source: Source) -> str:
    platforms = ", ".join(map(str, source.promises)) or "any platform"
    python = f" and Python {dotted(source.python)}{'+' * source.later_pythons}" if source.python else ""
    return f"{source.path.name or source.path} is for {platforms}{python}"


def _platforms(sources: Sequence[Source]) -> list[Platform]:
    named = sorted({platform for source in sources for platform in source.promises})
    return [one for one in named if all(source.suits(one) for source in sources)] or named or [host_platform()]


def _pythons(sources: Sequence[Source]) -> list[Version]:
    exact = {source.python for source in sources if source.python and not source.later_pythons}
    left_out = [s.python for s in sources if s.python and not any(s.suits(None, python) for python in exact)]
    return sorted(exact | {max([host_python(), *left_out])} if left_out or not exact else exact)


def _alternatives(sources: Sequence[Source]) -> Iterator[tuple[Source, ...]]:
    """Two builds of one package, or two environments, are each tried with everything else."""
    rivals: dict[tuple[type, str], list[Source]] = {}
    for source in sources:
        rivals.setdefault((type(source), source.name), []).append(source)
    counts = [len(builds) for builds in rivals.values()]
    combinations: Iterable[tuple[Source, ...]] = itertools.product(*rivals.values())
    if len(list(itertools.islice(itertools.product(*map(range, counts)), _MOST_ALTERNATIVES + 1))) > _MOST_ALTERNATIVES:
        combinations = (tuple(builds[i % len(builds)] for builds in rivals.values()) for i in range(max(counts)))
    yield from combinations


def overlay(named: Sequence[Source], fetched: Sequence[Source], layout: Layout) -> list[Package]:
    """Order the packages as installers would: the environment, then conda's, then pip's.

    A package that is named replaces the one of the same name in the environment.
    """
    packages = []
    for source in (*fetched, *named):
        for package in source.packages(layout):
            package.judged &= source in named
            packages.append(package)
    wheels = {package.name for package in packages if package.form is Form.WHEEL}
    condas = {package.name for package in packages if package.form is Form.CONDA}

    def replaced(package: Package) -> bool:
        if package.form is not Form.INSTALLED or not package.installer:
            return False
        return package.name in (condas if package.is_conda else wheels) or (
            package.is_conda and len(package.distributions) == 1 and not wheels.isdisjoint(package.distributions)
        )

    rank = {Form.INSTALLED: 0, Form.BUILDING: 0, Form.CONDA: 1}
    return sorted((one for one in packages if not replaced(one)), key=lambda one: rank.get(one.form, 2))
