"""Bounded reads from a file, so that a large binary is never whole in memory and a lying header cannot ask for more."""

import struct
from collections.abc import Iterator
from typing import IO, Any

from libclash.packages.binaries.model import MalformedError

LARGEST_TABLE = 256 << 20
_CHUNK = 1 << 20


class Window:
    """A part of a file. Offsets count from its start."""

    def __init__(self, stream: IO[bytes], start: int, size: int) -> None:
        self.stream = stream
        self.start = start
        self.size = size

    def require(self, offset: int, size: int, what: str = "a table") -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise MalformedError(f"{what} ends at byte {offset + size}, but the file has {self.size}")

    def part(self, offset: int, size: int) -> "Window":
        self.require(offset, size, "a slice")
        return Window(self.stream, self.start + offset, size)

    def read(self, offset: int, size: int) -> bytes:
        self.require(offset, size)
        if size > LARGEST_TABLE:
            raise MalformedError(f"a table claims {size} bytes")
        self.stream.seek(self.start + offset)
        return self.stream.read(size)

    def write(self, offset: int, data: bytes) -> None:
        self.stream.seek(self.start + offset)
        self.stream.write(data)

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def table(self, layout: str, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
        return struct.iter_unpack(layout, self.read(offset, count * struct.calcsize(layout)))

    def string(self, offset: int) -> str:
        """Return the C string at an offset. Most are short, so a short read is tried first."""
        for size in (128, 1 << 16):
            text, end, _ = self.read(offset, max(0, min(size, self.size - offset))).partition(b"\0")
            if end:
                return text.decode("utf-8", "replace")
        raise MalformedError(f"the string at byte {offset} has no end")

    def chunks(self, offset: int, size: int, overlap: int = 0) -> Iterator[bytes]:
        """Yield a range in pieces, each of which runs `overlap` bytes into the next."""
        self.require(offset, size)
        for start in range(offset, offset + size, _CHUNK):
            yield self.read(start, min(_CHUNK + overlap, offset + size - start))


class StringTable:
    """Names by offset. Entries can overlap, so a small table could spell out gigabytes: the total is bounded."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._allowance = 8 * len(data) + (1 << 20)

    def symbol(self, offset: int, encoding: str = "latin-1") -> str:
        end = self._data.find(0, offset)
        self._allowance -= end - offset
        if end < 0 or self._allowance < 0:
            raise MalformedError("a name lies outside its string table")
        return self._data[offset:end].decode(encoding, "replace")

    def path(self, offset: int) -> str:
        return self.symbol(offset, "utf-8")
