"""Wheels, laid out as an installer would. See the "Binary distribution format" specification."""

import re
from pathlib import Path

from packaging.utils import canonicalize_name

from libclash.errors import TargetError
from libclash.sources import paths, python_metadata
from libclash.sources.package import Form, Layout, Package, Source
from libclash.sources.zip_store import ZipStore

_PYTHON_TAG = re.compile(r"(cp|py|pp)3(\d{1,2})")


class Wheel(Source):
    def __init__(self, path: Path, original: ZipStore | None = None) -> None:
        self.path = path
        self.store = ZipStore(path, original)
        if self.store.repeated:
            raise TargetError(f"{path}: two members are named {self.store.repeated[0]!r}")
        self.dist_info = self._find_dist_info()
        self._metadata = python_metadata.fields(self.store.read(f"{self.dist_info}/METADATA"))
        self.name = canonicalize_name(self._metadata.get("name", [self.dist_info.partition("-")[0]])[0])
        self.version = self._metadata.get("version", [""])[0]
        self._read_tags()

    def _find_dist_info(self) -> str:
        tops = (paths.parent(name) for name in self.store.members if name.endswith(".dist-info/METADATA"))
        folders = [folder for folder in tops if "/" not in folder]
        if len(folders) != 1:
            raise TargetError(f"{self.path} is not a wheel: it has {len(folders)} .dist-info/METADATA files, not one")
        return folders[0]

    def _read_tags(self) -> None:
        """Installers go by the file name. WHEEL is the fallback for a file that was renamed."""
        words = self.path.stem.split("-")
        tags = [words[-3:]] if len(words) >= 5 and re.fullmatch(r"[\w.]+", words[-1]) else []
        if not tags and f"{self.dist_info}/WHEEL" in self.store.members:
            listed = python_metadata.fields(self.store.read(f"{self.dist_info}/WHEEL")).get("tag", ())
            tags = [tag.split("-") for tag in listed if tag.count("-") == 2]
        platform_tags = {one for _, _, joined in tags for one in joined.split(".")}
        self.promises = python_metadata.promises_of(sorted(platform_tags))
        if not self.promises and platform_tags - {"any"}:
            raise TargetError(f"{self.path}: its platform ({', '.join(sorted(platform_tags))}) is not supported")
        pythons = [found for python, _, _ in tags for found in _PYTHON_TAG.findall(python)]
        if pythons:
            self.python = 3, min(int(minor) for _, minor in pythons)
            self.later_pythons = pythons[0][0] == "py" or len(set(pythons)) > 1 or "abi3" in tags[0][1]

    def installed_path(self, member: str, layout: Layout) -> str:
        if ".data/" not in member:
            return f"{layout.site_packages}/{member}" if layout.site_packages else member
        top, _, rest = member.partition("/")
        scheme, _, name = rest.partition("/")
        if not top.endswith(".data") or not name or top.partition("-")[2] != self._data_suffix:
            return paths.join(layout.site_packages, member)
        folders = {"scripts": layout.script_folder, "data": "", "headers": f"include/{self.name}"}
        return paths.join(folders.get(scheme, layout.site_packages), name)

    @property
    def _data_suffix(self) -> str:
        return self.dist_info.partition("-")[2].removesuffix("dist-info") + "data"

    def packages(self, layout: Layout) -> list[Package]:
        record = f"{self.dist_info}/RECORD"
        rows = python_metadata.record_rows(self.store.read(record)) if record in self.store.members else ()
        package = Package(
            self.name,
            self.version,
            "pip",
            Form.WHEEL,
            self.store,
            files={self.installed_path(member, layout): member for member in self.store.members},
            recorded={self.installed_path(name.removeprefix("./"), layout): digest for name, digest in rows},
            manifest=record,
            requires=python_metadata.requirements(self._metadata, layout),
            promises=self.promises,
        )
        return [package]
