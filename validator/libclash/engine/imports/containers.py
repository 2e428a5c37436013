"""The methods of lists, dictionaries and sets. One that is not modelled leaves its container unknown."""

from typing import Any, NamedTuple

from libclash.engine.imports import plain
from libclash.engine.imports.values import GAP, LONGEST, UNKNOWN, Box, Maybe, blurred, is_plain, maybe, with_gap

READING_METHODS = frozenset({"index", "count", "union", "intersection", "difference", "issubset", "issuperset"})


class Outcome(NamedTuple):
    content: Any
    """The container's content after the call."""
    result: Any = None


def call(content: Any, name: str, args: list[Any], keywords: dict[str, Any]) -> Outcome:
    """For `extend` and `update`, the argument has been taken out of its Box."""
    if name == "copy":
        return Outcome(content, Box(content))
    if name == "clear":
        return Outcome(type(content)())
    outcome = None
    if len(content) < LONGEST and Maybe not in map(type, args):
        if type(content) is list:
            outcome = _of_list(content, name, args)
        elif type(content) is dict:
            outcome = _of_dictionary(content, name, args, keywords)
        else:
            outcome = _of_set(content, name, args)
    return outcome or Outcome(blurred(content), UNKNOWN)


def _of_list(items: list[Any], name: str, args: list[Any]) -> Outcome | None:
    has_known_positions = Maybe not in map(type, items)
    match name, args:
        case "append", [item]:
            return Outcome([*items, item])
        case "extend", [more]:
            return Outcome([*items, *plain.items_of(more)])
        case "insert", [int(position), item] if position == 0 or has_known_positions:
            return Outcome([*items[:position], item, *items[position:]])
        case "remove", [item] if is_plain((items, item)) and item in items:
            position = items.index(item)
            return Outcome(items[:position] + items[position + 1 :])
        case "pop", [] | [0] if items and has_known_positions:
            return Outcome(items[1:], items[0]) if args else Outcome(items[:-1], items[-1])
        case "reverse", []:
            return Outcome(items[::-1])
    return None


def _of_dictionary(entries: dict[Any, Any], name: str, args: list[Any], keywords: dict[str, Any]) -> Outcome | None:
    match name, args:
        case "keys", []:
            return Outcome(entries, Box(plain.items_of(entries)))
        case "values", []:
            return Outcome(entries, Box([GAP if key is GAP else value for key, value in entries.items()]))
        case "items", []:
            return Outcome(entries, Box([_pair(key, value) for key, value in entries.items()]))
        case "get", [key, *default]:
            return Outcome(entries, _get(entries, key, default[0] if default else None))
        case "update", [] | [dict()]:
            more = (args[0] if args else {}) | keywords
            if GAP not in more and Maybe not in map(type, more.values()):
                return Outcome(entries | more)
        case "setdefault", [key, default] if is_key(key):
            value = _get(entries, key, default)
            return Outcome(entries | {key: value}, value)
        case "pop", [key, *default] if is_key(key) and (default or key in entries):
            rest = {other: value for other, value in entries.items() if other != key}
            return Outcome(rest, _get(entries, key, default[0] if default else UNKNOWN))
    return None


def _of_set(items: set[Any], name: str, args: list[Any]) -> Outcome | None:
    match name, args:
        case "add", [item]:
            return Outcome(set_of([*items, item]))
        case "update", [more]:
            return Outcome(set_of([*items, *plain.items_of(more)]))
        case "discard", [item] if is_key(item):
            return Outcome(items - {item})
    return None


def is_key(value: Any) -> bool:
    return isinstance(value, str | int | bytes | tuple | None) and is_plain(value)


def set_of(items: list[Any]) -> set[Any]:
    return {item if is_key(item) else GAP for item in items}


def with_item(content: Any, key: Any, value: Any) -> Any:
    """Return the content after `content[key] = value`."""
    if type(content) is dict and len(content) < LONGEST and is_key(key):
        return content | {key: value}
    if type(content) is dict:
        return with_gap(dict.fromkeys(content, GAP))
    return blurred(content)


def _pair(key: Any, value: Any) -> Any:
    if key is GAP:
        return GAP
    return maybe((key, value.item)) if type(value) is Maybe else (key, value)


def _get(entries: dict[Any, Any], key: Any, default: Any) -> Any:
    def get(chosen: Any) -> Any:
        if not is_key(chosen):
            return UNKNOWN
        if chosen in entries:
            return plain.subscript(entries, chosen)
        return UNKNOWN if GAP in entries else default

    return plain.for_each_option(get, key)
