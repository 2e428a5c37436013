"""Reading text as people save it, and writing files whole or not at all."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

# What editors and shells write.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def decode_text(data: bytes) -> str:
    """Return the text of a file that a person saved, with every line ending in a line feed."""
    import chardet  # Slow to import, and many runs read no such file.

    guess = chardet.detect(data, include_encodings=_ENCODINGS, no_match_encoding="utf-8")
    # chardet names no encoding for a log that is full of colour codes.
    text = data.decode(guess["encoding"] or "utf-8", "replace")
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
