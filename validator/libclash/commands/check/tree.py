"""`tree`: the report of `check` with every load, narrowed to one library or with a symbol's lookups if asked."""

from dataclasses import replace

from libclash.commands.check import check
from libclash.commands.check.symbol_search import SymbolSearch
from libclash.engine.session import Session
from libclash.model.request import Request
from libclash.model.results import Load, Report
from libclash.model.settings import Settings
from libclash.support import paths
from libclash.support.errors import UsageError


def tree(request: Request, settings: Settings, library: str | None = None, symbol: str | None = None) -> Report:
    if library and symbol is not None:
        raise UsageError("give either --library or --symbol, not both")
    search = None if symbol is None else SymbolSearch(symbol)
    analyses = check.analyse(request, Session(settings))
    report = check.report(analyses, settings, graph=True)
    orders = list(report.orders or ())
    if library:
        orders = [replace(order, loads=_leading_to(order.loads, library.lower())) for order in orders]
    if search:
        found = zip(orders, search.bindings(analyses), strict=True)
        orders = [replace(order, bindings=bindings) for order, bindings in found]
    return replace(report, command="tree", orders=tuple(orders))


def _leading_to(loads: tuple[Load, ...], name: str) -> tuple[Load, ...]:
    """Return the loads of libraries with `name` in their name, and the chain of loads above each."""
    first_load_of: dict[str | None, int] = {}
    for index, load in enumerate(loads):
        if load.path:
            first_load_of.setdefault(load.path, index)
    pending = [index for index, load in enumerate(loads) if _is_named(load, name)]
    kept = set()
    while pending:
        index = pending.pop()
        if index not in kept and loads[index].requester in first_load_of:
            pending.append(first_load_of[loads[index].requester])
        kept.add(index)
    return tuple(loads[index] for index in sorted(kept))


def _is_named(load: Load, name: str) -> bool:
    return any(name in paths.base_name(path).lower() for path in (load.request, load.path or ""))
