"""Writing a changed wheel. Untouched members are copied as they are stored, in their order and with their modes."""

import tempfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from libclash.commands.fix import metadata
from libclash.commands.fix.deflate import Deflated, deflate
from libclash.commands.fix.plan import Require
from libclash.commands.fix.staging import Content
from libclash.packages.archives.facts import CHUNK
from libclash.packages.sources.python_metadata import record_hash
from libclash.packages.sources.wheel import Wheel
from libclash.support import paths


def file_name(wheel: Wheel, needs: Sequence[Require]) -> str:
    """Return the name of the changed wheel. One that is no longer self-contained takes a local version."""
    words = wheel.path.name.split("-")
    if needs and len(words) >= 5:
        words[1] = metadata.local_version(words[1])
    return "-".join(words)


def write(wheel: Wheel, changes: Mapping[str, Content], destination: Path, needs: Sequence[Require] = ()) -> None:
    """`changes` maps a member to the file with its new content, or to None to leave it out."""
    store = wheel.store
    record = f"{wheel.dist_info}/RECORD"
    metadata_file = f"{wheel.dist_info}/METADATA"
    # RECORD is written anew, which voids its signatures.
    left_out = {record, record + ".jws", record + ".p7s"}
    left_out |= {name for name, content in changes.items() if content is None}
    new_files = {name: content for name, content in changes.items() if isinstance(content, Path)}

    def new_name(member: str) -> str:
        return _with_local_version(wheel, member) if needs else member

    with (
        tempfile.TemporaryDirectory(dir=destination.parent) as folder,
        ThreadPoolExecutor(2) as pool,
        destination.open("wb", buffering=CHUNK) as output,
        zipfile.ZipFile(output, "w") as archive,
        store.zip.kept_open(),
    ):
        if needs:
            version = metadata.local_version(wheel.version)
            new_files[metadata_file] = Path(folder, "METADATA")
            new_files[metadata_file].write_bytes(metadata.with_requirements(store.read(metadata_file), needs, version))
        # Changed members are deflated while the others are being copied.
        deflating = {}
        for index, (name, file) in enumerate(new_files.items()):
            deflating[name] = pool.submit(deflate, file, Path(folder, str(index)))
        rows = []
        for original in store.zip.entries:
            name = paths.member_name(wheel.path, original.filename)
            if name in left_out:
                continue
            entry = _entry_like(original, new_name(original.filename))
            if name in deflating:
                deflated = deflating[name].result()
                _add_deflated(archive, entry, deflated)
                rows.append([entry.filename, record_hash(deflated.sha256), str(deflated.size)])
                continue
            if store.zip.members.get(name) is original:
                rows.append([entry.filename, record_hash(store.facts(name).sha256), str(entry.file_size)])
            _add_raw(archive, entry, store.zip.raw_chunks(original))
        model = store.zip.members.get(record) or store.zip.members[metadata_file]
        _add_record(archive, _entry_like(model, new_name(record)), rows, Path(folder))


def _entry_like(original: zipfile.ZipInfo, name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, original.date_time)
    entry.create_system = original.create_system
    entry.external_attr = original.external_attr
    entry.compress_type = original.compress_type
    entry.CRC = original.CRC
    entry.file_size = original.file_size
    entry.compress_size = original.compress_size
    return entry


def _with_local_version(wheel: Wheel, member: str) -> str:
    """Return a member's name in a wheel with the local version, which the .dist-info and .data folders carry."""
    top, slash, rest = member.partition("/")
    if "-" not in top:
        return member
    version = wheel.dist_info.removesuffix(".dist-info").partition("-")[2]
    for suffix in (".dist-info", ".data"):
        if slash and top.endswith(f"-{version}{suffix}"):
            return f"{top.removesuffix(version + suffix)}{metadata.local_version(version)}{suffix}/{rest}"
    return member


def _add_record(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, rows: list[list[str]], scratch: Path) -> None:
    own_row = [entry.filename, "", ""]
    file = scratch / "RECORD"
    file.write_bytes(metadata.record_text([*rows, own_row]))
    _add_deflated(archive, entry, deflate(file, scratch / "deflated"))


def _add_deflated(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, deflated: Deflated) -> None:
    entry.compress_type = zipfile.ZIP_DEFLATED
    entry.CRC = deflated.crc
    entry.file_size = deflated.size
    entry.compress_size = deflated.file.stat().st_size
    with deflated.file.open("rb") as stream:
        _add_raw(archive, entry, iter(lambda: stream.read(CHUNK), b""))


def _add_raw(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, compressed: Iterable[bytes]) -> None:
    """zipfile has no way to add data that is already compressed."""
    assert archive.fp
    header = entry.FileHeader(max(entry.file_size, entry.compress_size) > zipfile.ZIP64_LIMIT)
    archive.fp.write(header)
    archive.fp.writelines(compressed)
    archive.filelist.append(entry)
    entry.header_offset = archive.start_dir
    archive.start_dir += len(header) + entry.compress_size
