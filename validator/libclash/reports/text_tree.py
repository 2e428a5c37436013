"""The text of `tree`: each order's loads under the file that asked, then the runtimes. Or a symbol's lookups."""

import re
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from libclash.model.results import Load, Order, Report
from libclash.model.results.bindings import Binding
from libclash.reports import wording
from libclash.reports.terminal import plain, status

_SITE_PACKAGES = re.compile(r"^(lib/python[\d.t]+|Lib)/site-packages/")
_DEEPEST_INDENT = 30


def lines(report: Report) -> Iterator[RenderableType]:
    orders = report.orders or ()
    if any(order.bindings is not None for order in orders):
        yield from _symbol_lines(orders)
    else:
        for order in orders:
            yield from _section(order, _loads(order))
        yield from _runtimes(report)
    if report.findings:
        yield plain("`libclash check` describes the findings.", "dim")


def _section(order: Order, body: Iterator[Text]) -> Iterator[RenderableType]:
    title = wording.imports(order.imports)
    yield Text.assemble(plain(f"{title} on {order.group}: ", "bold"), status(order.verdict))
    yield from body
    yield from (Text.assemble("  because of ", plain(finding, "bold")) for finding in order.findings)
    yield ""


def _runtimes(report: Report) -> Iterator[Text]:
    yield plain("Runtimes" if report.runtimes else "No package carries a runtime.", "bold")
    for copy in report.runtimes or ():
        yield plain(f"  {copy.package}: {copy.runtime}{' (static)' * copy.static} in {_short(copy.path)}")


def _symbol_lines(orders: tuple[Order, ...]) -> Iterator[RenderableType]:
    with_lookups = [order for order in orders if order.bindings]
    for order in with_lookups:
        yield from _section(order, _bindings(order))
    if not with_lookups:
        yield plain("No file looks up such a symbol. Calls to a hidden one never reach the loader.", "bold")


def _bindings(order: Order) -> Iterator[Text]:
    by_symbol: dict[str, list[Binding]] = {}
    for binding in order.bindings or ():
        by_symbol.setdefault(binding.symbol, []).append(binding)
    for symbol in sorted(by_symbol):
        yield plain(f"  {symbol}", "bold")
        yield from map(_binding_line, by_symbol[symbol])


def _binding_line(binding: Binding) -> Text:
    answer = _short(binding.path or "no file that could be read")
    if binding.path == binding.requester:
        answer = "itself"
    line = plain(f"    {_short(binding.requester)} -> {answer}")
    notes = "; ".join(filter(None, [binding.package, "on demand" * binding.on_demand]))
    if notes:
        line.append_text(plain(f"  ({notes})", "dim"))
    if binding.displaced:
        loser = "its own" if binding.displaced == binding.requester else _short(binding.displaced)
        line.append_text(plain(f", in the place of {loser}", "yellow"))
    return line


def _short(path: str) -> str:
    return _SITE_PACKAGES.sub("", path)


def _loads(order: Order) -> Iterator[Text]:
    answers = {load.path for load in order.loads}
    below: dict[str | None, list[Load]] = {}
    for load in order.loads:
        # Reuse of the system's libraries is most of the graph, and says nothing.
        if not (
            load.reused and load.package is None and load.step in ("system", "already loaded under this name")
        ) or load.request.startswith("libstdc++"):
            below.setdefault(load.requester if load.requester in answers else None, []).append(load)
    pending = [(load, 1) for load in reversed(below.pop(None, []))]
    while pending:
        load, depth = pending.pop()
        yield Text.assemble("  " * min(depth, _DEEPEST_INDENT), _line(load))
        if load.path and not load.reused:
            pending += [(child, depth + 1) for child in reversed(below.pop(load.path, []))]


def _line(load: Load) -> Text:
    if load.path is None:
        return Text.assemble(plain(_short(load.request)), " ", ("not found", "bold red"))
    arrow = "" if load.request == load.path else f"{_short(load.request)} -> "
    notes = [
        load.package,
        "reused" * load.reused,
        load.step if load.requester else "",
        "on demand" * (load.on_demand and not load.requester),
    ]
    if load.requester and load.requester.rpartition("/")[2].startswith("python"):
        notes.append("for the interpreter")
    return Text.assemble(
        plain(arrow),
        plain(_short(load.path), "dim" if load.reused else "bold"),
        plain(f"  ({'; '.join(filter(None, notes))})", "dim"),
    )
