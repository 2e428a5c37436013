"""Writing a changed conda package, in the format that it came in, with info/ kept true. See CEP 34 and 35."""

import bz2
import contextlib
import copy
import io
import json
import shlex
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from libclash import paths
from libclash.archives import tar_archive
from libclash.repair import metadata, staging
from libclash.repair.staging import Content, Link, Staged
from libclash.sources import conda
from libclash.sources.conda import INDEX, PATHS, CondaPackage
from libclash.zstandard import zstd

_FILES, _HAS_PREFIX = "info/files", "info/has_prefix"
_ZSTD_LEVEL = 12


def write(package: CondaPackage, staged: Staged, destination: Path) -> None:
    _update_info(package, staged)
    if not zipfile.is_zipfile(package.store.file()):
        with bz2.open(destination, "wb") as stream, _tar(cast(IO[bytes], stream)) as archive:
            _copy_members(package, staged, archive, archive)
        return
    stem = package.path.name.removesuffix(".conda")
    info, payload = (staged.place(f"{part}-{stem}.tar.zst") for part in ("info", "pkg"))
    with _zstd_tar(info) as info_archive, _zstd_tar(payload) as payload_archive:
        _copy_members(package, staged, info_archive, payload_archive)
    with zipfile.ZipFile(destination, "w") as outer:
        outer.writestr(zipfile.ZipInfo("metadata.json"), json.dumps({"conda_pkg_format_version": 2}))
        for part in (payload, info):
            entry = zipfile.ZipInfo(part.name)
            entry.file_size = part.stat().st_size
            with part.open("rb") as source, outer.open(entry, "w") as sink:
                shutil.copyfileobj(source, sink, 1 << 20)


def _tar(stream: IO[bytes]) -> tarfile.TarFile:
    return tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT)


@contextlib.contextmanager
def _zstd_tar(path: Path) -> Iterator[tarfile.TarFile]:
    with zstd.open(path, "wb", level=_ZSTD_LEVEL) as stream, _tar(cast(IO[bytes], stream)) as archive:
        yield archive


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _copy_members(package: CondaPackage, staged: Staged, info: tarfile.TarFile, payload: tarfile.TarFile) -> None:
    contents = staged.contents
    for original, chunks in tar_archive.members(package.store.file()):
        name, entry = paths.member_name(package.path, original.name), copy.copy(original)
        archive = info if name == "info" or name.startswith("info/") else payload
        entry.pax_headers = {key: value for key, value in entry.pax_headers.items() if key not in ("size", "linkpath")}
        if name not in contents:
            if entry.islnk() and paths.member_name(package.path, entry.linkname) in contents:
                entry.type, entry.linkname, entry.size = tarfile.REGTYPE, "", package.store.facts(name).size
                chunks = package.store.chunks(name)
            archive.addfile(entry, io.BufferedReader(_Chunks(chunks)) if entry.isfile() else None)
        elif isinstance(content := contents[name], Link):
            entry.type, entry.linkname, entry.size = tarfile.SYMTYPE, content.target, 0
            archive.addfile(entry)
        elif content:
            entry.type, entry.linkname, entry.size = tarfile.REGTYPE, "", content.stat().st_size
            with content.open("rb") as stream:
                archive.addfile(entry, stream)


def _update_info(package: CondaPackage, staged: Staged) -> None:
    store, contents = package.store, staged.contents
    wanted = [name for name in store.names if name.endswith(".dist-info/RECORD") or name in (_FILES, _HAS_PREFIX)]
    texts = {name: staged.place(name) for name in wanted}
    staging.extract(store, texts)
    for name, file in texts.items():
        old = file.read_bytes()
        if name.endswith("/RECORD") and (new := metadata.updated_record(old, name, contents)) != old:
            staged.put(name, new)
    listed = [name for name in (*store.names, *store.links) if not name.startswith("info/")]
    listed = [name for name in listed if contents.get(name, True)]
    if PATHS in store.names:
        document = conda.parse_json(store.read(PATHS), PATHS)
        entries = metadata.updated_paths(_true_entries(package, document.get("paths")), contents)
        staged.put(PATHS, metadata.json_text(document | {"paths": entries}))
    if _FILES in texts:
        staged.put(_FILES, "".join(name + "\n" for name in sorted(listed)).encode("utf-8", "surrogateescape"))
    if _HAS_PREFIX in texts:
        lines = texts[_HAS_PREFIX].read_bytes().splitlines(keepends=True)
        staged.put(_HAS_PREFIX, b"".join(line for line in lines if _is_still_a_file(line, contents)))
    if staged.requires:
        staged.put(INDEX, metadata.json_text(metadata.with_depends(package.index, staged.requires)))


def _true_entries(package: CondaPackage, recorded: object) -> list[dict[str, Any]]:
    """The entries of paths.json as the archive's own members have them."""
    store, entries = package.store, {str(entry.get("_path")): entry for entry in conda.list_of(dict, recorded)}
    true = {name: entry for name, entry in entries.items() if entry.get("path_type") == "directory"}
    for name in (name for name in store.names if not name.startswith("info/")):
        facts = store.facts(name)
        actual = {"path_type": "hardlink", "sha256": facts.sha256.hex(), "size_in_bytes": facts.size}
        true[name] = entries.get(name, {"_path": name}) | actual
    for name in (name for name in store.links if not name.startswith("info/")):
        true[name] = entries.get(name, {"_path": name}) | {"path_type": "softlink"}
    return [true[name] for name in entries | true if name in true]


def _is_still_a_file(line: bytes, contents: dict[str, Content]) -> bool:
    """A line of has_prefix is a path, or a placeholder, a mode and a path."""
    text = line.decode("utf-8", "surrogateescape")
    try:
        name = (shlex.split(text, posix=False) or [""])[-1].strip("\"'")
    except ValueError:
        return True
    return name not in contents or isinstance(contents[name], Path)
