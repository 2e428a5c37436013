"""Undo what terminals, log collectors and issue trackers do to a report."""

import html
import json
import re

from libclash.commands.triage import prefixes, wrapping

FENCE = "```"

_COLOUR = re.compile(r"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|\][^\x07\x1b\n]{0,400}(?:\x07|\x1b\\)|\(B)")
# Colour codes whose escape character was lost or spelt out.
_COLOUR_REMAINS = re.compile(r"(?:\^\[|\\(?:x1b|u001b|033|e)|[\ufffd\u241b\u2190])?\[\d\d?(?:;\d{1,3}){0,5}m")
_ANY_REMAINS = re.compile(r"\[\d\d?[;m]")
_LOOKALIKES = {"\u00a0\u2002\u2003\u2009\u202f": " ", "\u2018\u2019": "'", "\u201c\u201d": '"', "\ufeff\u200b": ""}
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|apos|nbsp|#\d{2,3}|#x[0-9a-fA-F]{2});")
_TAG = re.compile(r"</?(?:details|summary|pre|code|blockquote|p|br ?/?)>")
_ESCAPED_NEWLINE = re.compile(r"(?:\\r)?\\n")
# In a line that was not escaped, a backslash and an n begin a folder such as \numpy.
_PLAIN_WINDOWS_PATH = re.compile(r"(?:\b[A-Za-z]:|-packages|\.\.)\\(?!\\)")
_JSON_RECORD_KEYS = ("log", "message", "msg", "text", "textPayload")
_FENCE_MARK = re.compile(r"`{3,}+(?:[a-z+-]{1,20}\s*$)?|^\s*~{3,4}[a-z]{0,20}\s*$")


def clean(text: str) -> str:
    """Return the report's own lines. Every code fence becomes FENCE, since it often parts two reports."""
    if '{"' in text:
        text = "\n".join(map(_logged_text, text.split("\n")))
    # A terminal may have cut the lines before they got their prefixes, or after.
    lines = _unwrap(_plain_characters(text).split("\n"))
    bare = prefixes.strip(lines)
    if bare != lines:
        bare = _unwrap(bare)
    return "\n".join(bare)


def _logged_text(line: str) -> str:
    """Return the text of a JSON log record, or the line itself if it is not one."""
    if not line.startswith('{"'):
        return line
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return line
    if not any(isinstance(record.get(key), str) for key in _JSON_RECORD_KEYS):
        return line
    texts = (value for key, value in record.items() if key in _JSON_RECORD_KEYS or "\n" in str(value))
    return "\n".join(str(value).removesuffix("\n") for value in texts)


def _plain_characters(text: str) -> str:
    """Return the text without colour, HTML, escapes and typographic look-alikes."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    if not text.isascii():
        for characters, plain in _LOOKALIKES.items():
            for character in characters:
                text = text.replace(character, plain)
    text = _COLOUR.sub("", text)
    if _ANY_REMAINS.search(text):
        text = "\n".join(map(_without_colour_remains, text.split("\n")))
    text = _TAG.sub("\n", text)
    text = _ENTITY.sub(lambda found: html.unescape(found[0]).replace("\u00a0", " "), text)
    if "\\" in text:
        text = "\n".join(map(_unescape, text.split("\n")))
    return text


def _without_colour_remains(line: str) -> str:
    if not _ANY_REMAINS.search(line):  # Much faster than the full pattern.
        return line
    return _COLOUR_REMAINS.sub("", line)


def _unescape(line: str) -> str:
    """Open up a message that sits in a Python repr or a JSON string."""
    is_ips_json = '"imageOffset"' in line and '\\"imageOffset' not in line
    if "\\" not in line or is_ips_json:
        return line
    if "\\n" in line and not _PLAIN_WINDOWS_PATH.search(line):
        line = "\\".join(_ESCAPED_NEWLINE.sub("\n", part).replace("\\t", "\t") for part in line.split("\\\\"))
    return line.replace("\\'", "'").replace('\\"', '"').replace("\\/", "/").replace("\\#", "#")


def _unwrap(lines: list[str]) -> list[str]:
    """Return the lines with their cuts rejoined. Each fenced or unfenced block has a width of its own."""
    whole: list[str] = []
    block: list[str] = []
    for line in lines:
        if "```" not in line and "~~~" not in line:
            block.append(line)
            continue
        first, *rest = _FENCE_MARK.split(line)
        if first.strip():
            block.append(first)
        for part in rest:
            whole += [*wrapping.unwrap(block), FENCE]
            block = []
            if part.strip():
                block.append(part)
    return whole + wrapping.unwrap(block)
