"""Is this crash the packaging's fault, or upstream's?"""

import dataclasses
import os
import zlib
from pathlib import Path

from libclash.crashes import formats, loader_messages, runtime_messages
from libclash.crashes.advice import advise
from libclash.crashes.cleaning import clean
from libclash.crashes.judge import judge
from libclash.crashes.model import CrashVerdict, Weight
from libclash.crashes.paste import MOST_HITS, Paste
from libclash.errors import TargetError
from libclash.files import decode_text
from libclash.results.findings import Skipped
from libclash.results.triage import Category, OtherFailure, Triage

_NOT_TEXT = {
    b"\x7fELF": "a binary or a core dump; open it in a debugger and save the backtrace",
    b"\xcf\xfa\xed\xfe": "a binary or a core dump; open it in a debugger and save the backtrace",
    b"MDMP": "a minidump; open it in a debugger and save the backtrace",
    b"PK\x03\x04": "a zip archive; unpack the report first",
    b"\x89PNG": "an image; ask for the report as text",
    b"\xff\xd8\xff": "an image; ask for the report as text",
    b"%PDF-": "a PDF; ask for the report as text",
}
_GZIP = b"\x1f\x8b"
_LARGEST_UNPACKED = 1 << 29
_MOST_OTHERS = 5


def triage_file(path: str | os.PathLike[str]) -> Triage:
    """Judge the report in a file of any common encoding, gzipped or not."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise TargetError(f"cannot read {path}: {error.strerror}") from error
    return triage_bytes(data, str(path))


def triage_bytes(data: bytes, name: str) -> Triage:
    if data.startswith(_GZIP):
        data = _unpacked(data, name)
    for magic, kind in _NOT_TEXT.items():
        if data.startswith(magic):
            raise TargetError(f"{name} is {kind}")
    text = decode_text(data)
    if not text or text.isspace():
        raise TargetError(f"{name} is empty")
    return triage_text(text)


def triage_text(text: str) -> Triage:
    """Judge a crash report, a log or a whole issue thread. Any text gets a verdict, if only `unknown`."""
    paste = Paste(clean(text))
    messages = [*loader_messages.read(paste), *runtime_messages.read(paste)]
    leading, *rest = judge(paste, formats.parse(paste.text), messages)
    why = f"only the first and last {MOST_HITS // 2} of a kind were read"
    skipped = (Skipped("repeated messages", why),) if paste.crowded else ()
    return dataclasses.replace(advise(leading, paste.text), others=_others(leading, rest), skipped=skipped)


def _unpacked(data: bytes, name: str) -> bytes:
    unpacker = zlib.decompressobj(wbits=31)
    try:
        data = unpacker.decompress(data, _LARGEST_UNPACKED)
    except zlib.error as error:
        raise TargetError(f"{name} is a damaged gzip file: {error}") from error
    if not unpacker.eof or unpacker.unused_data:
        raise TargetError(f"{name} is cut short, in several parts or too large; unpack it first")
    return data


def _others(leading: CrashVerdict, rest: list[CrashVerdict]) -> tuple[OtherFailure, ...]:
    others = dict.fromkeys(
        OtherFailure(it.category, it.cause, it.library)
        for it in rest
        if it.weight >= Weight.STACK
        and it.category is not Category.UNKNOWN
        and (it.cause != leading.cause or it.library not in (None, leading.library))
    )
    return tuple(others)[:_MOST_OTHERS]
