"""Linux: glibc (elf/dl-load.c, dl-lookup.c, dl-version.c) and musl (ldso/dynlink.c)."""

import collections
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from libclash.engine.loaders.base import Candidate, Folders, Found, Loader, Mark, each_once
from libclash.engine.loaders.elf_matching import answering_any_version, bare, defined_by
from libclash.engine.loaders.process import BY_LOADED_NAME, BY_OWN_PATH, FROM_SYSTEM, Fault, Image, Link, Route, Scope
from libclash.knowledge import c_library, conda_forge, distribution_libraries, systems
from libclash.packages.binaries.model import Binary, Dependency
from libclash.packages.sources import conda_libraries
from libclash.packages.sources.package import Form
from libclash.support import paths

_ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}")
_BY_LIBRARY_PATH = Route("LD_LIBRARY_PATH")
_MOST_BOUND_IN_PAIRS = 64
"""What each pair of binaries shares is remembered for later processes, but the pairs grow with the square."""


class _Lookup(NamedTuple):
    """Where a binary's imports bind in one scope."""

    bound: dict[int, frozenset[str]]
    """By the provider's position in the scope."""
    undefined: frozenset[str]


class _Search(NamedTuple):
    """The search for one file's requests. It depends only on the chain that loaded the file."""

    folders: Folders
    """Those of its search path that exist."""
    answers: dict[str, Found]
    """By the name that was asked for."""


def _lookup_from(binary: Binary, position_of: dict[str, int]) -> _Lookup:
    by_position = collections.defaultdict(set)
    for name in binary.imports.set:
        by_position[position_of.get(name, -1)].add(name)
    undefined = frozenset(by_position.pop(-1, ()))
    return _Lookup({position: frozenset(by_position[position]) for position in sorted(by_position)}, undefined)


class Glibc(Loader):
    global_scope: list[Image]

    def aliases(self, image: Image) -> Iterable[str]:
        if image.binary and image.binary.name:
            return [image.binary.name]
        return []

    def start(self) -> None:
        self._searches: dict[Image, _Search] = {}
        if self.main.binary is None:
            needs = [Dependency(name, weak=True) for name in systems.LINUX_PYTHON_NEEDS]
            self.main.links = [self._request(self.main, dependency) for dependency in needs]
        self.global_scope = self._load_graph(self.main)
        self._bind(self.process.images, Scope(tuple(self.global_scope), frozenset(self.global_scope)))

    def load(self, name: str, flags: int, caller: Image | None) -> Link:
        first_new = len(self.process.images)
        self.binds_lazily = bool(flags & self.dlopen_flags.RTLD_LAZY)  # Even beside RTLD_NOW.
        link = self._request(caller, Dependency(name))
        if link.image:
            graph = self._load_graph(link.image)
            scope = list(dict.fromkeys(self.global_scope + graph))
            is_deep = bool(flags & self.dlopen_flags.RTLD_DEEPBIND) and not self.system.platform.musl
            searched = dict.fromkeys(graph + scope) if is_deep else scope
            self._bind(self.process.images[first_new:], Scope(tuple(searched), frozenset(graph), is_deep))
            if flags & self.dlopen_flags.RTLD_GLOBAL:
                for image in scope[len(self.global_scope) :]:
                    image.is_global = True
                self.global_scope = scope
            for image in self.process.images[first_new:]:
                if image.inside and image.binary and image.binary.opened_by_name:
                    self._look_for_parts(image, image.binary.opened_by_name)
        return link

    def _look_for_parts(self, image: Image, names: tuple[str, ...]) -> None:
        image.unreachable_parts = tuple(name for name in names if not self._find(name, image).real)

    def undo(self, mark: Mark, *, forget: bool = False) -> None:
        gone = set(self.process.images[mark.images :])
        self.global_scope = [image for image in self.global_scope if image not in gone]
        super().undo(mark, forget=forget)

    def _load_graph(self, root: Image) -> list[Image]:
        """Load breadth first, and return the root's own lookup scope."""
        graph = [root]
        seen = {root}
        for image in graph:
            if image.binary and not image.links:
                image.links = [self._request(image, dependency) for dependency in image.binary.dependencies]
            for link in image.links:
                if link.image and link.image not in seen:
                    seen.add(link.image)
                    graph.append(link.image)
        return graph

    def _request(self, requester: Image | None, dependency: Dependency) -> Link:
        link = self.link(requester, dependency)
        name = dependency.name
        answers = self._search_of(requester or self.main).answers
        if name not in answers:
            answers[name] = self._find(name, requester or self.main)
        found = answers[name]
        if name in self.by_name:
            return self.reuse(link, self.by_name[name], BY_LOADED_NAME, found)
        self.answer(link, found)
        if link.image:
            self.by_name[name] = link.image
        return link

    def _find(self, name: str, requester: Image) -> Found:
        found = self._find_anywhere(name, requester)
        if found.real and not paths.is_absolute(found.real):
            return found
        if self.system.is_image:
            return found
        if self._is_declared_the_systems(name, requester):
            return found if found.real else Found(f"/usr/lib/{name}", name, FROM_SYSTEM)
        if found.real and not self._may_come_from_outside(name, requester, found):
            return Found(None)
        return found

    def _is_declared_the_systems(self, name: str, requester: Image) -> bool:
        owner = self.prefix.owners.get(requester.path)
        if owner is None or not owner.is_conda or not distribution_libraries.is_well_known(name):
            return False
        return owner.form is not Form.INSTALLED and conda_libraries.is_left_to_users(owner, name, self.prefix)

    def _may_come_from_outside(self, name: str, requester: Image, found: Found) -> bool:
        """A conda package must get its libraries from conda packages, unless it is already installed here."""
        owner = self.prefix.owners.get(requester.path)
        if owner is None or not owner.is_conda or (owner.form is Form.INSTALLED and self.system.on_host):
            return True
        if self.system.outside.intersection((found.opened_as, found.real)):
            return True
        is_python = systems.is_libpython(name, self.prefix.layout.python.program_name)
        return conda_forge.is_left_to_the_system(paths.base_name(name)) or (is_python and not self.prefix.interpreter)

    def _find_anywhere(self, name: str, requester: Image) -> Found:
        if "/" in name:
            path = self._expand(name, requester)
            return self.search([Candidate(path, BY_OWN_PATH)] if path else [])
        folders = self._search_of(requester).folders
        key = name, folders
        if key not in self.machine.memo:
            self.machine.memo[key] = self._search_folders(name, folders)
        found: Found = self.machine.memo[key]
        return found

    def _search_folders(self, name: str, folders: Folders) -> Found:
        found = self.search(self._candidates(name, folders))
        if found.real is None and self._is_taken_as_present(name):
            return Found(f"/usr/lib/{name}", name, FROM_SYSTEM)
        return found

    def _candidates(self, name: str, folders: Folders) -> Iterator[Candidate]:
        for folder, route in folders:
            yield Candidate(f"{folder}/{name}", route)
        for path in self.system.linux_candidates(name):
            yield Candidate(path, FROM_SYSTEM)

    def _is_taken_as_present(self, name: str) -> bool:
        """Whether a library that no search finds here will be there on a user's machine."""
        if self.prefix.interpreter is None and systems.is_libpython(name, self.prefix.layout.python.program_name):
            return True
        if self.system.is_image:
            return bool(systems.DRIVERS.fullmatch(name))  # A container gets these from its host.
        if self.prefix.layout.conda and conda_forge.is_left_to_the_system(name) and not systems.GLIBC.fullmatch(name):
            return True
        if self.system.on_host:
            return bool(systems.DRIVERS.fullmatch(name))
        return self.system.promises(name)

    def _search_of(self, requester: Image) -> _Search:
        if requester not in self._searches:
            inherited = self.inherited_folders(requester)
            key = "search", requester.opened_as, inherited
            if key not in self.machine.memo:
                folders = each_once(filter(self._may_exist, self._folders(requester, inherited)))
                self.machine.memo[key] = _Search(folders, {})
            self._searches[requester] = self.machine.memo[key]
        return self._searches[requester]

    def _may_exist(self, folder: Candidate) -> bool:
        return bool(self.system.outside) or self.prefix.real(folder.path) is not None

    def handed_down(self, holder: Image) -> Iterator[Candidate]:
        """DT_RPATH is inherited, but counts only in a file without DT_RUNPATH."""
        if _runpaths(holder) is None:
            yield from self._run_path_folders("DT_RPATH", self.rpaths_of(holder), holder)

    def _folders(self, requester: Image, inherited: Folders) -> Iterator[Candidate]:
        """A requester with DT_RUNPATH uses no DT_RPATH, not even an inherited one."""
        runpaths = _runpaths(requester)
        if runpaths is None:
            yield from inherited
        yield from self._library_path_folders()
        yield from self._run_path_folders("DT_RUNPATH", runpaths or (), requester)
        yield from self._run_path_folders("DT_RPATH", self.rpaths_to_come(requester), requester)

    def _library_path_folders(self) -> list[Candidate]:
        return [Candidate(folder, _BY_LIBRARY_PATH) for folder in self.system.library_path()]

    def _run_path_folders(self, tag: str, entries: Iterable[str], holder: Image) -> Iterator[Candidate]:
        for entry in entries:
            folder = self._expand(entry, holder)
            if folder:
                yield Candidate(folder, Route(f"{tag} {entry} of {holder.name or 'python'}", is_builders_choice=True))

    def _expand(self, entry: str, holder: Image) -> str | None:
        """Return an absolute path, or None for one that depends on the working directory.

        $ORIGIN is the folder that the image was opened through, with its symbolic links not followed.
        """
        origin = paths.parent(self.prefix.absolute(holder.opened_as))
        expanded = _ORIGIN.sub(lambda _: origin, entry)
        return expanded if paths.is_absolute(expanded) else None

    def _bind(self, new: list[Image], searched: Scope) -> None:
        scope = list(searched.images)
        providers = [image for image in scope if image.binary]
        offered = tuple(image.binary for image in providers if image.binary)
        lookups: dict[Binary, _Lookup] = self.machine.symbols.setdefault(("lookups", offered), {})
        unbound = [image.binary for image in new if image.binary and image.binary not in lookups]
        if len(unbound) > _MOST_BOUND_IN_PAIRS:
            lookups |= self._look_up_together(unbound, offered)
        for image in new:
            image.scope = searched
            if image.binary is None or not self._check_versions(image):
                continue
            if image.binary not in lookups:
                lookups[image.binary] = self._look_up(image.binary, offered)
            lookup = lookups[image.binary]
            image.bound = {providers[position]: symbols for position, symbols in lookup.bound.items()}
            if lookup.undefined:
                self._settle(image, lookup.undefined, scope)

    def _check_versions(self, image: Image) -> bool:
        """Return whether each library has the versions asked of it. The copy that won is checked, and no other."""
        is_complete = True
        for link in image.links:
            library = link.image.binary if link.image else None
            if library is None or not library.versions:
                continue
            lacking = [version for version in link.dependency.versions if version not in library.versions]
            if lacking:
                self.fail(Fault.NO_VERSION, image, link, lacking)
                is_complete = False
        return is_complete

    def _look_up(self, binary: Binary, offered: tuple[Binary, ...]) -> _Lookup:
        """Bind each import to the first provider that defines it."""
        bound = {}
        lacking = binary.imports.set
        for position, provider in enumerate(offered):
            found = defined_by(self.machine, provider, binary.imports) & lacking
            if found:
                bound[position] = found
                lacking -= found
        return _Lookup(bound, lacking)

    def _look_up_together(self, binaries: list[Binary], offered: tuple[Binary, ...]) -> dict[Binary, _Lookup]:
        """Return what `_look_up` would for each binary, in one pass over the providers."""
        lacking = {name for binary in binaries for name in binary.imports.set}
        versioned = collections.defaultdict(set)
        for name in lacking:
            if "@" in name:
                versioned[bare(name)].add(name)
        bare_names = set(versioned)
        position_of: dict[str, int] = {}
        for position, provider in enumerate(offered):
            found = lacking & provider.exports.set
            for bare_name in bare_names & answering_any_version(self.machine, provider):
                found |= versioned[bare_name] & lacking
            position_of |= dict.fromkeys(found, position)
            lacking -= found
        return {binary: _lookup_from(binary, position_of) for binary in binaries}

    def _settle(self, image: Image, undefined: frozenset[str], scope: list[Image]) -> None:
        """Give what no readable image defines to an unreadable one that was asked for its version, or report it."""
        for link in image.links:
            if link.image and link.image.binary is None and link.dependency.versions:
                suffixes = tuple("@" + version for version in link.dependency.versions)
                theirs = frozenset(name for name in undefined if name.endswith(suffixes))
                self.record(image, link.image, theirs)
                undefined -= theirs
        self.report_undefined(image, undefined, scope)

    def cannot_be_the_systems(self, symbol: str, image: Image, unread: list[Image]) -> bool:
        if "@" in symbol or super().cannot_be_the_systems(symbol, image, unread):
            return True
        return all(map(self._has_known_symbols, unread)) and not c_library.may_define(symbol)

    def _has_known_symbols(self, unread: Image) -> bool:
        python = self.prefix.layout.python.program_name
        name = unread.name
        return self.system.is_c_runtime(name) or name == systems.ZLIB or systems.is_libpython(name, python)


class Musl(Glibc):
    """No symbol versions, one library for all of libc, and both kinds of run path are inherited."""

    def _request(self, requester: Image | None, dependency: Dependency) -> Link:
        if not systems.MUSL.fullmatch(dependency.name):
            return super()._request(requester, dependency)
        path = systems.musl_loader(self.system.platform.machine)
        return self.answer(self.link(requester, dependency), Found(path, path, FROM_SYSTEM))

    def aliases(self, image: Image) -> Iterable[str]:
        """musl ignores the SONAME: an image answers only to the names that it was searched for by."""
        return []

    def handed_down(self, holder: Image) -> Iterator[Candidate]:
        runpaths = _runpaths(holder)
        if runpaths:
            return self._run_path_folders("DT_RUNPATH", runpaths, holder)
        return self._run_path_folders("DT_RPATH", self.rpaths_of(holder), holder)

    def _folders(self, requester: Image, inherited: Folders) -> Iterator[Candidate]:
        yield from self._library_path_folders()
        yield from inherited

    def _check_versions(self, image: Image) -> bool:
        return True

    def _settle(self, image: Image, undefined: frozenset[str], scope: list[Image]) -> None:
        absent = {name for name in undefined if systems.NOT_IN_MUSL.fullmatch(bare(name))}
        if absent and not any(other.assumed for other in scope):
            self.fail_on_symbols(image, None, absent)
        super()._settle(image, undefined - absent, scope)


def _runpaths(image: Image) -> tuple[str, ...] | None:
    return image.binary.runpaths if image.binary else None
