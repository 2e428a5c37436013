"""What Python says when Windows refuses a DLL: an error number, or a reason in the user's language."""

import dataclasses
import re
from collections.abc import Iterator

from libclash.commands.triage.model import Message, file_name
from libclash.commands.triage.paste import Occurrence, Paste, squeeze
from libclash.commands.triage.tone import message
from libclash.knowledge.failures import loaders

PHRASES = ("WinError", "DLL load failed", "Could not find module '")
_FILE = re.compile(r"(?<![\w.+-])([\w.+-]{1,200}\.(?:dll|pyd))\b", re.IGNORECASE)
_OPENED_BY_NAME = re.compile(rf"(?:DLL|LoadLibrary)\(.{{0,200}}?{_FILE.pattern}", re.IGNORECASE)
_LOADS_A_LIBRARY = re.compile(r"ctypes|_dlopen|LoadLibrary|CDLL|WinDLL|Error loading|load.library|\.dll", re.IGNORECASE)
_STARTS_A_PROGRAM = re.compile("_execute_child|CreateProcess")


def read(paste: Paste) -> Iterator[Message]:
    for number in loaders.WINDOWS_ERRORS:
        for hit in paste.find(f"WinError {number}]", f"[Error {number}]", f"error {number:#x}"):
            yield from _numbered(number, hit)
    for hit in paste.find("DLL load failed"):
        yield from _import_failed(hit)
    for hit in paste.find("Could not find module '"):
        if "oroneofits" in squeeze(hit.after()) or ".dll" in hit.line:
            path = hit.after().partition("'")[0].replace("\n", "")
            yield message("missing-library", hit, file_name(path))


def _numbered(number: int, hit: Occurrence) -> Iterator[Message]:
    before = hit.before(500).rpartition("Traceback")[2]
    after = hit.after(500).partition("Traceback")[0]
    is_longer_number = re.match(r"[0-9a-f]", after)
    if is_longer_number or _STARTS_A_PROGRAM.search(before):
        return
    cause = loaders.WINDOWS_ERRORS[number]
    named = None
    if "errorloading" in squeeze(after):
        named = _FILE.search(after.replace("\n", ""))
    named = named or _FILE.search(hit.line) or _OPENED_BY_NAME.search(before)
    only_of_libraries = number not in loaders.WINDOWS_ERRORS_OF_PROGRAMS and "0x" not in hit.line
    if named:
        yield message(cause, hit, named[1])
    elif only_of_libraries or _LOADS_A_LIBRARY.search(before):
        yield message(cause, hit, None)


def _import_failed(hit: Occurrence) -> Iterator[Message]:
    rest = " ".join(hit.after(250).split("\n")[:2])
    module, _, reason = rest.partition(":")
    reason = squeeze(reason)[:70]
    if re.search(loaders.WINDOWS_OTHER_REASONS, reason):
        return
    name = "".join(module.split()).partition("whileimporting")[2] or None
    cause_by_position = {}
    for cause, words in loaders.WINDOWS_WORDS.items():
        found = re.search(words, reason)
        if found:
            cause_by_position[found.start()] = cause
    if cause_by_position:
        yield message(cause_by_position[min(cause_by_position)], hit, name)
        return
    # The reason is cut off, garbled or in another language. An absent DLL is by far the commonest.
    guess = message("missing-library", hit, name)
    if guess.raised:
        yield dataclasses.replace(guess, row=loaders.WINDOWS_UNREAD_REASON)
