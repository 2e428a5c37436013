"""One HTML page that needs nothing else: no font and no request. Only an audit's has a script."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2

from libclash.model.results import Order, Report, Verdict
from libclash.reports import audit_page, groups, load_graph, pin_wording, release_changes, wording
from libclash.reports.terminal import printable

_MOST_DETAILED_ORDERS = 60
_MOST_IN_GRID = 14
_MOST_OPEN = 2
_MOST_LOADS_LISTED = 400


@dataclass(frozen=True)
class _Detail:
    anchor: str
    order: Order
    clashing: frozenset[str]
    graph: load_graph.Graph | None
    opened: bool


@dataclass(frozen=True)
class _Grid:
    """Rows are imported first, columns second, and the diagonal holds each module alone."""

    where: str
    modules: list[str]
    cells: dict[tuple[str, str], Order]
    others: list[Order]


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    if report.audit is not None:
        return _as_ascii(environment.get_template("audit.html.jinja").render(audit_page.variables(report)))
    details = list(_details(report))
    page = environment.get_template("page.html.jinja").render(
        report=report,
        wording=wording,
        grids=[_grid(wording.where(alike), orders) for alike, orders in groups.shared_orders(report)],
        resolved=groups.resolved(report),
        skipped=groups.shared_skipped(report),
        changes_in_short=release_changes.summary(report) if release_changes.is_of_several_builds(report) else [],
        verdict_grid=groups.grid(report),
        shared_findings=groups.shared_findings(report),
        moves=list(pin_wording.sentences(report)),
        details=details,
        anchors={(detail.order.group, detail.order.imports): detail.anchor for detail in reversed(details)},
        box_size=(load_graph.BOX_WIDTH, load_graph.BOX_HEIGHT),
        most_loads=_MOST_LOADS_LISTED,
    )
    return _as_ascii(page)


def _as_ascii(page: str) -> str:
    """ASCII is right in whatever encoding standard output has."""
    return page.encode("ascii", "xmlcharrefreplace").decode() + "\n"


def _as_text(value: object) -> object:
    """Markup that a macro has made stays as it is. All else is text from a report."""
    return value if hasattr(value, "__html__") else printable(str(value))


def _worst_first(orders: Iterable[Order]) -> list[Order]:
    return sorted(orders, key=lambda order: (-order.verdict.rank, -len(order.imports)))


def _fits_a_cell(order: Order) -> bool:
    """Whether an order is one module, or two different ones."""
    return len(order.imports) in (1, 2) and len(set(order.imports)) == len(order.imports)


def _grid(where: str, unsorted: list[Order]) -> _Grid:
    orders = _worst_first(unsorted)
    short = list(filter(_fits_a_cell, orders))
    worst_modules = list(dict.fromkeys(name for order in short for name in order.imports))
    modules = sorted(worst_modules[:_MOST_IN_GRID])
    cells: dict[tuple[str, str], Order] = {}
    for order in short:
        if set(order.imports) <= set(modules):
            cells.setdefault((order.imports[0], order.imports[-1]), order)
    placed = set(map(id, cells.values()))
    return _Grid(where, modules, cells, [order for order in orders if id(order) not in placed])


def _details(report: Report) -> Iterator[_Detail]:
    files = {(finding.id, finding.group): finding.files for finding in report.findings or ()}
    orders = _worst_first(report.orders or ())[:_MOST_DETAILED_ORDERS]
    for position, order in enumerate(orders):
        clashing = frozenset(path for finding in order.findings for path in files.get((finding, order.group), ()))
        runtimes = {runtime.path for runtime in report.runtimes or () if runtime.group == order.group}
        # Where all is well, one open graph is enough to show what the page can do.
        opened = position < (1 if orders[0].verdict is Verdict.OK else _MOST_OPEN)
        yield _Detail(f"order-{position}", order, clashing, load_graph.draw(order.loads, clashing, runtimes), opened)
