"""Deflating one large file on every core. The bytes do not depend on the number of cores."""

import collections
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

from zlib_ng import zlib_ng

_BLOCK, _HISTORY, _LEVEL = 2 << 20, 32 << 10, 6
_LAST_BLOCK = b"\x03\x00"


def _compress(block: bytes, history: bytes) -> bytes:
    """A sync flush ends on a byte boundary, so that blocks join into one stream."""
    deflater = zlib_ng.compressobj(_LEVEL, wbits=-zlib_ng.MAX_WBITS, zdict=history)
    return deflater.compress(block) + deflater.flush(zlib_ng.Z_SYNC_FLUSH)


class Deflated:
    """Iterate for the raw deflate stream; `crc` is then that of the input."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.crc = stream, 0

    def __iter__(self) -> Iterator[bytes]:
        workers, history = min(8, os.cpu_count() or 1), b""
        pending: collections.deque[Future[bytes]] = collections.deque()
        with ThreadPoolExecutor(workers) as pool:
            while block := self._stream.read(_BLOCK):
                pending.append(pool.submit(_compress, block, history))
                self.crc, history = zlib_ng.crc32(block, self.crc), block[-_HISTORY:]
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
        yield _LAST_BLOCK
