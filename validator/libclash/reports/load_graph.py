"""One order's loads -> boxes and arrows, for the HTML page. It shows the way to the files that matter."""

import enum
import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from libclash.model.results import Load

BOX_WIDTH = 214
BOX_HEIGHT = 56
_COLUMN = BOX_WIDTH + 30
_ROW = BOX_HEIGHT + 12
_MARGIN = 4
_MOST_BOXES = 40
_MOST_SHARERS = 3
_MOST_DEPTH = 30
_LETTERS = 29


class Highlight(enum.StrEnum):
    """Why a box is drawn, most important first. The value is its class in the page's style sheet."""

    CLASH = "clash"
    MISSING = "missing"
    RUNTIME = "runtime"
    NONE = ""


@dataclass(eq=False)
class Box:
    load: Load
    mark: Highlight
    parent: "Box | None"
    depth: int
    children: list["Box"] = field(default_factory=list)
    x: int = 0
    y: int = 0

    @property
    def lines(self) -> tuple[str, str, str]:
        """The file's name, its owner, and how it was asked for."""
        load = self.load
        name = _short(posixpath.basename(load.path or load.request), _LETTERS - 3)
        owner = "not found"
        if load.path:
            owner = load.package or "system"
        if self.mark is Highlight.CLASH:
            owner = _short(owner, _LETTERS - 8) + " \u00b7 clash"
        asked = load.request
        if not load.requester:
            asked = "on demand" if load.on_demand else "opened by Python"
        return name, _short(owner), _short(asked)


@dataclass(frozen=True)
class Arrow:
    curve: str
    reused: bool


@dataclass(frozen=True)
class Graph:
    boxes: list[Box]
    arrows: list[Arrow]
    width: int
    height: int


def draw(loads: Sequence[Load], clashing: Collection[str], runtimes: Collection[str]) -> Graph | None:
    boxes = _boxes(loads, clashing, runtimes)
    marked = [box for mark in Highlight if mark for box in boxes.values() if box.mark is mark]
    sharing = [
        (boxes[load.requester], boxes[load.path])
        for load in loads
        if load.reused and load.requester in boxes and load.path in boxes
    ]
    sharers = [user for box in marked[:_MOST_BOXES] for user in _sharers(box, sharing)]
    shown = _with_ancestors([*marked, *sharers] or [box for box in boxes.values() if box.load.package])
    if not shown:
        return None
    ordered = [box for box in boxes.values() if box in shown]
    _place(ordered)
    arrows = [_arrow(box.parent, box, reused=False) for box in ordered if box.parent]
    pairs = ((user, used) for user, used in dict.fromkeys(sharing) if used.mark and user is not used.parent)
    arrows += [_arrow(user, used, reused=True) for user, used in pairs if user in shown and used in shown]
    width = max(box.x for box in ordered) + BOX_WIDTH
    height = max(box.y for box in ordered) + BOX_HEIGHT
    return Graph(ordered, arrows, width + 4 * _MARGIN, height + 4 * _MARGIN)


def _short(text: str, most: int = _LETTERS) -> str:
    return text if len(text) <= most else text[: most - 11] + "\u2026" + text[-10:]


def _boxes(loads: Sequence[Load], clashing: Collection[str], runtimes: Collection[str]) -> dict[str | None, Box]:
    """A box for each file, below the binary that first asked for it."""
    boxes: dict[str | None, Box] = {}
    for load in loads:
        parent = boxes.get(load.requester) if load.requester else None
        if parent and parent.depth >= _MOST_DEPTH:
            parent = None
        mark = _highlight(load, clashing, runtimes)
        if load.path or mark:
            box = Box(load, mark, parent, parent.depth + 1 if parent else 0)
            boxes.setdefault(load.path or f"\0{load.request}", box)
    return boxes


def _highlight(load: Load, clashing: Collection[str], runtimes: Collection[str]) -> Highlight:
    if load.path is None:
        return Highlight.MISSING if load.requester in clashing else Highlight.NONE
    if load.path in clashing:
        return Highlight.CLASH
    return Highlight.RUNTIME if load.path in runtimes else Highlight.NONE


def _sharers(box: Box, sharing: list[tuple[Box, Box]]) -> list[Box]:
    """One file of each further package that is answered with this copy: the reason why an order is fine."""
    shown = {box.load.package, box.parent.load.package if box.parent else None}
    users = {user.load.package: user for user, used in reversed(sharing) if used is box}
    return [user for package, user in users.items() if package not in shown][-_MOST_SHARERS:]


def _with_ancestors(wanted: list[Box]) -> set[Box]:
    shown: set[Box] = set()
    for start in wanted:
        if len(shown) >= _MOST_BOXES:
            break
        box: Box | None = start
        while box and box not in shown:
            shown.add(box)
            box = box.parent
    return shown


def _place(boxes: list[Box]) -> None:
    """A column for each depth and a row for each leaf, in load order."""
    for box in boxes:
        if box.parent:
            box.parent.children.append(box)
    pending = [box for box in reversed(boxes) if box.parent is None]
    row = 0
    while pending:
        box = pending.pop()
        box.x = _MARGIN + box.depth * _COLUMN
        box.y = _MARGIN + row * _ROW
        pending += reversed(box.children)
        if not box.children:
            row += 1


def _arrow(start: Box, end: Box, *, reused: bool) -> Arrow:
    """Return an SVG path: between the boxes' sides, or for a reused library to its top or bottom."""
    start_right = start.x + BOX_WIDTH
    start_middle = start.y + BOX_HEIGHT // 2
    end_centre = end.x + BOX_WIDTH // 2
    if not reused:
        end_middle = end.y + BOX_HEIGHT // 2
        bend = f"C{start_right + 18} {start_middle} {end.x - 22} {end_middle}"
        return Arrow(f"M{start_right} {start_middle} {bend} {end.x} {end_middle}", reused)
    if start.y != end.y:
        end_edge = end.y + BOX_HEIGHT if end.y < start.y else end.y
        bend = f"Q{max(end_centre, start_right + 20)} {start_middle}"
        return Arrow(f"M{start_right} {start_middle} {bend} {end_centre} {end_edge}", reused)
    # In one row, go below the boxes that lie between.
    start_centre = start.x + BOX_WIDTH // 2
    bottom = start.y + BOX_HEIGHT
    bend = f"C{start_centre} {bottom + 12} {end_centre} {bottom + 12}"
    return Arrow(f"M{start_centre} {bottom} {bend} {end_centre} {bottom}", reused)
