"""The likely causes of a crash that has no sure verdict, each with the test that tells it from the others."""

import re

from libclash.commands.triage import doubts
from libclash.commands.triage.model import CrashVerdict, Doubt
from libclash.knowledge.failures import tables
from libclash.model.results.triage import Category, Suspect

MOST_SUSPECTS = 3
_HEAD_AND_TAIL = 20_000
_LEAST_POINTS = 2


def rank(verdict: CrashVerdict, text: str) -> tuple[Suspect, ...]:
    """Return the suspects with the most points. Of two with equal points, the earlier row is the more common cause."""
    if len(text) > 2 * _HEAD_AND_TAIL:
        text = f"{text[:_HEAD_AND_TAIL]}\n{text[-_HEAD_AND_TAIL:]}"
    text = "\n".join([text, *verdict.evidence])
    facts = {verdict.doubt, Doubt.IMPORT_ORDER if doubts.order_matters(text) else None}
    shown = {doubt.value for doubt in facts if doubt}
    if verdict.doubted and verdict.doubt is not Doubt.INJECTED:
        shown.add("blamed-frame")
    shown |= {name for name, pattern in tables.signs().items() if re.search(pattern, text)}

    points = {name: _points(row, shown) for name, row in tables.suspects().items() if name != verdict.cause}
    likely = sorted((name for name in points if points[name] >= _LEAST_POINTS), key=lambda name: -points[name])
    return tuple(map(_suspect, likely[:MOST_SUSPECTS]))


def _points(row: tables.KnownSuspect, shown: set[str]) -> int:
    return sum(points for signs, points in row.points.items() if shown.issuperset(signs.split()))


def _suspect(cause: str) -> Suspect:
    row = tables.suspects()[cause]
    return Suspect(Category(row.category), cause, row.summary, row.test)
