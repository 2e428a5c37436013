"""msgspec's complaints, in words for people who write TOML and JSON."""

import re

import msgspec

_PLACE = re.compile(r" - at `\$\.?(.*)`\Z")
_EXPECTED = re.compile(r"Expected `(\w+)")
_MISSING = re.compile(r"Object missing required field `(\w+)`")
_TYPE_WORDS = {
    "str": "a string in quotes",
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "array": "a list",
    "object": "a table",
}


def explain_misfit(error: msgspec.ValidationError) -> str:
    """Return which value is wrong and how. The value is never quoted, since it may be a stranger's text."""
    complaint = str(error)
    located = _PLACE.search(complaint)
    place = located[1] if located else ""
    missing = _MISSING.match(complaint)
    if missing:
        return f"{place}.{missing[1]} is missing".removeprefix(".")
    expected = _EXPECTED.match(complaint)
    if expected and expected[1] in _TYPE_WORDS:
        return f"{place} must be {_TYPE_WORDS[expected[1]]}"
    return f"{place} must be one of the values that the manual lists"
