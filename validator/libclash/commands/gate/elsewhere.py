"""The parts of the smoke matrix that this machine cannot run. They are predicted instead."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from libclash.commands.gate import release
from libclash.commands.gate.release import Batch
from libclash.commands.smoke import matrix
from libclash.engine.session import Session
from libclash.installs.projects import kinds
from libclash.model.platforms import Platform, host_platform
from libclash.model.request import Request
from libclash.model.results import ForeignRuns, Skipped
from libclash.model.settings import Settings
from libclash.support.errors import FetchError


def predicted(batches: Sequence[Batch], session: Session) -> tuple[list[Batch], list[Skipped]]:
    """Return the release, checked in each environment of the matrix that is for another platform."""
    checked: list[Batch] = []
    skipped = []
    for batch in batches:
        for name, request in _foreign_rows(batch, session.settings):
            try:
                checked += release.examine([request], session)
            except FetchError as error:
                skipped.append(Skipped(f"the prediction for the environment {name} ({request.platform})", str(error)))
    return checked, skipped


def _foreign_rows(batch: Batch, settings: Settings) -> Iterator[tuple[str, Request]]:
    built_for = dict.fromkeys(analysis.assembly.layout.platform for analysis in batch.analyses)
    files = batch.given
    projects = kinds.project_files(batch.request)
    expanded = matrix.expand(batch.request, settings.smoke)
    rows = [(name, single) for name, request in expanded.items() for single in request.each()]
    for name, row in rows:
        for platform in [row.platform] if row.platform else built_for:
            suitable = [source for source in files if source.suits_platform(platform)]
            has_a_build = any(row.python is None or source.suits_python(row.python) for source in suitable)
            if platform != host_platform() and (has_a_build or not files):
                python = row.python
                paths = [source.path for source in suitable if python is None or source.suits_python(python)]
                yield name, replace(row, targets=(*dict.fromkeys(paths), *projects), platforms=(platform,))


def unexpected(skipped: Sequence[Skipped], platforms: set[Platform]) -> list[Skipped]:
    """Return what --strict objects to: all that was skipped, but the runs for these platforms."""
    expected = set(map(str, platforms))
    return [item for item in skipped if not (isinstance(item, ForeignRuns) and item.platform in expected)]
