"""Is this crash the packaging's fault, or upstream's?"""

import dataclasses
import os
import zlib
from pathlib import Path
from typing import Unpack

from libclash.commands.triage import advice, dyld_messages, excerpts, formats, known_messages, windows_messages
from libclash.commands.triage.cleaning import clean
from libclash.commands.triage.environment import Reporter
from libclash.commands.triage.judge import judge
from libclash.commands.triage.model import CrashVerdict, Weight
from libclash.commands.triage.paste import MOST_HITS, Paste
from libclash.model.inputs import Options, PathLike, combine
from libclash.model.request import Request
from libclash.model.results.findings import Skipped
from libclash.model.results.triage import Category, Confidence, OtherFailure, Triage
from libclash.model.settings import Settings
from libclash.support.errors import TargetError, UsageError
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
_UNNAMED = "report.txt"
_GZIP = b"\x1f\x8b"
_LARGEST_UNPACKED = 1 << 29
_MOST_OTHERS = 5
_MOST_CRASHES = 200
_SHORTENED = Skipped("parts of a huge log", "only its ends and the first and last failures of each kind were parsed")
_CROWDED = Skipped(
    "repeated messages", f"only the first and last {MOST_HITS // 2} of a kind, and of its variants, were read"
)
_MANY_CRASHES = Skipped("repeated crashes", f"only the first and last {_MOST_CRASHES // 2} were judged")


Packages = tuple[Request, Settings]
"""What `--packages` asks to have judged."""


def packages_to_judge(target: PathLike | None, **options: Unpack[Options]) -> Packages | None:
    if target is None:
        if any(options.values()):
            raise UsageError("--platform, --python, --channel and --index-url describe --packages, which is not given")
        return None
    request, settings = combine([target], **options)
    # The settings describe the maintainer's own project. Only where packages come from holds for the reporter too.
    theirs = Request(
        request.targets,
        channels=request.channels,
        index_url=request.index_url,
        platforms=request.platforms if options.get("platform") else (),
        pythons=request.pythons if options.get("python") else (),
    )
    return theirs, Settings(facts=settings.facts)


def triage_file(path: str | os.PathLike[str], packages: Packages | None = None) -> Triage:
    """Judge the report in a file of any common encoding, gzipped or not."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise TargetError(f"cannot read {path}: {error.strerror}") from error
    return triage_bytes(data, str(path), packages, log=str(path))


def triage_bytes(data: bytes, name: str, packages: Packages | None = None, log: str = _UNNAMED) -> Triage:
    if data.startswith(_GZIP):
        data = _unpacked(data, name)
    for magic, kind in _NOT_TEXT.items():
        if data.startswith(magic):
            raise TargetError(f"{name} is {kind}")
    excerpt = excerpts.shorten(data)
    text = decode_text(excerpt)
    if not text or text.isspace():
        raise TargetError(f"{name} is empty")
    return _triage(text, packages, log, shortened=excerpt is not data)


def triage_text(text: str, packages: Packages | None = None) -> Triage:
    """Judge a crash report, a log or a whole issue thread. Any text gets a verdict, if only `unknown`."""
    excerpt = excerpts.shorten(text)
    return _triage(excerpt, packages, _UNNAMED, shortened=excerpt is not text)


def _triage(text: str, packages: Packages | None, log: str, *, shortened: bool) -> Triage:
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
    result = _with_packages(leading, paste.text, packages) if packages else advice.advise(leading, paste.text, log)
    return dataclasses.replace(result, others=others, skipped=(*skipped, *result.skipped))


def _with_packages(verdict: CrashVerdict, text: str, asked: Packages) -> Triage:
    from libclash.commands.triage import joining, packages  # They bring the engine, which is slow to import.

    judged = packages.judge(*asked, Reporter(text, "\n".join(verdict.evidence)))
    joined = joining.join(verdict, text, judged)
    if joined.finding:
        result = advice.advise_from(joined.finding, joined.verdict, text)
    else:
        result = advice.advise_beside(joined.verdict, text, joined.near)
    skipped = judged.skipped
    blamed = verdict.doubted or verdict
    if blamed.frames and blamed.library and not joining.was_judged(blamed.library, judged):
        skipped += (Skipped("the library that faulted", "none of the packages that were judged holds it"),)
    return dataclasses.replace(result, skipped=skipped)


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
