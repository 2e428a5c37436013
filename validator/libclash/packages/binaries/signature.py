"""Apple code signatures: checking page hashes, renewing them, and signing ad hoc. See xnu's cs_blobs.h."""

import hashlib
import math
import struct
from collections.abc import Iterator
from typing import NamedTuple

from libclash.packages.binaries.macho_layout import LC, MachO
from libclash.packages.binaries.model import MalformedError, Signature
from libclash.packages.binaries.window import Window

_CONTAINER = 0xFADE0CC0
_DIRECTORY = 0xFADE0C02
_DIRECTORY_SLOTS = (0, *range(0x1000, 0x1005))
_CMS_SLOT = 0x10000
_HASHES = {1: hashlib.sha1, 2: hashlib.sha256, 3: hashlib.sha256, 4: hashlib.sha384}
_AD_HOC_HEADER = struct.Struct(">5I9I4B4I4Q")
"""A container with one slot, then a code directory of version 0x20400."""
_CONTAINER_SIZE = 20
_AD_HOC_BY_LINKER = 0x20002
_SHA256 = 2
_PAGE_BITS = 12
_MH_EXECUTE = 2


class CodeDirectory(NamedTuple):
    hashes_at: int
    page_count: int
    code_limit: int
    hash_size: int
    hash_type: int
    page_size: int

    def hash_pages(self, window: Window, end: int) -> bytes:
        """Hash the pages that hold the first `end` bytes."""
        algorithm = _HASHES[self.hash_type]
        page = self.page_size
        covered = min(math.ceil(end / page) * page, self.code_limit)
        views = (memoryview(chunk) for chunk in window.chunks(0, covered))
        pages = (view[at : at + page] for view in views for at in range(0, len(view), page))
        return b"".join(algorithm(content).digest()[: self.hash_size] for content in pages)

    def is_intact(self, window: Window) -> bool:
        stored = window.read(self.hashes_at, self.page_count * self.hash_size)
        return self.hash_pages(window, self.code_limit) == stored


def _slots(macho: MachO) -> dict[int, int]:
    """Return the offset in the slice of each part of the signature."""
    start, _ = macho.first("II", LC.CODE_SIGNATURE) or (0, 0)
    magic, _, count = macho.window.unpack(">3I", start)
    if magic != _CONTAINER:
        raise MalformedError("the code signature has no container")
    return {slot: start + offset for slot, offset in macho.window.table(">II", start + 12, min(count, 64))}


def _directories(macho: MachO) -> Iterator[CodeDirectory]:
    for slot, at in _slots(macho).items():
        if slot in _DIRECTORY_SLOTS:
            magic, hashes_at, pages, limit, size, kind, page_bits = macho.window.unpack(">I12xI8xIIBBxB", at)
            if magic != _DIRECTORY or kind not in _HASHES or not 10 <= page_bits <= 20 or size < 20:
                raise MalformedError("a code directory is malformed")
            yield CodeDirectory(at + hashes_at, pages, limit, size, kind, 1 << page_bits)


def has_certificate(macho: MachO) -> bool:
    at = _slots(macho).get(_CMS_SLOT)
    return at is not None and macho.window.unpack(">4xI", at)[0] > 8


def verify(macho: MachO) -> Signature:
    """Check that every directory covers the file up to the signature, with the right hash for each page."""
    place = macho.first("II", LC.CODE_SIGNATURE)
    if place is None:
        return Signature.ABSENT
    signature_at, _ = place
    try:
        directories = list(_directories(macho))
        if not directories:
            return Signature.STALE
        for directory in directories:
            if directory.code_limit < signature_at or not directory.is_intact(macho.window):
                return Signature.STALE
        return Signature.CERTIFICATE if has_certificate(macho) else Signature.AD_HOC
    except MalformedError:
        return Signature.STALE


def rehash(macho: MachO, end: int) -> None:
    """Renew, in every directory, the hashes of the pages that hold the first `end` bytes. For ad-hoc signatures."""
    window = macho.window
    for directory in list(_directories(macho)):
        hashes = directory.hash_pages(window, end)
        if len(hashes) > directory.page_count * directory.hash_size:
            raise MalformedError("a code directory has too few pages")
        window.require(directory.hashes_at, len(hashes), "a code directory")
        window.write(directory.hashes_at, hashes)


def _identifier(name: str) -> bytes:
    text = name.encode() + b"\0"
    return text + bytes(-(_AD_HOC_HEADER.size + len(text)) % 16)


def ad_hoc_size(code_limit: int, name: str) -> int:
    return _AD_HOC_HEADER.size + len(_identifier(name)) + 32 * math.ceil(code_limit / (1 << _PAGE_BITS))


def ad_hoc(macho: MachO, name: str) -> bytes:
    """Return the signature of a slice that ends where its signature will start, in the form that linkers give it."""
    limit = macho.window.size
    identifier = _identifier(name)
    hashes = CodeDirectory(0, 0, limit, 32, _SHA256, 1 << _PAGE_BITS).hash_pages(macho.window, limit)
    size = ad_hoc_size(limit, name)
    identifier_at = _AD_HOC_HEADER.size - _CONTAINER_SIZE
    text = next(((segment.offset, segment.size) for segment in macho.segments if segment.name == b"__TEXT"), (0, 0))
    header = _AD_HOC_HEADER.pack(
        *(_CONTAINER, size, 1, 0, _CONTAINER_SIZE),
        *(_DIRECTORY, size - _CONTAINER_SIZE, 0x20400, _AD_HOC_BY_LINKER),
        *(identifier_at + len(identifier), identifier_at, 0, len(hashes) // 32, limit),
        *(32, _SHA256, 0, _PAGE_BITS),
        *(0, 0, 0, 0, 0),
        *(*text, macho.file_type == _MH_EXECUTE),
    )
    return header + identifier + hashes
