"""What to run in one environment: its orders, each followed by work, and its probes."""

import symtable
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from libclash.commands.smoke import probes, workloads
from libclash.commands.smoke.runner import Runner
from libclash.commands.smoke.script import OWN_CODE, Script, ScriptStep, thread_count
from libclash.commands.smoke.subjects import SmokeSubject
from libclash.model.request import Imports
from libclash.model.results import Skipped, Verdict
from libclash.packages.sources.package import Form
from libclash.support import paths

Work = Callable[[Imports], tuple[ScriptStep, ...]]


@dataclass(frozen=True)
class RunCase:
    subject: SmokeSubject
    runner: Runner
    script: Script
    work: Work
    """What would follow other imports, for the diagnosis."""
    predicted: Verdict | None = None
    probe: str | None = None
    device: str | None = None


def order_cases(
    subject: SmokeSubject, runner: Runner, code: str | None, own_workloads: dict[str, str]
) -> list[RunCase]:
    def work(imports: Imports) -> tuple[ScriptStep, ...]:
        return workloads.for_order(imports, own_workloads) if code is None else (ScriptStep(OWN_CODE, code),)

    predictions = subject.predictions()
    orders = list(predictions)
    if not subject.orders_given:
        orders += [(name,) for name in _plain_modules(subject, orders)]
        if code is not None:
            orders = _orders_for(code, orders, subject)
    return [
        RunCase(subject, runner, Script(order, work(order), thread_count()), work, predictions.get(order))
        for order in orders
    ]


def _plain_modules(subject: SmokeSubject, orders: list[Imports]) -> list[str]:
    """Return the top-level modules of the named packages that no order imports, for lack of native code."""
    prefix = subject.analysis.scene.prefix
    finder = subject.analysis.scene.modules.finder
    imported = {name.partition(".")[0] for order in orders for name in order}
    modules: set[str] = set()
    for package in prefix.packages:
        if package.judged and package.form in (Form.WHEEL, Form.CONDA, Form.BUILDING):
            tops = (path[:-3].removesuffix("/__init__") for path in package.files if path.endswith(".py"))
            names = {paths.base_name(top) for top in tops if paths.parent(top) == prefix.layout.site_packages}
            if names.isdisjoint(imported):
                namesakes = {name for name in names if name.lower() == package.name.replace("-", "_")}
                modules |= namesakes or names
    return sorted(name for name in modules if name.isidentifier() and not name.startswith("_") and finder.find(name))


def _orders_for(code: str, orders: list[Imports], subject: SmokeSubject) -> list[Imports]:
    """Return the orders that import every module which the code uses unimported, or else orders of just those."""
    finder = subject.analysis.scene.modules.finder
    used = tuple(name for name in _free_names(code) if finder.find(name) and not finder.is_standard(name))
    fitting = [order for order in orders if set(used) <= {name.partition(".")[0] for name in order}]
    return fitting or list(dict.fromkeys([used, used[::-1]]))


def _free_names(code: str) -> list[str]:
    def symbols(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
        yield from table.get_symbols()
        for child in table.get_children():
            yield from symbols(child)

    found = list(symbols(symtable.symtable(code, OWN_CODE, "exec")))
    bound = {
        symbol.get_name() for symbol in found if symbol.is_assigned() or symbol.is_imported() or symbol.is_parameter()
    }
    return [name for name in dict.fromkeys(symbol.get_name() for symbol in found) if name not in bound]


def probe_cases(subject: SmokeSubject, runner: Runner, skipped: list[Skipped]) -> Iterable[RunCase]:
    finder = subject.analysis.scene.modules.finder
    libraries = [library for library in probes.LIBRARIES if finder.find(library.module)]
    if not libraries:
        names = ", ".join(library.name for library in probes.LIBRARIES)
        skipped.append(Skipped(f"the kernel probes in {subject.name}", f"it has none of {names}"))
    for library in libraries:
        found = runner.recall(library.gpu_test())
        devices = ["cpu"]
        # A search that kills the process says nothing of the device, and the probes are there to show such a death.
        if found.refusal or found.step.is_import:
            why = "this machine has no such device" if found.refusal else f"`{found.step.label}` fails"
            skipped.append(Skipped(f"the probes of {library.name} on {library.gpu} in {subject.name}", why))
        else:
            devices.append(library.gpu)
        for device in devices:
            for name, script in library.scripts(device, thread_count()):
                yield RunCase(subject, runner, script, _always(script.work), probe=name, device=device)


def _always(steps: tuple[ScriptStep, ...]) -> Work:
    return lambda _: steps
