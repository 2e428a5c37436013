"""Sort targets into the groups that can be installed together."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from libclash.model.install_set import PackageKind, Target
from libclash.model.platforms import Platform, host_platform
from libclash.model.pythons import Interpreter, host_python
from libclash.model.results import Skipped
from libclash.packages.sources.package import Source
from libclash.support.errors import UsageError

_MOST_COMBINATIONS = 64


@dataclass(frozen=True)
class Group:
    target: Target
    sources: tuple[Source, ...]
    python_is_fixed: bool
    """False where neither the user nor a target names the Python, so that a solve may choose another."""
    skipped: tuple[Skipped, ...] = ()


def partition(sources: Sequence[Source], platform: Platform | None, python: Interpreter | None) -> list[Group]:
    """Return the groups. A target that `platform` or `python` excludes is in none."""
    groups = []
    for group_platform in [platform] if platform else _platforms(sources):
        on_platform = [source for source in sources if source.suits_platform(group_platform)]
        for group_python in _variants(on_platform, python) if python else _pythons(on_platform):
            members = [source for source in on_platform if source.suits_python(group_python)]
            is_fixed = python is not None or any(source.only_python for source in members)
            groups += _combinations(Target(group_platform, group_python), members, is_fixed)
    if sources and not any(group.sources for group in groups):
        wanted = str(platform or "this platform")
        if python:
            wanted += f" and Python {python}"
        raise UsageError(f"no target is for {wanted}: {what_it_is_for(sources[0])}")
    return groups


def what_it_is_for(source: Source) -> str:
    platforms = ", ".join(map(str, source.promises)) or "any platform"
    sentence = f"{source.path.name or source.path} is for {platforms}"
    if source.pythons:
        sentence += f" and Python {', '.join(map(str, source.pythons))}"
    return sentence


def _platforms(sources: Sequence[Source]) -> list[Platform]:
    """Return the platforms that suit every source, or else each that any is for."""
    named = sorted({platform for source in sources for platform in source.promises})
    common = [platform for platform in named if all(source.suits_platform(platform) for source in sources)]
    return common or named or [host_platform()]


def _variants(sources: Sequence[Source], asked: Interpreter) -> list[Interpreter]:
    """A bare version, such as 3.13, also selects the targets for that version's free-threaded build and for PyPy."""
    if not asked.is_usual:
        return [asked]
    built_for = filter(None, (source.only_python for source in sources))
    variants = {python for python in built_for if python.version == asked.version}
    for source in sources:
        if source.suits_python(asked) and not any(map(source.suits_python, variants)):
            variants.add(asked)
    return sorted(variants) or [asked]


def _pythons(sources: Sequence[Source]) -> list[Interpreter]:
    """Return the Pythons that sources are built for, and more until every source suits one."""
    chosen = set(filter(None, (source.only_python for source in sources)))
    flexible = [source for source in sources if source.pythons and not source.only_python]
    # The most demanding goes first, since its Python is likely to suit the others too.
    flexible.sort(key=lambda source: source.pythons[0].oldest, reverse=True)
    for source in flexible:
        if not any(map(source.suits_python, chosen)):
            chosen.add(_nearest_to_host(source))
    return sorted(chosen) or [host_python()]


def _nearest_to_host(source: Source) -> Interpreter:
    oldest = source.pythons[0].oldest
    same_kind = Interpreter(host_python().version, oldest.implementation, oldest.free_threaded)
    return same_kind if source.suits_python(same_kind) else oldest


def _combinations(target: Target, sources: Sequence[Source], python_is_fixed: bool) -> list[Group]:
    """Two builds of one package, or two environments, are each tried with everything else."""
    rivals: dict[tuple[PackageKind, str], list[Source]] = {}
    for source in sources:
        rivals.setdefault((source.ref.kind, source.name), []).append(source)
    choices = list(rivals.values())
    total = math.prod(map(len, choices))
    most_builds = max(map(len, choices), default=1)
    if total <= max(_MOST_COMBINATIONS, most_builds):
        return [Group(target, together, python_is_fixed) for together in itertools.product(*choices)]
    skipped = Skipped(
        f"{total - most_builds:,} of the {total:,} combinations of versions for {target.group}",
        f"past {_MOST_COMBINATIONS}, each file is judged in one combination only; name fewer versions at a time",
    )
    groups = []
    for index in range(most_builds):
        together = tuple(builds[index % len(builds)] for builds in choices)
        groups.append(Group(target, together, python_is_fixed, (skipped,)))
    return groups
