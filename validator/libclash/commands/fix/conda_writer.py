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
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, cast

from libclash.commands.fix import metadata, staging
from libclash.commands.fix.staging import Content, Staged, Symlink
from libclash.packages.archives import tar_archive
from libclash.packages.sources import conda
from libclash.packages.sources.conda import INDEX, PATHS, CondaPackage
from libclash.support import paths
from libclash.support.zstandard import zstd

_FILES = "info/files"
_HAS_PREFIX = "info/has_prefix"
_ZSTD_LEVEL = 12


def write(package: CondaPackage, staged: Staged, destination: Path) -> None:
    _update_info(package, staged)
    if not zipfile.is_zipfile(package.store.file()):
        with bz2.open(destination, "wb") as stream, _tar(cast(IO[bytes], stream)) as archive:
            _copy_members(package, staged, archive, archive)
        return
    stem = package.path.name.removesuffix(".conda")
    info = staged.place(f"info-{stem}.tar.zst")
    payload = staged.place(f"pkg-{stem}.tar.zst")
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


class _ChunkReader(io.RawIOBase):
    """Chunks of bytes as a file, which is what tarfile takes."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            self._unread = memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._unread))
        buffer[:size] = self._unread[:size]
        self._unread = self._unread[size:]
        return size


def _copy_members(package: CondaPackage, staged: Staged, info: tarfile.TarFile, payload: tarfile.TarFile) -> None:
    """Add each member, as it is to be, to the archive that it belongs in."""
    contents = staged.contents
    for original, chunks in tar_archive.members(package.store.file()):
        name = paths.member_name(package.path, original.name)
        archive = payload
        if name == "info" or name.startswith("info/"):
            archive = info
        entry = copy.copy(original)
        # These two would override the fields of the entry.
        entry.pax_headers = {key: value for key, value in entry.pax_headers.items() if key not in ("size", "linkpath")}
        if name in contents:
            _add_changed(archive, entry, contents[name])
        elif entry.islnk() and paths.member_name(package.path, entry.linkname) in contents:
            # A hard link to a file that changes keeps the old bytes, so it becomes a file of its own.
            old_bytes = io.BufferedReader(_ChunkReader(package.store.chunks(name)))
            _add_file(archive, entry, old_bytes, package.store.facts(name).size)
        elif entry.isfile():
            archive.addfile(entry, io.BufferedReader(_ChunkReader(chunks)))
        else:
            archive.addfile(entry)


def _add_changed(archive: tarfile.TarFile, entry: tarfile.TarInfo, content: Content) -> None:
    if isinstance(content, Symlink):
        entry.type = tarfile.SYMTYPE
        entry.linkname = content.target
        entry.size = 0
        archive.addfile(entry)
    elif content is not None:
        with content.open("rb") as stream:
            _add_file(archive, entry, stream, content.stat().st_size)


def _add_file(archive: tarfile.TarFile, entry: tarfile.TarInfo, stream: IO[bytes], size: int) -> None:
    entry.type = tarfile.REGTYPE
    entry.linkname = ""
    entry.size = size
    archive.addfile(entry, stream)


def _update_info(package: CondaPackage, staged: Staged) -> None:
    """Stage the files that describe the package: those of info/, and each RECORD."""
    store = package.store
    records = [name for name in store.names if name.endswith(".dist-info/RECORD")]
    listings = [name for name in (_FILES, _HAS_PREFIX) if name in store.names]
    extracted = {name: staged.place(name) for name in records + listings}
    staging.extract(store, extracted)
    for name in records:
        old = extracted[name].read_bytes()
        new = metadata.updated_record(old, name, staged.contents)
        if new != old:
            staged.put(name, new)
    if PATHS in store.names:
        document = conda.parse_json(store.read(PATHS), PATHS)
        entries = metadata.updated_paths(_true_entries(package, document.get("paths")), staged.contents)
        staged.put(PATHS, metadata.json_text(document | {"paths": entries}))
    if _FILES in listings:
        remaining = [name for name in _payload([*store.names, *store.links]) if not staged.removes(name)]
        text = "".join(name + "\n" for name in sorted(remaining))
        staged.put(_FILES, text.encode("utf-8", "surrogateescape"))
    if _HAS_PREFIX in listings:
        lines = extracted[_HAS_PREFIX].read_bytes().splitlines(keepends=True)
        staged.put(_HAS_PREFIX, b"".join(line for line in lines if _is_still_a_file(line, staged.contents)))
    if staged.requires:
        staged.put(INDEX, metadata.json_text(metadata.with_depends(package.index, staged.requires)))


def _payload(names: Iterable[str]) -> list[str]:
    """Return the names that get installed."""
    return [name for name in names if not name.startswith("info/")]


def _true_entries(package: CondaPackage, recorded: object) -> list[dict[str, Any]]:
    """Return the entries of paths.json, corrected to what the archive really holds."""
    store = package.store
    stated = {str(entry.get("_path")): entry for entry in conda.list_of(dict, recorded)}
    corrected = {name: entry for name, entry in stated.items() if entry.get("path_type") == "directory"}
    for name in _payload(store.names):
        facts = store.facts(name)
        actual = {"path_type": "hardlink", "sha256": facts.sha256.hex(), "size_in_bytes": facts.size}
        corrected[name] = stated.get(name, {"_path": name}) | actual
    for name in _payload(store.links):
        corrected[name] = stated.get(name, {"_path": name}) | {"path_type": "softlink"}
    stated_first = dict.fromkeys([*stated, *corrected])
    return [corrected[name] for name in stated_first if name in corrected]


def _is_still_a_file(line: bytes, contents: dict[str, Content]) -> bool:
    """A line of has_prefix is a path, or a placeholder, a mode and a path."""
    text = line.decode("utf-8", "surrogateescape")
    try:
        words = shlex.split(text, posix=False)
    except ValueError:
        return True
    if not words:
        return True
    name = words[-1].strip("\"'")
    return name not in contents or isinstance(contents[name], Path)
