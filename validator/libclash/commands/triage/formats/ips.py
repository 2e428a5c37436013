"""macOS .ips reports. Pastes are often cut or re-wrapped, so each member is decoded on its own."""

import json
import re
from collections.abc import Iterator
from typing import Any

from libclash.commands.triage.model import Crash, Frame, LoadedImage, Signal, Thread, file_name, signal_in

_KEY = re.compile(r'"(exception|termination|asi|faultingThread|threads|usedImages)"\s{0,9}:\s{0,9}')
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_FRAMES = re.compile(r'"frames"\s*:\s*')
_DECODER = json.JSONDecoder(strict=False)


def parse(text: str) -> list[Crash]:
    keys = list(_KEY.finditer(text))
    reports: list[tuple[int, dict[str, Any]]] = []
    for key, end in zip(keys, [*(key.start() for key in keys[1:]), len(text)], strict=False):
        name = key[1]
        if not reports or name in reports[-1][1]:
            reports.append((key.start(), {}))
        _, members = reports[-1]
        member = text[key.end() : end].replace("\n", "")
        if member.startswith("["):
            members[name] = list(_items(member))
        else:
            members[name], _ = _value(member, 0)
    crashes = [_crash(position, members) for position, members in reports]
    return [crash for crash in crashes if crash.signal or crash.stacks]


def _value(text: str, at: int) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(text, at)
    except (ValueError, RecursionError):
        return None, at


def _items(text: str, nested: bool = False) -> Iterator[dict[str, Any]]:
    """Yield the objects of an array, as far as it goes. A thread that is cut short keeps its whole frames."""
    at = 1
    while gap := _BETWEEN_ITEMS.match(text, at):
        item, at = _value(text, gap.end())
        if not isinstance(item, dict):
            break
        yield item
    if nested or not text.startswith("{", at):
        return
    frames = _FRAMES.search(text, at)
    if frames:
        triggered = '"triggered"' in text[at : frames.start()]
        yield {"triggered": triggered, "frames": list(_items(text[frames.end() :], nested=True))}


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _number(value: Any) -> int | None:
    return value if isinstance(value, int) else None


def _crash(position: int, members: dict[str, Any]) -> Crash:
    crash = Crash(position)
    exception = members.get("exception")
    if isinstance(exception, dict) and str(exception.get("type")).startswith("EXC_"):
        words = " ".join(str(exception[key]) for key in ("type", "signal", "subtype") if key in exception)
        crash.signal = signal_in(words) or Signal.STOPPED
        crash.headline = f"exception: {words}"
    last_words = members.get("asi")
    if isinstance(last_words, dict):
        crash.notes += [str(line) for lines in last_words.values() if isinstance(lines, list) for line in lines]
    for image in _objects(members.get("usedImages")):
        path = str(image.get("path") or image.get("name") or "")
        base = _number(image.get("base"))
        crash.images.append(LoadedImage(f"usedImages[{len(crash.images)}]: {base or 0:#x} {path}", path, base))
    for number, thread in enumerate(_objects(members.get("threads"))):
        frames = [_frame(at, frame, crash.images) for at, frame in enumerate(_objects(thread.get("frames")))]
        crash.threads.append(Thread(bool(thread.get("triggered")) or number == members.get("faultingThread"), frames))
    return crash


def _frame(number: int, frame: dict[str, Any], images: list[LoadedImage]) -> Frame:
    index = _number(frame.get("imageIndex"))
    offset = _number(frame.get("imageOffset")) or 0
    symbol = str(frame.get("symbol", ""))
    if index is None or not 0 <= index < len(images):
        # Without the image list, the index still tells one image from another.
        return Frame(f"{number} image {index} {symbol or f'+ {offset}'}", symbol=symbol, base=index)
    image = images[index]
    module = file_name(image.path)
    address = (image.start or 0) + offset
    line = f"{number} {module} (image {index}) {address:#x} {symbol}".rstrip()
    return Frame(line, module, symbol, address, base=image.start, path=image.path)
