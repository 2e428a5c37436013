"""`check` and `tree`: Analyses -> Report."""

from collections.abc import Iterator, Sequence

from libclash.analysis import policy
from libclash.analysis.analyse import Analysis, analyse
from libclash.analysis.assemble import assemble
from libclash.errors import UsageError, suggestion
from libclash.knowledge import runtimes
from libclash.loaders.process import Phase, Process, runtime_of
from libclash.request import Request
from libclash.results import BundledRuntime, Load, Order, Report, Skipped, Verdict
from libclash.rules import RULES
from libclash.settings import Settings


def analyse_all(request: Request, settings: Settings) -> list[Analysis]:
    policy.validate(settings)
    analyses = [analyse(assembly, request, settings) for assembly in assemble(request)]
    for order in request.orders:
        if all(order in analysis.absent for analysis in analyses):
            name, prefix = analyses[0].absent[order], analyses[0].scene.prefix
            known = (entry.partition(".")[0] for entry in prefix.listdir(prefix.layout.site_packages) or ())
            raise UsageError(
                f"the order {','.join(order)} names '{name}', which no target provides.{suggestion(name, known)}"
            )
    return analyses


def check(request: Request, settings: Settings, *, graph: bool = False) -> Report:
    """With `graph`, the report also holds every load and the bundled runtimes."""
    return report(analyse_all(request, settings), settings, graph=graph)


def report(analyses: Sequence[Analysis], settings: Settings, *, graph: bool = False) -> Report:
    found = [judgement.finding for analysis in analyses for judgement in analysis.judgements]
    findings = policy.apply(found, settings, RULES)
    skipped = tuple(dict.fromkeys(one for analysis in analyses for one in _skipped(analysis)))
    return Report(
        "check",
        policy.passes(findings, skipped, settings),
        skipped,
        findings,
        orders=tuple(predict(analysis, process, graph=graph) for analysis in analyses for process in analysis.orders),
        runtimes=tuple(one for analysis in analyses for one in _runtimes(analysis)) if graph else None,
    )


def _skipped(analysis: Analysis) -> Iterator[Skipped]:
    yield from analysis.skipped
    for order, name in analysis.absent.items():
        yield Skipped(
            f"the order {','.join(order)} for {analysis.assembly.layout.group}", f"nothing there provides {name}"
        )


def predict(analysis: Analysis, process: Process, *, graph: bool = False) -> Order:
    moving = [judgement for judgement in analysis.judgements if process.imports in judgement.effects]
    verdicts = [
        Verdict.UNKNOWN if process.unresolved else Verdict.OK,
        *(one.effects[process.imports] for one in moving),
    ]
    return Order(
        analysis.assembly.layout.group,
        process.imports,
        max(verdicts, key=lambda verdict: verdict.rank),
        process.loaded,
        tuple(judgement.finding.id for judgement in moving),
        tuple(_loads(analysis, process)) if graph else (),
    )


def _loads(analysis: Analysis, process: Process) -> Iterator[Load]:
    prefix = analysis.scene.prefix
    for link in process.links:
        image = link.image if link.image and link.step != "not found" else None
        owner = prefix.owners.get(image.path) if image else None
        requester = (link.requester.path or "python") if link.requester else None
        later = link.cause.phase in (Phase.ON_DEMAND, Phase.PROBE) and bool(process.imports)
        yield Load(
            requester,
            prefix.inside(link.request),
            image.path if image else None,
            owner.name if owner else None,
            link.step,
            link.reused,
            later,
        )


def _runtimes(analysis: Analysis) -> Iterator[BundledRuntime]:
    scene = analysis.scene
    for path, binary in scene.binaries.items():
        if family := runtime_of(path, binary):
            yield BundledRuntime(
                scene.prefix.layout.group,
                scene.owner_name(path),
                path,
                family.title,
                runtimes.is_static(path, binary.name),
            )
