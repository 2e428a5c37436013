"""One order's loads -> boxes and arrows, for the HTML page. It shows the way to the files that matter."""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from libclash.results import Load

BOX_WIDTH, BOX_HEIGHT = 214, 56
_COLUMN, _ROW, _MARGIN = BOX_WIDTH + 30, BOX_HEIGHT + 12, 4
_MOST_BOXES = 40
_MOST_SHARERS = 3
_MOST_DEPTH = 30
_LETTERS = 29


@dataclass(eq=False)
class Box:
    load: Load
    mark: str
    """`clash`, `missing`, `runtime` or nothing."""
    parent: "Box | None"
    depth: int
    children: list["Box"] = field(default_factory=list)
    x: int = 0
    y: int = 0

    @property
    def lines(self) -> tuple[str, str, str]:
        """The file's name, its owner, and how it was asked for."""
        load = self.load
        owner = (load.package or "system") if load.path else "not found"
        asked = load.request if load.requester else "on demand" if load.on_demand else "opened by Python"
        owner = _short(owner, _LETTERS - 8) + " \u00b7 clash" if self.mark == "clash" else _short(owner)
        return _short(posixpath.basename(load.path or load.request), _LETTERS - 3), owner, _short(asked)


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
    marked = [box for mark in ("clash", "missing", "runtime") for box in boxes.values() if box.mark == mark]
    sharing = [
        (boxes[one.requester], boxes[one.path])
        for one in loads
        if one.reused and one.requester in boxes and one.path in boxes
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
    width, height = max(box.x for box in ordered) + BOX_WIDTH, max(box.y for box in ordered) + BOX_HEIGHT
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
        mark = "clash" if load.path in clashing else "runtime" if load.path in runtimes else ""
        if load.path is None and load.requester in clashing:
            mark = "missing"
        if load.path or mark:
            box = Box(load, mark, parent, parent.depth + 1 if parent else 0)
            boxes.setdefault(load.path or f"\0{load.request}", box)
    return boxes


def _sharers(box: Box, sharing: list[tuple[Box, Box]]) -> list[Box]:
    """One file of each further package that is answered with this copy: the reason why an order is fine."""
    shown = {box.load.package, box.parent.load.package if box.parent else None}
    users = {user.load.package: user for user, used in reversed(sharing) if used is box}
    return [user for package, user in users.items() if package not in shown][-_MOST_SHARERS:]


def _with_ancestors(wanted: list[Box]) -> set[Box]:
    shown: set[Box] = set()
    for start in wanted:
        box: Box | None = start if len(shown) < _MOST_BOXES else None
        while box and box not in shown:
            shown.add(box)
            box = box.parent
    return shown


def _place(boxes: list[Box]) -> None:
    """A column for each depth and a row for each leaf, in load order."""
    for box in boxes:
        if box.parent:
            box.parent.children.append(box)
    pending, row = [box for box in reversed(boxes) if box.parent is None], 0
    while pending:
        box = pending.pop()
        box.x, box.y = _MARGIN + box.depth * _COLUMN, _MARGIN + row * _ROW
        pending += reversed(box.children)
        row += not box.children


def _arrow(start: Box, end: Box, *, reused: bool) -> Arrow:
    x1, y1, x2, y2 = start.x + BOX_WIDTH, start.y + BOX_HEIGHT // 2, end.x, end.y + BOX_HEIGHT // 2
    if reused and start.y != end.y:
        x2, y2 = end.x + BOX_WIDTH // 2, end.y + BOX_HEIGHT * (end.y < start.y)
        return Arrow(f"M{x1} {y1} Q{max(x2, x1 + 20)} {y1} {x2} {y2}", reused)
    if reused:  # Round the boxes that lie between.
        x1, y1, x2 = start.x + BOX_WIDTH // 2, start.y + BOX_HEIGHT, end.x + BOX_WIDTH // 2
        return Arrow(f"M{x1} {y1} C{x1} {y1 + 12} {x2} {y1 + 12} {x2} {y1}", reused)
    return Arrow(f"M{x1} {y1} C{x1 + 18} {y1} {x2 - 22} {y2} {x2} {y2}", reused)
