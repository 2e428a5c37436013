"""Reading text as people save it, and writing files whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

# What editors and shells write.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def decode_text(data: bytes) -> str:
    """Return the text of a file that a person saved, with every line ending in a line feed."""
    import chardet  # Slow to import, and many runs read no such file.

    guess = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS, no_match_encoding="utf-8")
    # chardet names no encoding for a log that is full of colour codes.
    text = data.decode(guess["encoding"] or "utf-8", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the path into an OSError that has none. A write to an open file does not know the file's name."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


def copy(source: str | Path, destination: str | Path) -> None:
    """Copy a file with its mode and times. shutil's own copy blames a full disk on the source."""
    with open(source, "rb") as reading, naming(Path(destination)), open(destination, "wb") as writing:
        shutil.copyfileobj(reading, writing, 1 << 20)
    shutil.copystat(source, destination)


def flush(path: Path) -> None:
    """Have a file reach its disk. Some file systems only now find that they are full."""
    with naming(path), path.open("r+b") as stream:
        os.fsync(stream.fileno())


@contextlib.contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch name beside `path`, which takes that name only if the block succeeds. Errors name `path`.

    A file that checks itself when it is read need not be `durable`, which saves the wait for the disk.
    """
    scratch = path.with_name(f".libclash-{secrets.token_hex(6)}.part")
    try:
        with naming(path):
            yield scratch
        if durable:
            flush(scratch)
        os.replace(scratch, path)
    except OSError as error:
        if str(scratch) in (str(error.filename), str(error.filename2)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()
