"""Finding the rows of the message table in a paste."""

import dataclasses
import re
from collections.abc import Iterator

from libclash.commands.triage.model import Message
from libclash.commands.triage.paste import Occurrence, Paste
from libclash.commands.triage.tone import message
from libclash.knowledge.failures.tables import KnownMessage, MessageRole, known_messages

_LIBRARY_NAME = re.compile(r"\.(?:so|dylib|dll|pyd|node|jnilib|bundle|mex\w+|oct)\b|^lib", re.IGNORECASE)
_FACTS_REACH = 1200


def read(paste: Paste) -> Iterator[Message]:
    for rank, row in enumerate(known_messages().values()):
        hits = [hit for hit in paste.find(*row.phrases) if _line_fits(row, hit)]
        if not hits or not _report_fits(row, paste):
            continue
        for hit in hits:
            found = _message(row, hit)
            if found:
                yield dataclasses.replace(found, rank=rank)


def _line_fits(row: KnownMessage, hit: Occurrence) -> bool:
    if row.not_line and re.search(row.not_line, hit.line):
        return False
    return not row.line or bool(re.search(row.line, hit.line) or re.search(row.line, hit.passage))


def _report_fits(row: KnownMessage, paste: Paste) -> bool:
    if row.unless and re.search(row.unless, paste.flowed):
        return False
    return not row.needs or bool(re.search(row.needs, paste.flowed))


def _message(row: KnownMessage, hit: Occurrence) -> Message | None:
    """Return the message, or None if a phrase that should follow a library's name stands in other text."""
    facts = _facts(row, hit)
    found = message(row.cause, hit, _library(row, hit) or facts.get("library"))
    if row.role is MessageRole.FATAL and not found.in_prose:
        found = dataclasses.replace(found, warning=False, raised=True)
    if row.file == "before" and not found.library and not found.raised:
        return None
    return dataclasses.replace(found, row=row, facts=facts)


def _facts(row: KnownMessage, hit: Occurrence) -> dict[str, str]:
    if not row.reveals:
        return {}
    text = hit.flowed(_FACTS_REACH)
    facts: dict[str, str] = {}
    for pattern in row.reveals:
        found = re.search(pattern, text)
        if found:
            facts |= found.groupdict()
    return facts


def _library(row: KnownMessage, hit: Occurrence) -> str | None:
    if row.file == "after":
        return hit.file_after()
    if row.file == "before":
        name = hit.file_before()
        # The loader names a program in the place of a library when a lazy lookup fails.
        if name and (_LIBRARY_NAME.search(name) or "lookup error" in hit.lead):
            return name
    return None
