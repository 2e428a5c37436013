"""Is this crash the packaging's fault, or upstream's?"""

import dataclasses
import os
import zlib
from pathlib import Path

from libclash.commands.triage import dyld_messages, excerpts, formats, known_messages, windows_messages
from libclash.commands.triage.advice import advise
from libclash.commands.triage.cleaning import clean
from libclash.commands.triage.judge import judge
from libclash.commands.triage.model import CrashVerdict, Weight
from libclash.commands.triage.paste import MOST_HITS, Paste
from libclash.model.results.findings import Skipped
from libclash.model.results.triage import Category, Confidence, OtherFailure, Triage
from libclash.support.errors import TargetError
from libclash.support.files import decode_text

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
_MOST_CRASHES = 200
_SHORTENED = Skipped("parts of a huge log", "only its ends and the first and last failures of each kind were parsed")
_CROWDED = Skipped(
    "repeated messages", f"only the first and last {MOST_HITS // 2} of a kind, and of its variants, were read"
)
_MANY_CRASHES = Skipped("repeated crashes", f"only the first and last {_MOST_CRASHES // 2} were judged")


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
    excerpt = excerpts.shorten(data)
    text = decode_text(excerpt)
    if not text or text.isspace():
        raise TargetError(f"{name} is empty")
    return _triage(text, shortened=excerpt is not data)


def triage_text(text: str) -> Triage:
    """Judge a crash report, a log or a whole issue thread. Any text gets a verdict, if only `unknown`."""
    excerpt = excerpts.shorten(text)
    return _triage(excerpt, shortened=excerpt is not text)


def _triage(text: str, *, shortened: bool) -> Triage:
    skipped = []
    if shortened:
        skipped.append(_SHORTENED)
    paste = Paste(clean(text))
    messages = [*dyld_messages.read(paste), *windows_messages.read(paste), *known_messages.read(paste)]
    crashes = formats.parse(paste.text)
    if len(crashes) > _MOST_CRASHES:
        del crashes[_MOST_CRASHES // 2 : -_MOST_CRASHES // 2]
        skipped.append(_MANY_CRASHES)
    leading, *rest = judge(paste, crashes, messages)
    if paste.crowded:
        skipped.append(_CROWDED)
    others = _others(leading, rest)
    if leading.confidence is Confidence.HIGH and any(other.cause != leading.cause for other in others):
        # Either failure may be the one that the reporter means.
        leading = dataclasses.replace(leading, confidence=Confidence.MEDIUM)
    return dataclasses.replace(advise(leading, paste.text), others=others, skipped=tuple(skipped))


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
    others = []
    for verdict in rest:
        is_failure = verdict.weight >= Weight.STACK and verdict.category is not Category.UNKNOWN
        is_same = verdict.cause == leading.cause and verdict.library in (None, leading.library)
        is_same_message = verdict.evidence[:1] == leading.evidence[:1] and verdict.message is not None
        if is_failure and not is_same and not is_same_message:
            others.append(OtherFailure(verdict.category, verdict.cause, verdict.library))
    return tuple(dict.fromkeys(others))[:_MOST_OTHERS]
