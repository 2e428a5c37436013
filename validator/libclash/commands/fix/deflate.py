"""Deflating one large file on every core. The bytes do not depend on the number of cores."""

import collections
import hashlib
import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from zlib_ng import zlib_ng

_BLOCK_SIZE = 1 << 20
_HISTORY_SIZE = 32 << 10
"""How far back deflate can refer."""
_LEVEL = 3
_LAST_BLOCK = b"\x03\x00"


def _compress(block: bytes, history: bytes) -> bytes:
    """A sync flush ends on a byte boundary, so that blocks join into one stream."""
    deflater = zlib_ng.compressobj(_LEVEL, wbits=-zlib_ng.MAX_WBITS, zdict=history)
    return deflater.compress(block) + deflater.flush(zlib_ng.Z_SYNC_FLUSH)


class Deflated(NamedTuple):
    file: Path
    """Holds the raw deflate stream. The other fields describe the input."""
    size: int
    crc: int
    sha256: bytes


def deflate(source: Path, destination: Path) -> Deflated:
    workers = min(8, os.cpu_count() or 1)
    history = b""
    crc = 0
    digest = hashlib.sha256()
    pending: collections.deque[Future[bytes]] = collections.deque()
    with source.open("rb") as stream, destination.open("wb") as output, ThreadPoolExecutor(workers) as pool:
        while block := stream.read(_BLOCK_SIZE):
            pending.append(pool.submit(_compress, block, history))
            history = block[-_HISTORY_SIZE:]
            crc = zlib_ng.crc32(block, crc)
            digest.update(block)
            if len(pending) > 2 * workers:
                output.write(pending.popleft().result())
        for compressed in pending:
            output.write(compressed.result())
        output.write(_LAST_BLOCK)
        return Deflated(destination, stream.tell(), crc, digest.digest())
