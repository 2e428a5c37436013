"""A stored JSON report -> Report. It may come from a stranger's pull request, so every value is checked."""

import json
import sys
from pathlib import Path
from typing import IO

import msgspec

from libclash.model.results import SCHEMA, Report
from libclash.support.errors import UsageError
from libclash.support.files import decode_text
from libclash.support.validation import explain_misfit

MOST_BYTES = 64 * 1024 * 1024


def read(path: Path) -> Report:
    """`-` is standard input. Keys that this version does not know are ignored."""
    name = "standard input" if str(path) == "-" else str(path)
    document = _document(path, name)
    schema = document.get("schema") if isinstance(document, dict) else None
    if type(schema) is not int or schema < 1:
        raise UsageError(f"{name} is not a libclash report: it has no schema number")
    if schema > SCHEMA:
        raise UsageError(f"{name} is in report schema {schema}, which needs a newer libclash")
    pins = document.get("pins") if isinstance(document, dict) else None
    for pin in pins if isinstance(pins, list) else ():
        if isinstance(pin, dict):
            pin["from_"] = pin.get("from")  # In Python that is a keyword.
    try:
        return msgspec.convert(document, Report)
    except msgspec.ValidationError as error:
        raise UsageError(f"{name} is not a valid libclash report: {explain_misfit(error)}") from None
    except UnicodeError:
        raise UsageError(f"{name} is not a valid libclash report: a key or a choice is not valid Unicode") from None


def _open(path: Path) -> IO[bytes]:
    if str(path) == "-":
        return open(sys.stdin.fileno(), "rb", closefd=False)
    return path.open("rb")


def _document(path: Path, name: str) -> object:
    try:
        with _open(path) as stream:
            data = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from error
    if len(data) > MOST_BYTES:
        raise UsageError(f"{name} is too large for a report: the limit is {MOST_BYTES >> 20} MiB")
    try:
        return json.loads(decode_text(data))
    except (ValueError, RecursionError) as error:
        cause = error if data.strip() else "it is empty"
        raise UsageError(f"{name} is not a JSON report ({cause}). Write one with --report json=PATH.") from error
