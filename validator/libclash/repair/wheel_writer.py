"""Writing a changed wheel. Untouched members are copied as they are stored, in their order and with their modes."""

import copy
import hashlib
import io
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO

from libclash.repair import metadata
from libclash.repair.deflate import Deflated
from libclash.repair.plan import Require
from libclash.repair.staging import Content
from libclash.sources import paths
from libclash.sources.python_metadata import record_hash
from libclash.sources.wheel import Wheel

_SIZES_AFTER_DATA = 0x8


def file_name(wheel: Wheel, needs: Sequence[Require]) -> str:
    """A wheel that is no longer self-contained takes a local version."""
    words = wheel.path.name.split("-")
    if needs and len(words) >= 5:
        words[1] = metadata.local_version(words[1])
    return "-".join(words)


def write(wheel: Wheel, changes: Mapping[str, Content], destination: Path, needs: Sequence[Require] = ()) -> None:
    """`changes` maps a member to the file with its new content, or to None to leave it out."""
    store, record, fields = wheel.store, f"{wheel.dist_info}/RECORD", f"{wheel.dist_info}/METADATA"
    void = {record, record + ".jws", record + ".p7s", *(name for name, content in changes.items() if content is None)}
    rows = []
    with zipfile.ZipFile(destination, "w") as archive, store.kept_open():
        for original in store.entries:
            name, entry = paths.member_name(wheel.path, original.filename), copy.copy(original)
            if name in void:
                continue
            if needs:
                entry.filename = _renamed(wheel, entry.filename)
            if isinstance(content := changes.get(name), Path):
                rows.append(metadata.record_row(entry.filename, content))
                with content.open("rb") as stream:
                    _add_deflated(archive, entry, stream, content.stat().st_size)
            elif name == fields and needs:
                text = metadata.with_requirements(store.read(name), needs, metadata.local_version(wheel.version))
                rows.append([entry.filename, record_hash(hashlib.sha256(text).digest()), str(len(text))])
                _add_deflated(archive, entry, io.BytesIO(text), len(text))
            else:
                if store.members.get(name) is original:
                    rows.append([entry.filename, record_hash(store.facts(name).sha256), str(entry.file_size)])
                _add_raw(archive, entry, store.raw_chunks(original))
        entry = copy.copy(store.members.get(record) or store.members[fields])
        entry.filename = _renamed(wheel, record) if needs else record
        text = metadata.record_text([*rows, [entry.filename, "", ""]])
        _add_deflated(archive, entry, io.BytesIO(text), len(text))


def _renamed(wheel: Wheel, member: str) -> str:
    """The .dist-info and .data folders carry the version."""
    top, slash, rest = member.partition("/")
    version = wheel.dist_info.removesuffix(".dist-info").partition("-")[2]
    for suffix in (".dist-info", ".data"):
        if slash and top.endswith(f"-{version}{suffix}"):
            return f"{top.removesuffix(version + suffix)}{metadata.local_version(version)}{suffix}/{rest}"
    return member


def _add_deflated(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, stream: IO[bytes], size: int) -> None:
    """The header is written again once the checksum and the size are known."""
    assert archive.fp
    entry.CRC, entry.file_size, entry.compress_size, entry.compress_type = 0, size, 0, zipfile.ZIP_DEFLATED
    deflated, zip64 = Deflated(stream), size * 1.05 > zipfile.ZIP64_LIMIT
    _add_raw(archive, entry, deflated, zip64=zip64)
    entry.CRC = deflated.crc
    entry.compress_size = archive.start_dir - entry.header_offset - len(entry.FileHeader(zip64))
    archive.fp.seek(entry.header_offset)
    archive.fp.write(entry.FileHeader(zip64))
    archive.fp.seek(archive.start_dir)


def _add_raw(
    archive: zipfile.ZipFile, entry: zipfile.ZipInfo, compressed: Iterable[bytes], *, zip64: bool = False
) -> None:
    """zipfile has no way to add data that is already compressed."""
    assert archive.fp
    entry.flag_bits &= ~_SIZES_AFTER_DATA
    entry.extra, entry.header_offset = b"", archive.fp.tell()
    archive.fp.write(entry.FileHeader(zip64 or max(entry.file_size, entry.compress_size) > zipfile.ZIP64_LIMIT))
    archive.fp.writelines(compressed)
    archive.filelist.append(entry)
    archive.start_dir = archive.fp.tell()
