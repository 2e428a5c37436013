"""Which dependency is to blame for a failed load, and which pin let it in."""

import bisect
import re
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from libclash.engine.loaders.process import Failure, Image
from libclash.engine.rules.scene import Scene
from libclash.knowledge import conda_forge
from libclash.model import conda_specs
from libclash.packages.sources import conda_libraries
from libclash.packages.sources.package import Package
from libclash.support import paths

_LEAST_COMMON_START = 3
_MANGLING_START = re.compile(r"_Z(T[VIS])?N?K?\d*")


@dataclass(frozen=True)
class CulpritLibrary:
    package: Package
    library: str
    """The path of its library that is not what the user was built against."""
    user: Package
    pin: str | None
    """The user's requirement that admits it. None if it comes through another package, or was only named."""

    def admission(self) -> str:
        """Return a sentence that says how it came into the set."""
        title = f"{self.package.name} {self.package.version}"
        if self.pin is None:
            return f"{self.user.name} has no pin on {self.package.name}, so nothing keeps out {title}."
        if self.user.is_conda and not self._is_admitted(self.pin):
            return f"{title} is outside the pin `{self.pin}`."
        return f"The pin `{self.pin}` lets in {title}."

    def _is_admitted(self, pin: str) -> bool:
        return conda_specs.admits(pin, self.package.version)

    def remedy(self, *, is_too_new: bool = False) -> str:
        name = self.package.name
        advice = f"Use the version of {name} that {self.user.name} was built against, and pin it."
        if self.user.is_conda and self.pin and not self._is_admitted(self.pin):
            return f"Use a version of {name} within `{self.pin}`."
        if self.user.is_conda and is_too_new:
            pin = conda_specs.tightened(self.pin or name, below=self.package.version)
            advice = f"Require `{pin}` at the most, or rebuild {self.user.name} against this version."
        return f"{advice} `libclash check --bounds` finds the versions that work." if self.pin else advice


def of_library(scene: Scene, user: Package | None, request: str) -> CulpritLibrary | None:
    """Return the dependency of a conda package that has the library asked for, but with another version in its name."""
    if user is None or not user.is_conda:
        return None
    by_name = conda_libraries.conda_packages(scene.prefix)
    wanted = paths.base_name(request).lower()
    for package in conda_libraries.brought_by(user.future_requires or user.requires, by_name):
        libraries = conda_libraries.public_libraries(package, scene.prefix)
        names = {path: conda_libraries.link_name(path, binary).lower() for path, binary in libraries.items()}
        for path, name in names.items():
            if _without_version(name) == _without_version(wanted) and wanted not in names.values():
                return _culprit(scene, user, package, path)
    return None


def _without_version(name: str) -> str:
    """The 2 of `libxml2.so.16` stays. A DLL's version may follow its name without a separator."""
    if name.endswith(".dll"):
        return re.sub(r"[-._]?\d+", "", name)
    return re.sub(r"[-._]\d+", "", name)


def offered_name(scene: Scene, culprit: CulpritLibrary) -> str:
    """Return the name that the culprit's library answers to."""
    binary = scene.prefix.binary(culprit.library)
    assert binary
    return conda_libraries.link_name(culprit.library, binary)


def is_newer(scene: Scene, culprit: CulpritLibrary, request: str) -> bool:
    """Whether the culprit's library has a higher version in its name than the one asked for."""
    return _numbers_in(offered_name(scene, culprit)) > _numbers_in(paths.base_name(request))


def _numbers_in(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", name)]


def of_symbols(scene: Scene, failure: Failure, *, may_guess: bool = False) -> CulpritLibrary | None:
    """Return the other package whose library should define the symbols that are lacking.

    An ELF import does not name its library. It is then the linked one whose exports begin most like it, or, with
    `may_guess`, the only one that it could be.
    """
    user = scene.prefix.owners.get(failure.requester.path) if failure.requester else None
    if user is None or failure.requester is None:
        return None
    links = [failure.link] if failure.link else failure.requester.links
    libraries = [link.image for link in links if link.image and _is_anothers(scene, link.image, user)]
    if not failure.link:
        libraries = [image for image in libraries if not _is_toolchain(scene.prefix.owners[image.path])]
    if not libraries:
        return None
    likeness = {image: _likeness(image, failure.names[0]) for image in libraries}
    best = max(libraries, key=lambda image: likeness[image])
    is_alone = len({scene.prefix.owners[image.path] for image in libraries}) == 1
    if failure.link or likeness[best] >= _LEAST_COMMON_START or (may_guess and is_alone):
        return _culprit(scene, user, scene.prefix.owners[best.path], best.path)
    return None


def _is_anothers(scene: Scene, image: Image, user: Package) -> bool:
    return image.inside and scene.prefix.owners[image.path] is not user


def _is_toolchain(package: Package) -> bool:
    return package.name in conda_forge.INTERPRETERS or conda_forge.is_toolchain_runtime(package.name)


def _likeness(library: Image, symbol: str) -> int:
    """Return how many characters of the symbol's own name some export shares with it from the start."""
    assert library.binary
    _, _, version = symbol.partition("@")
    if version:
        return len(symbol) if version in library.binary.versions else 0
    exports = sorted(library.binary.exports)
    position = bisect.bisect(exports, symbol)
    neighbours = exports[max(position - 1, 0) : position + 1]
    shared = max((_common_length(symbol, name) for name in neighbours), default=0)
    mangling = _MANGLING_START.match(symbol)
    return shared - mangling.end() if mangling else shared


def _common_length(first: str, second: str) -> int:
    differences = (index for index, (left, right) in enumerate(zip(first, second, strict=False)) if left != right)
    return next(differences, min(len(first), len(second)))


def _culprit(scene: Scene, user: Package, provider: Package, library: str) -> CulpritLibrary:
    """The blame goes to the requirement as the user wrote it, although the library may be in a part of that."""
    if not user.is_conda:
        names = {provider.name, *provider.distributions}
        pins = (spec for spec in user.requires if canonicalize_name(conda_specs.name_in(spec)) in names)
        return CulpritLibrary(provider, library, user, next(pins, None))
    by_name = conda_libraries.conda_packages(scene.prefix)
    # Of two specs for one package, one gives the version and the other the build.
    specs = sorted(user.future_requires or user.requires, key=lambda spec: ">" not in spec)
    for spec in sorted(specs, key=lambda spec: conda_specs.name_in(spec) != provider.name):
        required = by_name.get(conda_specs.name_in(spec))
        if required and provider in conda_libraries.with_parts(required, by_name):
            return CulpritLibrary(required, library, user, spec)
    return CulpritLibrary(provider, library, user, None)
