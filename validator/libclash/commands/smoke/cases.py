"""What to run in one environment: its orders, each followed by work, and its probes."""

import symtable
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from libclash.commands.smoke import probes, workloads
from libclash.commands.smoke.excuses import owner_of
from libclash.commands.smoke.modules import Surface
from libclash.commands.smoke.runner import Runner
from libclash.commands.smoke.script import OWN_CODE, Script, ScriptStep, thread_count
from libclash.commands.smoke.subjects import SmokeSubject
from libclash.engine.project_order import project_order
from libclash.installs.own_imports import source_roots
from libclash.model.request import Imports
from libclash.model.results import Skipped, Verdict
from libclash.model.settings.smoke import SmokeSettings
from libclash.packages.sources.package import Form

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


def surfaces_to_sweep(subject: SmokeSubject, code: str | None) -> list[Surface]:
    """Orders that the user names are all that runs. Beside the user's code, only packages given as files are swept."""
    analysis = subject.analysis
    if subject.orders_given:
        return []
    found = [surface for surface in subject.surfaces if surface.lower]
    return found if code is None else [each for each in found if analysis.is_given_as_file(each.package.name)]


def order_cases(subject: SmokeSubject, runner: Runner, chosen: SmokeSettings, swept: list[Surface]) -> list[RunCase]:
    code = chosen.run

    def work(imports: Imports) -> tuple[ScriptStep, ...]:
        return workloads.for_order(imports, chosen.workloads) if code is None else _own_steps(code, subject)

    predictions = subject.predictions()
    orders = list(predictions) if subject.orders_given else _default_orders(subject, list(predictions), code)
    planned = [
        RunCase(subject, runner, Script(order, work(order), thread_count()), work, predictions.get(order))
        for order in orders
    ]
    # A sweep starts from a top level that is known to import.
    tops = [(surface.top,) for surface in swept if surface.top and (surface.top,) not in orders]
    return planned + [RunCase(subject, runner, Script(top, (), thread_count()), _always(())) for top in tops]


def _own_steps(code: str, subject: SmokeSubject) -> tuple[ScriptStep, ...]:
    """A project is not installed with its packages, so its folders go on the path for the code."""
    manifest = subject.analysis.assembly.install_set.terms.manifest
    if manifest is None:
        return (ScriptStep(OWN_CODE, code),)
    folders = [str(folder) for folder in source_roots(manifest) if folder.is_dir()]
    setup = f"import sys; sys.path += {folders!r}; sys.dont_write_bytecode = True"
    return ScriptStep("the search for the project", setup), ScriptStep(OWN_CODE, code)


def _default_orders(subject: SmokeSubject, predicted: list[Imports], code: str | None) -> list[Imports]:
    analysis = subject.analysis
    surfaces = subject.surfaces
    if code is not None:
        surfaces = [surface for surface in surfaces if surface.package.form is not Form.INSTALLED]
    tops = [(surface.top,) for surface in surfaces if surface.top]
    if subject.only:
        owners = {name: owner_of(name, analysis.scene) for order in predicted for name in order}
        own = {name for name, owner in owners.items() if owner and owner.name == subject.only}
        predicted = [order for order in predicted if own.intersection(order)]
    of_project = project_order(analysis.assembly.install_set.terms, analysis.scene.modules.finder, with_missing=True)
    orders = list(filter(None, dict.fromkeys([*predicted, *sorted(tops), of_project])))
    return orders if code is None else _orders_for(code, orders, subject)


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
