"""A folder on disk as it would be with staged changes: its records, and a view of it to check before it is touched."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from libclash import paths
from libclash.archives.facts import FileFacts, sha256_of
from libclash.install_set import Target
from libclash.repair import metadata
from libclash.repair.plan import member_name
from libclash.repair.staging import Link, Staged
from libclash.sources import conda
from libclash.sources.directory_store import DirectoryStore
from libclash.sources.package import Layout, Package, Source


def update_records(staged: Staged) -> None:
    """Stage the RECORD, METADATA and conda-meta files of the packages that change."""
    store, contents = staged.store, staged.contents

    def current(member: str) -> bytes:
        content = contents.get(member)
        return content.read_bytes() if isinstance(content, Path) else store.read(member)

    for package, needs in staged.packages.items():
        if needs and package.manifest.endswith("/RECORD"):
            fields = paths.join(paths.parent(package.manifest), "METADATA")
            if fields in package.files:
                staged.put(fields, metadata.with_requirements(current(fields), needs))
        for record in (member for member in package.files.values() if member.endswith(".dist-info/RECORD")):
            if (new := metadata.updated_record(current(record), record, contents)) != current(record):
                staged.put(record, new)
        if package.manifest.startswith("conda-meta/"):
            document = metadata.with_depends(conda.parse_json(current(package.manifest), package.manifest), needs)
            listed = conda.list_of(str, document.get("files"))
            document["files"] = [name for name in listed if contents.get(name.replace("\\", "/"), True)]
            if isinstance(data := document.get("paths_data"), dict):
                data["paths"] = metadata.updated_paths(data.get("paths"), contents)
            staged.put(package.manifest, metadata.json_text(document))


class _StagedStore(DirectoryStore):
    def __init__(self, staged: Staged) -> None:
        assert isinstance(staged.store, DirectoryStore)
        super().__init__(staged.folder)
        self.path, self._below = staged.store.path, staged.store
        files = {member: new for member, new in staged.contents.items() if isinstance(new, Path)}
        self._new = {member: Path(os.path.abspath(new)).as_posix() for member, new in files.items()}
        changes = [
            (member, sha256_of(files[member]) if member in files else new) for member, new in staged.contents.items()
        ]
        self.fingerprint = hashlib.sha256(ascii((self._below.fingerprint, changes)).encode()).hexdigest()

    def facts(self, name: str) -> FileFacts:
        return super().facts(self._new[name]) if name in self._new else self._below.facts(name)

    def chunks(self, name: str) -> Iterator[bytes]:
        return self._below.chunks(self._new.get(name, name))

    def identity(self, name: str) -> tuple[int, int]:
        return self._below.identity(self._new.get(name, name))

    def save(self) -> None:
        """Nothing about a scratch folder is worth remembering."""


class Preview(Source):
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
        files, links, recorded = dict(package.files), dict(package.links), dict(package.recorded or {})
        for path in (*package.files, *package.links):
            if (member := member_name(package, path)) not in self._contents:
                continue
            if isinstance(content := self._contents[member], Path):
                if recorded.get(path) is not None:
                    recorded[path] = self._store.facts(member).sha256
                continue
            for table in (files, links, recorded):
                table.pop(path, None)
            if isinstance(content, Link):
                links[path], recorded[path] = content.target, None
        known = None if package.recorded is None else recorded
        return dataclasses.replace(package, store=self._store, files=files, links=links, recorded=known)
