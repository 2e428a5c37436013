"""Which findings of a release its baseline has too.

A finding may merge several, so both sides are compared part by part. That also keeps a baseline valid that was written
when those parts were findings of their own.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from libclash.model.install_set import platform_of
from libclash.model.results import Finding, FindingKey


class _Identity(NamedTuple):
    """A new Python does not make a finding new. A new platform does."""

    id: str
    platform: str


def _whole(finding: Finding) -> _Identity:
    return _Identity(finding.id, platform_of(finding.group))


def _parts(finding: Finding) -> list[_Identity]:
    return [_Identity(part.id, platform_of(finding.group)) for part in finding.parts] or [_whole(finding)]


def _keys(findings: Iterable[Finding]) -> tuple[FindingKey, ...]:
    return tuple(dict.fromkeys(FindingKey(finding.id, finding.group) for finding in findings))


def known(now: Sequence[Finding], before: Sequence[Finding]) -> tuple[FindingKey, ...]:
    """Return the findings that are not new. One that has become more severe is new."""
    worst_before: dict[_Identity, int] = {}
    for finding in before:
        for part in _parts(finding):
            worst_before[part] = max(finding.severity.rank, worst_before.get(part, -1))

    def is_new(finding: Finding) -> bool:
        rank = finding.severity.rank
        if rank <= worst_before.get(_whole(finding), -1):
            return False
        return any(rank > worst_before.get(part, -1) for part in _parts(finding))

    new = set(_keys(filter(is_new, now)))
    return tuple(key for key in _keys(now) if key not in new)


def resolved(now: Sequence[Finding], before: Sequence[Finding], groups: Iterable[str]) -> tuple[FindingKey, ...]:
    """Return the baseline's findings that are gone, on the platforms of these groups."""
    remaining = {identity for finding in now for identity in (_whole(finding), *_parts(finding))}
    platforms = set(map(platform_of, groups))
    gone = (finding for finding in before if remaining.isdisjoint([_whole(finding), *_parts(finding)]))
    return _keys(finding for finding in gone if platform_of(finding.group) in platforms)
