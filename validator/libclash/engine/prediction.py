"""Analysis -> Outcome: each order's verdict, and what was judged."""

import collections
from collections.abc import Iterator, Sequence

from libclash.engine.analysis import Analysis
from libclash.engine.loaders.process import Link, Phase, Process, runtime_of
from libclash.engine.outcome import Outcome
from libclash.engine.rules.registry import RULES
from libclash.knowledge import runtimes
from libclash.model.install_set import PackageKind
from libclash.model.platforms import host_platform
from libclash.model.results import BundledRuntime, JudgedPackage, Load, Order, Skipped, Subject, Verdict
from libclash.packages.sources.prefix import Prefix


def outcome_of(analysis: Analysis, *, graph: bool = False) -> Outcome:
    """With `graph`, it also holds every load and the bundled runtimes."""
    return Outcome(
        findings=tuple(judgement.finding for judgement in analysis.judgements),
        rules=tuple(RULES),
        skipped=tuple(_skipped(analysis)),
        orders=tuple(predict(analysis, process, graph=graph) for process in analysis.orders),
        runtimes=tuple(_runtimes(analysis)) if graph else (),
        packages=judged_packages([analysis]),
        subjects=tuple(_subjects(analysis)),
        absent=analysis.absent_modules,
        bounds=analysis.bounds,
        is_an_empty_project=analysis.is_an_empty_project,
        can_run_here=_can_run_here(analysis),
    )


def _can_run_here(analysis: Analysis) -> bool:
    is_installable = any(source.ref.kind is not PackageKind.LOOSE for source in analysis.assembly.named)
    has_an_import = any(process.imports for process in analysis.orders)
    has_python = has_an_import or any(path.endswith(".py") for path in analysis.scene.prefix.owners)
    return analysis.assembly.layout.platform == host_platform() and is_installable and has_python


def judged_packages(analyses: Sequence[Analysis]) -> tuple[JudgedPackage, ...]:
    """Return every pip and conda package of the sets, dependencies included."""
    listed = []
    for analysis in analyses:
        prefix = analysis.scene.prefix
        for package in prefix.packages:
            if package.installer:
                kind = "conda" if package.is_conda else "pip"
                build = package.build or None
                listed.append(
                    JudgedPackage(prefix.layout.group, kind, package.name, package.version, build, package.sha256)
                )
    return tuple(dict.fromkeys(listed))


def _subjects(analysis: Analysis) -> Iterator[Subject]:
    scene = analysis.scene
    native_files = collections.Counter(scene.prefix.owners[path].origin for path in scene.natives)
    for source in analysis.assembly.named:
        name = f"the environment {source.path}" if source.is_environment else source.name
        count = sum(native_files[origin] for origin in {each.origin for each in source.placed(scene.prefix.layout)})
        yield Subject(scene.prefix.layout.group, name, source.ref.version, count)


def _skipped(analysis: Analysis) -> Iterator[Skipped]:
    yield from analysis.skipped
    group = analysis.assembly.layout.group
    for order, module in analysis.absent.items():
        yield Skipped(f"`import {', '.join(order)}` for {group}", f"nothing there provides {module}")


def predict(analysis: Analysis, process: Process, *, graph: bool = False) -> Order:
    """Return the worst verdict that any finding gives a process, with the findings behind it."""
    affecting = [judgement for judgement in analysis.judgements if process.imports in judgement.effects]
    verdicts = [judgement.effects[process.imports] for judgement in affecting]
    verdicts.append(Verdict.UNKNOWN if process.unresolved else Verdict.OK)
    loads: tuple[Load, ...] = ()
    if graph:
        loads = tuple(_load(link, process, analysis.scene.prefix) for link in process.links)
    return Order(
        analysis.assembly.layout.group,
        process.imports,
        max(verdicts, key=lambda verdict: verdict.rank),
        process.loaded,
        tuple(judgement.finding.id for judgement in affecting),
        loads,
    )


def _load(link: Link, process: Process, prefix: Prefix) -> Load:
    requester = None
    if link.requester:
        requester = link.requester.path or "python"
    path = None
    if link.image and link.is_answered:
        path = link.image.path
    owner = prefix.owners.get(path or "")
    on_demand = link.cause.phase in (Phase.ON_DEMAND, Phase.PROBE) and bool(process.imports)
    owner_name = owner.name if owner else None
    return Load(requester, prefix.inside(link.request), path, owner_name, link.step, link.reused, on_demand)


def _runtimes(analysis: Analysis) -> Iterator[BundledRuntime]:
    scene = analysis.scene
    for path, binary in scene.binaries.items():
        family = runtime_of(path, binary)
        if family:
            is_static = runtimes.is_static(path, binary.name)
            yield BundledRuntime(scene.prefix.layout.group, scene.owner_name(path), path, family.title, is_static)
