"""A folder on disk as it would be with staged changes: its records, and a view of it to check before it is touched."""

import dataclasses
import hashlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from libclash.commands.fix import metadata
from libclash.commands.fix.plan import Require, member_name
from libclash.commands.fix.staging import Staged, Symlink
from libclash.model.install_set import Target
from libclash.packages.archives.facts import FileFacts, sha256_of
from libclash.packages.sources import conda
from libclash.packages.sources.directory_store import DirectoryStore
from libclash.packages.sources.package import Layout, Package, Source
from libclash.support import paths


def update_records(staged: Staged) -> None:
    """Stage the RECORD, METADATA and conda-meta files of the packages that change."""
    for package, needs in staged.packages.items():
        if needs and package.manifest.endswith("/RECORD"):
            metadata_file = paths.join(paths.parent(package.manifest), "METADATA")
            if metadata_file in package.files:
                staged.put(metadata_file, metadata.with_requirements(staged.read(metadata_file), needs))
        for member in package.files.values():
            if member.endswith(".dist-info/RECORD"):
                _update_record(staged, member)
        if package.manifest.startswith("conda-meta/"):
            _update_conda_meta(staged, package.manifest, needs)


def _update_record(staged: Staged, record: str) -> None:
    old = staged.read(record)
    new = metadata.updated_record(old, record, staged.contents)
    if new != old:
        staged.put(record, new)


def _update_conda_meta(staged: Staged, member: str, needs: list[Require]) -> None:
    document = metadata.with_depends(conda.parse_json(staged.read(member), member), needs)
    listed = conda.list_of(str, document.get("files"))
    document["files"] = [name for name in listed if not staged.removes(name.replace("\\", "/"))]
    paths_data = document.get("paths_data")
    if isinstance(paths_data, dict):
        paths_data["paths"] = metadata.updated_paths(paths_data.get("paths"), staged.contents)
    staged.put(member, metadata.json_text(document))


class _StagedStore(DirectoryStore):
    """Reads a changed member from the scratch folder, and any other from the real one."""

    def __init__(self, staged: Staged) -> None:
        assert isinstance(staged.store, DirectoryStore)
        super().__init__(staged.folder)
        self.path = staged.store.path
        self._real = staged.store
        self._scratch_paths: dict[str, str] = {}
        self._changes: dict[str, object] = {}
        for member, content in staged.contents.items():
            if isinstance(content, Path):
                self._scratch_paths[member] = Path(os.path.abspath(content)).as_posix()
                self._changes[member] = sha256_of(content)
            else:
                self._changes[member] = content
        self.fingerprint = hashlib.sha256(ascii((self._real.fingerprint, self._changes)).encode()).hexdigest()

    def fingerprint_of(self, names: Collection[str]) -> str:
        changes = "".join(ascii((name, self._changes[name])) for name in names if name in self._changes)
        return self._real.fingerprint_of(names) + changes

    def facts(self, name: str) -> FileFacts:
        if name in self._scratch_paths:
            return super().facts(self._scratch_paths[name])
        return self._real.facts(name)

    def chunks(self, name: str) -> Iterator[bytes]:
        return self._real.chunks(self._scratch_paths.get(name, name))

    def identity(self, name: str) -> tuple[int, int]:
        return self._real.identity(self._scratch_paths.get(name, name))

    def save(self) -> None:
        """Nothing about a scratch folder is worth remembering."""


class Preview(Source):
    """A folder as it will be once the staged changes are made."""

    def __init__(self, source: Source, staged: Staged) -> None:
        self.path = source.path
        self.promises = source.promises
        self.pythons = source.pythons
        self.conda = source.conda
        self._source = source
        self._contents = staged.contents
        self._store = _StagedStore(staged)
        self.ref = dataclasses.replace(source.ref, sha256=self._store.fingerprint)

    def layout(self, target: Target) -> Layout | None:
        return self._source.layout(target)

    def packages(self, layout: Layout) -> list[Package]:
        return [self._changed(package) for package in self._source.packages(layout)]

    def _changed(self, package: Package) -> Package:
        files = dict(package.files)
        links = dict(package.links)
        recorded = dict(package.recorded or {})
        for path in (*package.files, *package.links):
            member = member_name(package, path)
            if member not in self._contents:
                continue
            content = self._contents[member]
            if isinstance(content, Path):
                if recorded.get(path) is not None:
                    recorded[path] = self._store.facts(member).sha256
                continue
            for table in (files, links, recorded):
                table.pop(path, None)
            if isinstance(content, Symlink):
                links[path] = content.target
                recorded[path] = None
        changed = dataclasses.replace(package, store=self._store, files=files, links=links)
        if package.recorded is None:
            return changed
        return dataclasses.replace(changed, recorded=recorded)
