"""Rewriting a Mach-O file's load commands within their padding. No section moves, and the signature is renewed."""

import contextlib
import struct
import tempfile
from pathlib import Path
from typing import IO

from libclash.packages.binaries import signature
from libclash.packages.binaries.edits import CERTIFICATE_LOST, EditError, Edits, with_rpaths
from libclash.packages.binaries.macho_layout import DYLIB_COMMANDS, FAT_MAGIC, LC, THIN_MAGIC, Command, MachO, slices
from libclash.packages.binaries.model import MalformedError, Signature
from libclash.packages.binaries.window import Window

_SEGMENT_ALIGNMENT = 1 << 14


def edit(path: Path, edits: Edits) -> None:
    """Change every slice of a scratch copy."""
    with path.open("r+b") as stream:
        whole = Window(stream, 0, path.stat().st_size)
        parts = slices(whole)
        to_sign = [part for part in parts if part.read(0, 4) in THIN_MAGIC and _edit_slice(MachO(part), edits)]
        if to_sign == [whole]:
            _sign(stream, whole.size, path.name)
        elif to_sign:
            _sign_slices(whole, parts, to_sign, path.name)


def _edit_slice(macho: MachO, edits: Edits) -> bool:
    """Return whether the slice still needs a whole new signature."""
    commands = _redirected(macho.commands, edits.renames)
    commands = _with_rpaths(commands, edits)
    is_signed = bool(macho.find(LC.CODE_SIGNATURE))
    is_broken = edits.sign and _has_broken_signature(macho)
    if commands == macho.commands and not is_broken:
        return False
    is_certified = is_signed and _has_certificate(macho)
    if is_certified and not edits.drop_certificate:
        raise EditError(CERTIFICATE_LOST)
    changed_to = _write_commands(macho, commands)
    if is_certified:
        return True
    if not is_signed:
        return is_broken
    try:
        signature.rehash(macho, macho.window.size if is_broken else changed_to)
    except MalformedError:
        return True
    return is_broken and signature.verify(macho) is Signature.STALE


def _has_broken_signature(macho: MachO) -> bool:
    """Whether a slice's signature would be refused. Only ARM code has to be signed."""
    state = signature.verify(macho)
    return state is Signature.STALE or (state is Signature.ABSENT and macho.machine.startswith("arm"))


def _has_certificate(macho: MachO) -> bool:
    try:
        return signature.has_certificate(macho)
    except MalformedError:
        return False


def _with_text(kind: int, fields: bytes, text: str) -> Command:
    body = fields + text.encode() + b"\0"
    body += bytes(-(len(body) + 12) % 8)
    return Command(kind, struct.pack("<III", kind, 12 + len(body), 12 + len(fields)) + body)


def _redirected(commands: list[Command], renames: dict[str, str]) -> list[Command]:
    """Imports name their library by position, so a command keeps its place and only its string changes."""
    result = []
    for command in commands:
        if command.kind in DYLIB_COMMANDS and command.text() in renames:
            (text_at,) = command.fields("I")
            result.append(_with_text(command.kind, command.data[12:text_at], renames[command.text()]))
        else:
            result.append(command)
    requests = [command.text() for command in result if command.kind in DYLIB_COMMANDS]
    for new in renames.values():
        if requests.count(new) > 1:
            raise EditError(f"it would ask for {new} twice, and dyld refuses a repeated request")
    return result


def _with_rpaths(commands: list[Command], edits: Edits) -> list[Command]:
    present = [command.text() for command in commands if command.kind == LC.RPATH]
    wanted = with_rpaths(list(dict.fromkeys(present)) if edits.drop_repeated_rpaths else present, edits.rpaths)
    if wanted == present:
        return commands
    at = next((i for i, command in enumerate(commands) if command.kind in (LC.RPATH, LC.CODE_SIGNATURE)), len(commands))
    rest = (command for command in commands[at:] if command.kind != LC.RPATH)
    return [*commands[:at], *(_with_text(LC.RPATH, b"", rpath) for rpath in wanted), *rest]


def _write_commands(macho: MachO, commands: list[Command]) -> int:
    """Return the offset at which the changed bytes end."""
    window = macho.window
    data = b"".join(command.data for command in commands)
    regions = (*macho.sections, *macho.segments)
    room = (
        min((region.offset for region in regions if region.offset and region.size), default=window.size)
        - macho.header_size
    )
    if len(data) > room:
        raise EditError(
            f"its header has {room - macho.commands_size} spare bytes and the change needs "
            f"{len(data) - macho.commands_size}; link it with -headerpad_max_install_names"
        )
    window.write(16, struct.pack("<II", len(commands), len(data)))
    window.write(macho.header_size, data.ljust(macho.commands_size, b"\0"))
    return macho.header_size + max(len(data), macho.commands_size)


def _sign(stream: IO[bytes], size: int, identifier: str) -> int:
    """Give a thin file a new ad-hoc signature at the end of __LINKEDIT. Return the file's new size."""
    macho = MachO(Window(stream, 0, size))
    linkedit = next((segment for segment in macho.segments if segment.name == b"__LINKEDIT"), None)
    if linkedit is None or any(segment.offset > linkedit.offset for segment in macho.segments):
        raise EditError("it does not end with a __LINKEDIT segment, where a signature must go")
    if size - linkedit.offset - linkedit.size >= 16:
        raise EditError("it has data after its last segment, which a signature would not cover")
    old_place = macho.first("II", LC.CODE_SIGNATURE)
    start = old_place[0] if old_place else size + -size % 16
    if not linkedit.offset <= start <= size + 16 or start >= 1 << 32:
        raise EditError("its signature lies outside __LINKEDIT")
    length = signature.ad_hoc_size(start, identifier)
    kept = (command for command in macho.commands if command.kind != LC.CODE_SIGNATURE)
    place = Command(LC.CODE_SIGNATURE, struct.pack("<4I", LC.CODE_SIGNATURE, 16, start, length))
    _write_commands(macho, [*(_resize_linkedit(command, start + length - linkedit.offset) for command in kept), place])
    stream.truncate(min(start, size))
    stream.seek(min(start, size))
    stream.write(bytes(max(0, start - size)))
    blob = signature.ad_hoc(MachO(Window(stream, 0, start)), identifier)
    stream.seek(start)
    stream.write(blob)
    return int(start + length)


def _resize_linkedit(command: Command, size: int) -> Command:
    if command.kind not in (LC.SEGMENT, LC.SEGMENT_64) or command.fields("16s")[0].rstrip(b"\0") != b"__LINKEDIT":
        return command
    layout = "<4Q" if command.kind == LC.SEGMENT_64 else "<4I"
    data = bytearray(command.data)
    address, _, offset, _ = struct.unpack_from(layout, data, 24)
    struct.pack_into(layout, data, 24, address, size + -size % _SEGMENT_ALIGNMENT, offset, size)
    return Command(command.kind, bytes(data))


def _sign_slices(whole: Window, parts: list[Window], to_sign: list[Window], identifier: str) -> None:
    """A slice that grows moves those after it, so the fat file is laid out again."""
    layout = ">2I3I" if whole.read(0, 4) == FAT_MAGIC[0] else ">2I2QI4x"
    rows = list(whole.table(layout, 8, len(parts)))
    table = b""
    end = 8 + len(parts) * struct.calcsize(layout)
    with contextlib.ExitStack() as stack:
        copies = []
        for part in parts:
            copy = stack.enter_context(tempfile.TemporaryFile())
            copy.writelines(part.chunks(0, part.size))
            size = _sign(copy, part.size, identifier) if part in to_sign else part.size
            copies.append(Window(copy, 0, size))
        whole.stream.truncate(end)
        for (cpu, subtype, _, _, alignment), window in zip(rows, copies, strict=True):
            start = end + -end % (1 << min(alignment, 16))
            whole.stream.seek(end)
            whole.stream.write(bytes(start - end))
            whole.stream.writelines(window.chunks(0, window.size))
            table += struct.pack(layout, cpu, subtype, start, window.size, alignment)
            end = start + window.size
    whole.write(8, table)
