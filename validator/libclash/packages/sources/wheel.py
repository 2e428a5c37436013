"""Wheels, laid out as an installer would. See the "Binary distribution format" specification."""

import functools
from pathlib import Path

from packaging.tags import Tag
from packaging.utils import canonicalize_name

from libclash.model.install_set import PackageKind, PackageRef
from libclash.packages.sources import python_metadata, wheel_tags
from libclash.packages.sources.archive_store import ArchiveStore, Container
from libclash.packages.sources.package import Form, Layout, Package, Source
from libclash.support import paths
from libclash.support.errors import TargetError


class Wheel(Source):
    def __init__(self, store: ArchiveStore) -> None:
        self.path = store.path
        self.store = store
        if store.repeated:
            raise TargetError(f"{self.path}: two members are named {store.repeated[0]!r}")
        self.dist_info = self._find_dist_info()
        self.metadata = python_metadata.metadata(store.read(f"{self.dist_info}/METADATA"))
        name = self.metadata.get("name") or self.dist_info.partition("-")[0]
        self.version = self.metadata.get("version", "").strip()
        self.ref = PackageRef(
            PackageKind.PIP, canonicalize_name(name.strip()), str(self.path), self.version, sha256=store.sha256
        )
        self.tags = self._read_tags()
        self.promises = wheel_tags.promises_of(self.tags)
        self.pythons = wheel_tags.pythons_of(self.tags)
        platform_tags = {tag.platform for tag in self.tags}
        if not self.promises and platform_tags - {"any"}:
            raise TargetError(f"{self.path}: its platform ({', '.join(sorted(platform_tags))}) is not supported")

    @classmethod
    def from_file(cls, path: Path, original: "Wheel | None" = None) -> "Wheel":
        """The members that are copies of those in `original` are not parsed again."""
        return cls(ArchiveStore.from_file(path, Container.ZIP, original.store if original else None))

    def _find_dist_info(self) -> str:
        folders = [paths.parent(name) for name in self.store.names if name.endswith(".dist-info/METADATA")]
        at_top = [folder for folder in folders if "/" not in folder]
        if len(at_top) != 1:
            raise TargetError(f"{self.path} is not a wheel: it has {len(at_top)} .dist-info/METADATA files, not one")
        return at_top[0]

    def _read_tags(self) -> frozenset[Tag]:
        """Installers go by the file name. WHEEL speaks for a file that was renamed."""
        tags = wheel_tags.of_file_name(self.path.name)
        wheel_file = f"{self.dist_info}/WHEEL"
        if not tags and wheel_file in self.store.names:
            return python_metadata.wheel_file_tags(self.store.read(wheel_file))
        return tags

    def installed_path(self, member: str, layout: Layout) -> str:
        if ".data/" not in member:
            return f"{layout.site_packages}/{member}" if layout.site_packages else member
        top, _, rest = member.partition("/")
        scheme, _, name = rest.partition("/")
        if not name or not self._is_data_folder(top):
            return paths.join(layout.site_packages, member)
        folders = {"scripts": layout.script_folder, "data": "", "headers": f"include/{self.name}"}
        return paths.join(folders.get(scheme, layout.site_packages), name)

    def _is_data_folder(self, folder: str) -> bool:
        """Whether a folder is the wheel's `NAME-VERSION.data`. Tools spell the name in different ways."""
        version = self.dist_info.partition("-")[2].removesuffix(".dist-info")
        return folder.partition("-")[2] == f"{version}.data"

    @functools.cached_property
    def _record_rows(self) -> list[python_metadata.RecordRow]:
        """A pure wheel is placed once for each platform."""
        record = f"{self.dist_info}/RECORD"
        return list(python_metadata.record_rows(self.store.read(record))) if record in self.store.names else []

    @property
    def fingerprint(self) -> str:
        return self.store.sha256

    def packages(self, layout: Layout) -> list[Package]:
        recorded = {self.installed_path(row.path.removeprefix("./"), layout): row for row in self._record_rows}
        requires_python = self.metadata.get("requires_python", "")
        package = Package(
            self.name,
            self.version,
            "pip",
            Form.WHEEL,
            self.store,
            files={self.installed_path(member, layout): member for member in self.store.names},
            recorded={path: row.sha256 for path, row in recorded.items()},
            other_hashes=python_metadata.other_hashes(recorded),
            is_abi3=any(tag.abi.startswith("abi3") for tag in self.tags) and bool(self.pythons),
            needs_one_python=not python_metadata.admits_later_pythons(requires_python, layout.python),
            manifest=f"{self.dist_info}/RECORD",
            sha256=self.store.sha256,
            requires=python_metadata.requirements(self.metadata.get("requires_dist", ()), layout.target),
            promises=self.promises,
            pythons=self.pythons,
        )
        return [package]
