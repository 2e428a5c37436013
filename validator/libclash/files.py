"""Reading text as people save it, and writing files whole or not at all."""

import codecs
import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or Windows text, with or without a BOM, and end every line with a line feed."""
    head = data[:400]
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    elif head.count(0) > len(head) // 3:
        text = data.decode("utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be", "replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch name beside `path`, which takes that name only if the block succeeds."""
    scratch = path.with_name(f".libclash-{secrets.token_hex(6)}.part")
    try:
        yield scratch
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)
