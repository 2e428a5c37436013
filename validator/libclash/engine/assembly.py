"""An InstallSet with its packages read."""

from dataclasses import dataclass

from libclash.installs.resolve.reader import PackageReader
from libclash.model.install_set import InstallSet
from libclash.model.results import Skipped
from libclash.packages.sources.overlay import layout_of, overlay
from libclash.packages.sources.package import Layout, Package, Source


@dataclass(frozen=True)
class Assembly:
    install_set: InstallSet
    layout: Layout
    named: tuple[Source, ...]
    dependencies: tuple[Source, ...]

    @classmethod
    def read(cls, install_set: InstallSet, reader: PackageReader) -> "Assembly":
        sources = reader.open_all([*install_set.named, *install_set.dependencies])
        named = sources[: len(install_set.named)]
        dependencies = sources[len(install_set.named) :]
        return cls(install_set, layout_of(install_set.target, sources), tuple(named), tuple(dependencies))

    @property
    def skipped(self) -> tuple[Skipped, ...]:
        return self.install_set.skipped

    def packages(self) -> list[Package]:
        return overlay(self.named, self.dependencies, self.layout)
