"""Keeping the load events of modules: in the cache for the same prefix, and in memory for one that is nearly the same.

Each module's events come with a note of where evaluating it looked. A *place* is a top-level import name, such as
`numpy`, and stands for the files under that name. When packages change, only the modules that looked at their places
are evaluated again, with those that took values from such a module.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from libclash.engine.imports.events import Event
from libclash.engine.imports.finder import ANY_PLACE, Finder
from libclash.packages.sources.package import Package
from libclash.support import cache


class Evaluated(msgspec.Struct, array_like=True):
    """The events of one module, and what they were worked out from."""

    events: list[Event] = []
    places: set[str] = set()
    modules_read: set[str] = set()
    """The modules whose values it used."""


Evaluations = dict[str, Evaluated]
"""By module name."""

_STORED = cache.Table(
    "events",
    Evaluations,
    made_by=("packages/archives", "packages/binaries", "engine/imports", "knowledge", "packages/sources"),
)


@dataclass(frozen=True)
class _Earlier:
    packages: list[Package]
    required: frozenset[str]
    evaluations: Evaluations


class EventMemory:
    """The evaluations of the last prefix that was judged in each setting."""

    def __init__(self) -> None:
        self._last: dict[str, _Earlier] = {}

    def recall(self, finder: Finder, question: str) -> Evaluations:
        """Return the evaluations that are known to hold for a prefix."""
        earlier = self._last.get(setting_of(finder))
        if earlier is None:
            return _STORED.load(cache_key(finder, question)) or {}
        changed = set(earlier.packages).symmetric_difference(finder.prefix.packages)
        places = places_changed_by(changed, finder)
        places |= earlier.required ^ finder.required
        still_valid = _unaffected(earlier.evaluations, places)
        if len(still_valid) < len(earlier.evaluations) // 2:
            return _STORED.load(cache_key(finder, question)) or still_valid
        return still_valid

    def remember(self, finder: Finder, question: str, evaluations: Evaluations, *, has_news: bool) -> None:
        self._last[setting_of(finder)] = _Earlier(finder.prefix.packages, finder.required, evaluations)
        if has_news:
            _STORED.store(cache_key(finder, question), evaluations)


def places_changed_by(packages: set[Package], finder: Finder) -> set[str]:
    """Return the places that hold something else once these packages have come or gone."""
    places = {finder.place_of(path) for package in packages for path in (*package.files, *package.links)}
    if packages:
        places.add(ANY_PLACE)
    return places


def setting_of(finder: Finder) -> str:
    """Return what every module's evaluation depends on: the platform, the Python and sys.path."""
    prefix = finder.prefix
    program_hash = prefix.facts(prefix.interpreter).sha256.hex() if prefix.interpreter else ""
    return f"{prefix.layout} {prefix.root} {prefix.interpreter} {program_hash} {finder.search_path}"


def cache_key(finder: Finder, question: str) -> str:
    """In an import cycle, values depend on which module is read first, so the `question` is part of the key."""
    digest = hashlib.sha256()
    for package in finder.prefix.packages:
        digest.update(ascii((package.store.fingerprint, package.name)).encode())
    return f"{setting_of(finder)} {digest.hexdigest()} {question}"


def _unaffected(evaluations: Evaluations, changed_places: set[str]) -> Evaluations:
    readers: defaultdict[str, list[str]] = defaultdict(list)
    stale = []
    for name, evaluated in evaluations.items():
        if not changed_places.isdisjoint(evaluated.places):
            stale.append(name)
        for source in evaluated.modules_read:
            readers[source].append(name)
    affected = _reachable(stale, readers)
    return {name: evaluated for name, evaluated in evaluations.items() if name not in affected}


def _reachable(starts: Iterable[str], edges: defaultdict[str, list[str]]) -> set[str]:
    reached = set(starts)
    pending = list(reached)
    while pending:
        for name in edges[pending.pop()]:
            if name not in reached:
                reached.add(name)
                pending.append(name)
    return reached
