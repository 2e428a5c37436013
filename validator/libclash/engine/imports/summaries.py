"""A package's summary for one target, and whether it holds in a set.

A package is summarised once, as a compiler makes an object file. Each module's entry names the *places* at which its
evaluation looked. A place is a top-level import name, and its *answer* is a digest of the packages that have files
there. An entry holds in any set that gives the same answers. Otherwise the module is evaluated again.
"""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Callable

import msgspec

from libclash.engine.imports.events import Assumptions, ModuleSummary
from libclash.engine.imports.finder import ANY_PLACE, Finder, Module
from libclash.packages.sources.package import Package
from libclash.support import cache

_MOST_ENTRIES = 4
"""For one module. A search among versions goes back and forth between a few sets."""


class _Entry(msgspec.Struct, frozen=True, array_like=True):
    places: tuple[str, ...]
    answers: bytes
    """The digest of the answers to all of them."""
    summary: msgspec.Raw
    """A ModuleSummary. Most runs need few of a package's modules, so each is decoded on demand."""


class Summary(msgspec.Struct, array_like=True):
    modules: dict[str, list[_Entry]] = {}
    """By the module's name and the assumptions, the latest first."""
    searches: dict[str, dict[str, list[str]]] = {}
    """By question: what a search of the source has found in each file."""


SUMMARIES = cache.Table("summary", Summary)
_DECODER = msgspec.msgpack.Decoder(ModuleSummary)


class Shelf:
    """The summaries that a Session has at hand, in front of a store."""

    def __init__(self, store: cache.Store) -> None:
        self._store = store
        self._summaries: dict[str, Summary] = {}

    def get(self, key: str) -> Summary:
        if key not in self._summaries:
            self._summaries[key] = self._store.load(SUMMARIES, key) or Summary()
        return self._summaries[key]

    def save(self, key: str) -> None:
        self._store.save(SUMMARIES, key, self._summaries[key])


class Summaries:
    """The summaries of one prefix's packages."""

    def __init__(self, finder: Finder, shelf: Shelf) -> None:
        self._finder = finder
        self._prefix = finder.prefix
        self._shelf = shelf
        self._changed: set[str] = set()
        self._keys: dict[Package, str] = {}
        self._answers: dict[tuple[str, ...], bytes] = {}

    def module(self, module: Module, assumptions: Assumptions) -> ModuleSummary | None:
        entries = self._shelf.get(self._key_for(module)).modules.get(self._label(module, assumptions), ())
        for entry in entries:
            if entry.answers == self._answers_to(entry.places):
                try:
                    return _DECODER.decode(entry.summary)
                except msgspec.DecodeError:
                    return None
        return None

    def keep_module(self, module: Module, assumptions: Assumptions, summary: ModuleSummary) -> None:
        try:
            encoded = msgspec.msgpack.encode(summary, order="deterministic")
        except UnicodeError:
            return
        places = tuple(sorted(summary.places))
        key = self._key_for(module)
        entries = self._shelf.get(key).modules.setdefault(self._label(module, assumptions), [])
        entries[:] = [_Entry(places, self._answers_to(places), msgspec.Raw(encoded)), *entries[: _MOST_ENTRIES - 1]]
        self._changed.add(key)

    def search(self, package: Package, question: str, work: Callable[[], dict[str, list[str]]]) -> dict[str, list[str]]:
        """Return the answer to a question about a package's own source. `work` finds it, if it is not known yet."""
        searches = self._shelf.get(self._key_of(package)).searches
        if question not in searches:
            searches[question] = work()
            self._changed.add(self._keys[package])
        return searches[question]

    def save(self) -> None:
        for key in self._changed:
            self._shelf.save(key)
        self._changed.clear()

    def _key_for(self, module: Module) -> str:
        """The standard library of a venv belongs to no package. All such modules share one summary."""
        owner = self._prefix.owners.get(module.path)
        return self._key_of(owner) if owner else f"{self._prefix.layout.target} {self._prefix.import_path}"

    def _key_of(self, package: Package) -> str:
        if package not in self._keys:
            # What the package requires decides what its guarded imports may find.
            about = (self._setting, package.fingerprint, self._finder.absent_requirements(package))
            self._keys[package] = ascii(about)
        return self._keys[package]

    def _label(self, module: Module, assumptions: Assumptions) -> str:
        label = module.name
        if module.path not in self._prefix.owners:
            label += " " + self._prefix.facts(self._prefix.file(module.path) or module.path).sha256.hex()
        if assumptions.failing or assumptions.flags:
            failing = sorted(f"{key} {how.error} {how.own_class} {how.chance:d}" for key, how in assumptions.failing)
            label += ascii((failing, sorted(map(ascii, assumptions.flags))))
        return label

    @functools.cached_property
    def _setting(self) -> str:
        """What every module's evaluation depends on: the platform, the Python and sys.path."""
        prefix = self._prefix
        return f"{prefix.layout} {prefix.root} {self._finder.search_path} {self._finder.sees_a_whole_environment}"

    def _answers_to(self, places: tuple[str, ...]) -> bytes:
        if places not in self._answers:
            answers = [(place, self._packages_by_place.get(place, [])) for place in places]
            self._answers[places] = hashlib.sha256(ascii(answers).encode()).digest()[:16]
        return self._answers[places]

    @functools.cached_property
    def _packages_by_place(self) -> dict[str, list[object]]:
        found: defaultdict[str, list[object]] = defaultdict(list)
        for package in self._prefix.packages:
            about = (package.fingerprint, self._finder.absent_requirements(package))
            for place in (*self._finder.places_of(package), ANY_PLACE):
                found[place].append(about)
        return found
