"""`tree`: the report of `check` with every load, narrowed to one library if asked."""

from dataclasses import replace

from libclash import paths
from libclash.analysis.check import check
from libclash.request import Request
from libclash.results import Load, Report
from libclash.settings import Settings


def tree(request: Request, settings: Settings, library: str | None = None) -> Report:
    report = replace(check(request, settings, graph=True), command="tree")
    if not library:
        return report
    orders = (replace(order, loads=_leading_to(order.loads, library.lower())) for order in report.orders or ())
    return replace(report, orders=tuple(orders))


def _leading_to(loads: tuple[Load, ...], name: str) -> tuple[Load, ...]:
    first_load = {load.path: index for index, load in reversed(list(enumerate(loads))) if load.path}
    pending = [
        i
        for i, load in enumerate(loads)
        if any(name in paths.base_name(one or "").lower() for one in (load.request, load.path))
    ]
    kept = set()
    while pending:
        if (index := pending.pop()) not in kept:
            kept.add(index)
            pending += (
                [first_load[requester]] if (requester := loads[index].requester) in first_load and requester else []
            )
    return tuple(loads[index] for index in sorted(kept))
