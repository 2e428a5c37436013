"""Rewriting a Mach-O file's load commands within their padding. No other byte moves, and the signature is renewed."""

import struct
from collections.abc import Callable
from pathlib import Path

from libclash.binaries import signature
from libclash.binaries.macho_layout import DYLIB_COMMANDS, LC, THIN_MAGIC, Command, MachO, slices
from libclash.binaries.window import Window

Change = Callable[[list[Command]], list[Command]]


class EditError(Exception):
    """The file cannot take the change. The message says why."""


def _with_text(kind: int, fields: bytes, text: str) -> Command:
    body = fields + text.encode() + b"\0"
    body += bytes(-(len(body) + 12) % 8)
    return Command(kind, struct.pack("<III", kind, 12 + len(body), 12 + len(fields)) + body)


def redirect(old: str, new: str) -> Change:
    """Imports name their library by position, so a command keeps its place and only its string changes."""

    def change(commands: list[Command]) -> list[Command]:
        if any(one.kind in DYLIB_COMMANDS and one.text() == new for one in commands):
            raise EditError(f"it already asks for {new}, and dyld refuses a repeated request")
        return [
            _with_text(one.kind, one.data[12 : one.fields("I")[0]], new)
            if one.kind in DYLIB_COMMANDS and one.text() == old
            else one
            for one in commands
        ]

    return change


def add_rpath(rpath: str) -> Change:
    """Put it before the other rpaths, so that none of them can answer first."""

    def change(commands: list[Command]) -> list[Command]:
        rest = [one for one in commands if one.kind != LC.RPATH or one.text() != rpath]
        at = next((i for i, one in enumerate(rest) if one.kind in (LC.RPATH, LC.CODE_SIGNATURE)), len(rest))
        return [*rest[:at], _with_text(LC.RPATH, b"", rpath), *rest[at:]]

    return change


def edit(path: Path, change: Change) -> None:
    """Change every slice of a scratch copy, in place."""
    with path.open("r+b") as stream:
        for window in slices(Window(stream, 0, path.stat().st_size)):
            if window.read(0, 4) in THIN_MAGIC:
                _edit_slice(MachO(window), change)


def _edit_slice(macho: MachO, change: Change) -> None:
    commands, window = change(macho.commands), macho.window
    data = b"".join(command.data for command in commands)
    regions = (*macho.sections, *macho.segments)
    room = min((one.offset for one in regions if one.offset and one.size), default=window.size) - macho.header_size
    if len(data) > room:
        raise EditError(
            f"its header has {room - macho.commands_size} spare bytes and the change needs "
            f"{len(data) - macho.commands_size}; link it with -headerpad_max_install_names"
        )
    signed = bool(macho.find(LC.CODE_SIGNATURE))
    if signed and signature.has_certificate(macho):
        raise EditError("it is signed with a certificate, and any change would void that signature")
    window.stream.seek(window.start + 16)
    window.stream.write(struct.pack("<II", len(commands), len(data)))
    window.stream.seek(window.start + macho.header_size)
    window.stream.write(data.ljust(macho.commands_size, b"\0"))
    if signed:
        signature.rehash(macho, macho.header_size + max(len(data), macho.commands_size))
