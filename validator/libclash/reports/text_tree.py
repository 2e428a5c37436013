"""The text of `tree`: each order's loads under the file that asked, then the runtimes that packages carry."""

import re
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from libclash.reports.terminal import plain, status
from libclash.results import Load, Order, Report

_SITE_PACKAGES = re.compile(r"^(lib/python[\d.t]+|Lib)/site-packages/")
_DEEPEST_INDENT = 30


def lines(report: Report) -> Iterator[RenderableType]:
    for order in report.orders or ():
        title = "import " + ", ".join(order.imports) if order.imports else "all libraries"
        yield Text.assemble(plain(f"{title} on {order.group}: ", "bold"), status(order.verdict))
        yield from _loads(order)
        yield from (Text.assemble("  because of ", plain(finding, "bold")) for finding in order.findings)
        yield ""
    yield plain("Runtimes" if report.runtimes else "No package carries a runtime.", "bold")
    for one in report.runtimes or ():
        yield plain(f"  {one.package}: {one.runtime}{' (static)' * one.static} in {_short(one.path)}")
    if report.findings:
        yield plain("`libclash check` describes the findings.", "dim")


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
