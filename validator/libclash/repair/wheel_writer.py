"""Writing a changed wheel. Untouched members are copied as they are stored."""

import copy
import csv
import io
import os
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from zlib_ng import zlib_ng

from libclash.sources.python_metadata import record_hash
from libclash.sources.store import CHUNK, content_key
from libclash.sources.wheel import Wheel


def write(wheel: Wheel, changes: Mapping[str, Path | None], destination: Path) -> None:
    """`changes` maps a member to the file with its new content, or to None to leave it out."""
    store, record = wheel.store, f"{wheel.dist_info}/RECORD"
    rows = io.StringIO()
    table = csv.writer(rows, lineterminator="\n")
    with zipfile.ZipFile(destination, "w") as archive:
        for name, entry in store.members.items():
            if name == record or (name in changes and changes[name] is None):
                continue
            if changed := changes.get(name):
                table.writerow([name, record_hash(bytes.fromhex(content_key(changed))), os.path.getsize(changed)])
                _add_deflated(archive, entry, changed)
            else:
                table.writerow([name, record_hash(store.facts(name).sha256), entry.file_size])
                _add_raw(archive, copy.copy(entry), store.raw_chunks(entry))
        table.writerow([record, "", ""])
        archive.writestr(copy.copy(store.members.get(record) or zipfile.ZipInfo(record)), rows.getvalue())


def _add_deflated(archive: zipfile.ZipFile, like: zipfile.ZipInfo, source: Path) -> None:
    entry, deflater, pieces = copy.copy(like), zlib_ng.compressobj(6, wbits=-zlib_ng.MAX_WBITS), []
    entry.CRC, entry.file_size, entry.compress_type = 0, os.path.getsize(source), zipfile.ZIP_DEFLATED
    with source.open("rb") as stream:
        while chunk := stream.read(CHUNK):
            entry.CRC = zlib_ng.crc32(chunk, entry.CRC)
            pieces.append(deflater.compress(chunk))
    pieces.append(deflater.flush())
    entry.compress_size = sum(map(len, pieces))
    _add_raw(archive, entry, pieces)


def _add_raw(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, compressed: Iterable[bytes]) -> None:
    """zipfile has no way to add data that is already compressed."""
    assert archive.fp
    entry.flag_bits &= ~0x8  # The sizes go in the header, not after the data.
    entry.extra, entry.header_offset = b"", archive.fp.tell()
    archive.fp.write(entry.FileHeader())
    archive.fp.writelines(compressed)
    archive.filelist.append(entry)
    archive.start_dir = archive.fp.tell()
