"""The packages at the gate, analysed with their dependencies and partners."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from libclash.analysis import check
from libclash.analysis.analyse import Analysis, analyse
from libclash.analysis.assemble import assemble
from libclash.envs import conda, pip
from libclash.errors import FetchError, UsageError
from libclash.request import Request
from libclash.results import Report, Skipped
from libclash.settings import Settings
from libclash.sources import targets
from libclash.sources.package import Source


@dataclass(frozen=True)
class Trial:
    """One request and its analyses. A release has several when its conda packages may exclude each other."""

    request: Request
    analyses: list[Analysis]
    skipped: tuple[Skipped, ...] = ()

    @property
    def named(self) -> list[Source]:
        """What the targets and the specs name."""
        return [source for analysis in self.analyses for source in analysis.assembly.named]

    @property
    def given(self) -> list[Source]:
        """What the targets name."""
        paths = set(targets.expand(self.request.targets))
        return [source for source in self.named if source.path in paths]

    def without(self, names: Collection[str]) -> Request:
        """The request, less the targets and specs for these packages."""
        dropped = {source.path for source in self.named if canonicalize_name(source.name) in names}
        return replace(
            self.request,
            targets=tuple(path for path in targets.expand(self.request.targets) if path not in dropped),
            pip=tuple(spec for spec in self.request.pip if pip.spec_name(spec) not in names),
            conda=tuple(spec for spec in self.request.conda if canonicalize_name(conda.spec_name(spec)) not in names),
        )


def examine(requests: Iterable[Request], settings: Settings) -> list[Trial]:
    trials = [_examine(request, settings) for request in dict.fromkeys(requests)]
    analyses = [analysis for trial in trials for analysis in trial.analyses]
    for order, name in analyses[0].absent.items() if analyses else ():
        if all(order in analysis.absent for analysis in analyses):
            raise UsageError(f"the order {','.join(order)} names '{name}', which no target provides")
    return trials


def _examine(request: Request, settings: Settings) -> Trial:
    try:
        return _analysed(replace(request, deps=True), settings)
    except FetchError as error:
        if request.deps:
            raise
        # If a partner was the cause, this fails too. The targets can still be judged without their own requirements.
        return replace(_analysed(request, settings), skipped=(Skipped("the requirements of the targets", str(error)),))


def _analysed(request: Request, settings: Settings) -> Trial:
    return Trial(request, [analyse(assembly, request, settings) for assembly in assemble(request)])


def report(trials: Sequence[Trial], settings: Settings, *, graph: bool = False) -> Report:
    checked = check.report([analysis for trial in trials for analysis in trial.analyses], settings, graph=graph)
    return replace(
        checked,
        skipped=(*(one for trial in trials for one in trial.skipped), *checked.skipped),
        orders=tuple(dict.fromkeys(checked.orders or ())),
        runtimes=checked.runtimes and tuple(dict.fromkeys(checked.runtimes)),
    )


def with_mended(trials: Sequence[Trial], mended: Sequence[Path]) -> Iterator[Request]:
    """The same requests, with each mended file in the place of its original. It has the same file name."""
    by_name = {path.name: path for path in mended}
    for trial in trials:
        given = {source.path for source in trial.given}
        fetched = (one for analysis in trial.analyses for one in analysis.assembly.dependencies)
        swapped = [one for one in (*trial.named, *fetched) if one.path.name in by_name and one.path not in given]
        request = trial.without({canonicalize_name(source.name) for source in swapped})
        paths = (by_name.get(path.name, path) for path in (*request.targets, *(source.path for source in swapped)))
        yield replace(request, targets=tuple(dict.fromkeys(paths)))
