"""The packages at the gate, analysed with their dependencies and partners."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from libclash.commands.check import check
from libclash.engine.analysis import Analysis, require_modules
from libclash.engine.session import Session
from libclash.installs.projects import kinds
from libclash.installs.resolve import conda, pip
from libclash.model.platforms import Platform
from libclash.model.request import Request
from libclash.model.results import Report, Skipped, UnjudgedGroup
from libclash.model.settings import Settings
from libclash.packages.sources import holders, targets
from libclash.packages.sources.package import Source
from libclash.support.errors import FetchError

_LOCAL_VERSION = re.compile(r"\+[^-]*")


@dataclass(frozen=True)
class Batch:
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
        paths = set(holders.expand(self.request.targets))
        return [source for source in self.named if source.path in paths]

    def without(self, names: Collection[str]) -> Request:
        """The request, less the targets and specs for these packages."""
        dropped = {source.path for source in self.named if canonicalize_name(source.name) in names}
        return replace(
            self.request,
            targets=tuple(path for path in holders.expand(self.request.targets) if path not in dropped),
            pip=tuple(spec for spec in self.request.pip if pip.spec_name(spec) not in names),
            conda=tuple(spec for spec in self.request.conda if canonicalize_name(conda.spec_name(spec)) not in names),
        )


def examine(requests: Iterable[Request], session: Session) -> list[Batch]:
    batches = [examine_one(request, session) for request in dict.fromkeys(requests)]
    require_modules([analysis for batch in batches for analysis in batch.analyses])
    return batches


def examine_one(request: Request, session: Session) -> Batch:
    if request.deps or kinds.project_files(request):
        return _analysed(replace(request, deps=True), session)
    try:
        batch = _analysed(replace(request, deps=True), session)
        reasons = [item.why for item in batch.analyses[0].skipped if isinstance(item, UnjudgedGroup)]
        if not reasons:
            return batch
    except FetchError as error:
        reasons = [str(error)]
    # If a partner was the cause, this fails too. The targets can still be judged without their own requirements.
    skipped = Skipped("the requirements of the targets", "\n".join(reasons))
    return replace(_analysed(request, session), skipped=(skipped,))


def _analysed(request: Request, session: Session) -> Batch:
    return Batch(request, session.judge_each(request))


def report(batches: Sequence[Batch], settings: Settings, *, graph: bool = False) -> Report:
    checked = check.report([analysis for batch in batches for analysis in batch.analyses], settings, graph=graph)
    return replace(
        checked,
        skipped=(*(item for batch in batches for item in batch.skipped), *checked.skipped),
        orders=tuple(dict.fromkeys(checked.orders or ())),
        runtimes=checked.runtimes and tuple(dict.fromkeys(checked.runtimes)),
    )


def originals(batches: Sequence[Batch], mended: Sequence[Path]) -> dict[Path, Path]:
    """Each file that was mended -> the file that takes its place."""
    builds = {_build_of(targets.open_target(path)): path for path in mended}
    assemblies = (analysis.assembly for batch in batches for analysis in batch.analyses)
    sources = (source for assembly in assemblies for source in (*assembly.named, *assembly.dependencies))
    return {source.path: builds[_build_of(source)] for source in sources if _build_of(source) in builds}


def _build_of(source: Source) -> tuple[str, frozenset[Platform]]:
    """A mended wheel may gain a local version, and conda packages for different platforms may share a file name."""
    return _LOCAL_VERSION.sub("", source.path.name), frozenset(source.promises)


def with_mended(batches: Sequence[Batch], mended: Mapping[Path, Path]) -> Iterator[Request]:
    """The same requests, with the mended files as targets in the place of their originals."""
    for batch in batches:
        given = {source.path for source in batch.given}
        dependencies = (source for analysis in batch.analyses for source in analysis.assembly.dependencies)
        fetched = [source for source in (*batch.named, *dependencies) if source.path in mended.keys() - given]
        request = batch.without({canonicalize_name(source.name) for source in fetched})
        paths = (mended.get(path, path) for path in (*request.targets, *(source.path for source in fetched)))
        yield replace(request, targets=tuple(dict.fromkeys(paths)))
