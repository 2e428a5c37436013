"""Simulate one group's orders and run the rules."""

from dataclasses import dataclass

from libclash import progress
from libclash.analysis.assemble import Assembly
from libclash.imports.modules import Modules
from libclash.loaders.base import Machine
from libclash.loaders.orders import Survey
from libclash.loaders.process import Process
from libclash.loaders.system import System
from libclash.request import Imports, Request
from libclash.results import Skipped
from libclash.rules import RULES
from libclash.rules.scene import Judgement, Scene
from libclash.settings import Settings


@dataclass(frozen=True)
class Analysis:
    assembly: Assembly
    scene: Scene
    orders: tuple[Process, ...]
    """The orders asked for or chosen. The scene has these and more."""
    judgements: tuple[Judgement, ...]
    """Before exemptions."""
    skipped: tuple[Skipped, ...]
    absent: dict[Imports, str]
    """The orders asked for that name a module which this group lacks, with that module."""


def analyse(assembly: Assembly, request: Request, settings: Settings) -> Analysis:
    prefix = assembly.prefix(request.system)
    with progress.task(f"Simulating {prefix.layout.group}"):
        system = System(prefix.layout.platform, prefix.host is not None, frozenset(settings.outside_libraries))
        modules = Modules(prefix, question=str(request.orders))
        modules.read_ahead()
        survey, finder = Survey(Machine(prefix, system), modules), modules.finder
        lacking = ((order, name) for order in request.orders for name in order if not finder.find(name))
        absent = {order: name for order, name in lacking if not finder.is_standard(name)}
        chosen = (
            [order for order in request.orders if order not in absent] if request.orders else survey.default_orders()
        )
        orders = [survey.simulate(order) for order in dict.fromkeys(chosen)]
        processes = list(dict.fromkeys([*orders, *survey.leftovers()]))
        natives = {path: native for package in survey.judged for path, native in survey.natives(package).items()}
        scene = Scene(request, prefix, system, modules, processes, natives)
        judgements = tuple(judgement for rule in RULES.values() for judgement in rule(scene))
    modules.save()
    prefix.save_facts()
    if natives and not orders and not request.orders:
        orders = processes[-1:]
    skipped = [*assembly.skipped, *survey.skipped, *(one for process in orders for one in process.unresolved)]
    if not scene.binaries and not natives:
        skipped.append(Skipped(f"native code for {prefix.layout.group}", "the targets hold none"))
    return Analysis(assembly, scene, tuple(orders), judgements, tuple(dict.fromkeys(skipped)), absent)
