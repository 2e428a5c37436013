"""Binding imports that name their library, as Mach-O's two-level imports and all PE imports do."""

from libclash.engine.loaders.base import Loader
from libclash.engine.loaders.process import Image, Link
from libclash.packages.binaries.model import Names

_MOST_FORWARDS = 16


class TwoLevelLoader(Loader):
    def bind_direct(self, image: Image) -> None:
        """Look each import up in the library that it names, and record a failure for those that are lacking."""
        for link in image.links:
            self.bind_link(image, link)

    def bind_link(self, image: Image, link: Link) -> None:
        if not link.dependency.symbols or link.image is None:
            return
        lacking = self._take(image, link.image, link.dependency.symbols)
        if lacking and not link.dependency.weak:
            self.fail_on_symbols(image, link, lacking)

    def _take(self, image: Image, library: Image, wanted: Names) -> frozenset[str]:
        """Bind symbols to a library and to those that it re-exports. Return the ones that none of them has."""
        lacking = wanted.set
        for provider in _with_reexports(library):
            if provider.binary is None:
                self.record(image, provider, lacking)
                return frozenset()
            found = self.machine.common(wanted, provider.binary.exports)
            if provider is library and len(found) == len(lacking):
                lacking = frozenset()  # The usual case, spared the arithmetic on large sets.
            else:
                found &= lacking
                lacking -= found
            forwarded = found.intersection(provider.binary.forwards)
            if forwarded:
                found -= forwarded
                lacking |= {symbol for symbol in sorted(forwarded) if not self._follow(image, provider, symbol)}
            self.record(image, provider, found)
            if not lacking:
                break
        return lacking

    def _follow(self, image: Image, provider: Image, symbol: str) -> bool:
        """Bind a forwarded export where it is defined. Return whether the forwards lead to a definition."""
        for _ in range(_MOST_FORWARDS):
            if provider.binary is None or symbol not in provider.binary.forwards:
                self.record(image, provider, frozenset({symbol}))
                return True
            library_name, symbol = provider.binary.forwards[symbol]
            library = self.forwarded_to(provider, library_name)
            exporter = _exporter(library, symbol) if library else None
            if exporter is None:
                return False
            provider = exporter
        return False

    def forwarded_to(self, provider: Image, library: str) -> Image | None:
        """Return the image that one of a provider's forwarded exports names."""
        return next((link.image for link in provider.links if link.request == library), None)


def _exporter(library: Image, symbol: str) -> Image | None:
    for image in _with_reexports(library):
        if image.binary is None or symbol in image.binary.exports.set:
            return image
    return None


def _with_reexports(library: Image) -> list[Image]:
    reached = [library]
    for image in reached:
        for link in image.links:
            if link.dependency.reexported and link.image and link.image not in reached:
                reached.append(link.image)
    return reached
