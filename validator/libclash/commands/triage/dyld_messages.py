"""What macOS says when it refuses a library: a beginning, and then a reason for each file that it tried."""

import re
from collections.abc import Iterator

from libclash.commands.triage.model import Message, file_name
from libclash.commands.triage.paste import Occurrence, Paste, first_file, last_file, squeeze
from libclash.commands.triage.tone import message
from libclash.knowledge.failures.loaders import DYLD_HEADINGS, DYLD_REASONS, DYLD_STARTS, SIGNATURE_KILLS

_END = re.compile(
    r"\n\n(?!Referenced|Reason|Expected)[A-Z@#]|\n(?:Traceback|During handling|Thread \d|Binary Images)"
    r"|dlopen\(|Library not loaded"
)
# The words may be cut at any letter.
_REFERRER = re.compile(r"\n?".join("Referenced") + r"\s*" + r"\n?".join("from:"))
_DETAIL = re.compile(r"\s*(?:Referenced from|Reason|Expected in|['/])")
_DLOPEN_ARGUMENTS = re.compile(r".{1,500}?,(?:0x)?[0-9a-f]+\):")
_LAST_LIBRARY = re.compile(r".*\.(?:dylib|so)\b", re.DOTALL)
_MAPPED_FILE = re.compile(r"--> .{0,200}?SM=\w+\s+(/.*)")
_CAUSE_BY_REASON = {squeeze(reason): cause for cause, reasons in DYLD_REASONS.items() for reason in reasons}
_STARTS = tuple(map(squeeze, DYLD_STARTS))
_LONGEST_MESSAGE = 6000


def read(paste: Paste) -> Iterator[Message]:
    for hit in paste.find(*DYLD_STARTS):
        rest = _END.split(hit.after(_LONGEST_MESSAGE), maxsplit=1)[0]
        phrase = squeeze(hit.phrase)
        if phrase.startswith("symbol"):
            yield from _symbol_not_found(hit, rest)
        elif phrase.startswith("dlopen"):
            yield from _dlopen_failed(hit, rest)
        else:
            yield _library_not_loaded(hit, rest)
    yield from _reasons_without_a_beginning(paste)
    yield from _headings(paste)
    yield from map(_killed_over_a_signature, paste.find(*SIGNATURE_KILLS))


def _stated_cause(rest: str) -> str | None:
    squeezed = squeeze(rest)
    return next((cause for reason, cause in _CAUSE_BY_REASON.items() if reason in squeezed), None)


def _details(rest: str) -> list[str]:
    return [line.strip()[:400] for line in rest.split("\n")[1:6] if _DETAIL.match(line)]


def _symbol_not_found(hit: Occurrence, rest: str) -> Iterator[Message]:
    referrer = _REFERRER.search(rest[:1500])
    _, in_dlopen, arguments = hit.before().rpartition("dlopen(")
    if referrer:
        name = first_file(rest[referrer.end() :])
    elif in_dlopen:
        name = first_file(arguments)
    elif "flat" in squeeze(hit.phrase) or rest.lstrip().startswith("_"):
        name = None
    else:
        return
    cause = "os-too-old" if _stated_cause(rest) == "os-too-old" else "missing-symbol"
    yield message(cause, hit, name, *_details(rest))


def _library_not_loaded(hit: Occurrence, rest: str) -> Message:
    cause = _stated_cause(rest) or "missing-library"
    name = hit.file_after()
    referrer = _REFERRER.search(rest)
    # Before the reason, "built for" describes the file that asks for the library.
    if cause == "os-too-old" and referrer and "Reason" not in rest.partition("built for")[0]:
        name = first_file(rest[referrer.end() :])
    return message(cause, hit, name, *_details(rest))


def _dlopen_failed(hit: Occurrence, rest: str) -> Iterator[Message]:
    squeezed = squeeze(rest)
    if not _DLOPEN_ARGUMENTS.match(squeezed) or "symbolnotfound" in squeezed[:900]:
        return
    cause = _stated_cause(rest)
    if cause or "nosuchfile" in squeezed or "imagenotfound" in squeezed:
        yield message(cause or "missing-library", hit, hit.file_after(), *_details(rest))


def _reasons_without_a_beginning(paste: Paste) -> Iterator[Message]:
    for cause, reasons in DYLD_REASONS.items():
        for hit in paste.find(*reasons):
            before = hit.before(_LONGEST_MESSAGE)
            squeezed = squeeze(before)
            if any(start in squeezed for start in _STARTS) or "Exception Type" in hit.lead:
                continue
            up_to_library = _LAST_LIBRARY.match(before[-300:])
            if up_to_library:
                yield message(cause, hit, last_file(up_to_library[0]))
            elif hit.after(20).lstrip().startswith("(have"):
                yield message(cause, hit, None)


def _headings(paste: Paste) -> Iterator[Message]:
    """Yield what a crash report's heading says, unless dyld's own message, which says more, is there."""
    if paste.find(*DYLD_STARTS[:3]):
        return
    for cause, headings in DYLD_HEADINGS.items():
        for hit in paste.find(*headings):
            yield Message(cause, hit.start, (hit.line,), raised=True)


def _killed_over_a_signature(hit: Occurrence) -> Message:
    report = hit.after(4000)
    _, in_dlopen, opened = report.partition("dyld: in dlopen()")
    lines = [hit.line]
    name = None
    if in_dlopen:
        name = first_file(opened)
        lines.append(opened.strip().partition("\n")[0])
    mapped = _MAPPED_FILE.search(report)
    if mapped and not name:
        name = file_name(mapped[1].strip())
    return Message("code-signature", hit.start, tuple(lines), name, raised=True)
