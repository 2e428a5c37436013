"""Trying a set of plans in a scratch folder: edit, write, and check every group again."""

import contextlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from libclash import progress
from libclash.analysis import policy
from libclash.analysis.analysis import Analysis
from libclash.analysis.session import Session
from libclash.errors import UsageError
from libclash.files import replacing
from libclash.install_set import PackageRef
from libclash.repair import conda_writer, folder, journal, wheel_writer
from libclash.repair.plan import Plan, RefusedError
from libclash.repair.staging import Staged
from libclash.results import Finding, Severity
from libclash.settings import Settings
from libclash.sources.archive_store import ArchiveStore, Container
from libclash.sources.conda import CondaPackage
from libclash.sources.package import Source
from libclash.sources.wheel import Wheel


@dataclass(frozen=True, eq=False)
class Mend:
    """A plan for one finding of one group."""

    before: Analysis
    finding: Finding
    plan: Plan


@dataclass
class Trial:
    analyses: list[Analysis]
    archives: dict[Source, tuple[Path, str]] = field(default_factory=dict)
    """For each package file that changes, the scratch file and the name that it is to have."""
    folders: list[Staged] = field(default_factory=list)

    def publish(self, output: Path | None, *, keep_undo: bool) -> list[Path]:
        """Every package is whole on the output's disk before the first gets its name."""
        artifacts = self._destinations(output) if output else {}
        with contextlib.ExitStack() as stack:
            for scratch, destination in artifacts.items():
                destination.parent.mkdir(parents=True, exist_ok=True)
                part = stack.enter_context(replacing(destination))
                shutil.move(scratch, part)
                journal.flush(part)
        for staged in self.folders:
            journal.apply(staged.store.path, staged.contents, keep=keep_undo)
        return list(artifacts.values())

    def _destinations(self, output: Path) -> dict[Path, Path]:
        names, found = [name for _, name in self.archives.values()], dict[Path, Path]()
        inputs = {os.path.realpath(source.path) for one in self.analyses for source in one.assembly.named}
        inputs |= {os.path.realpath(source.path) for source in self.archives}
        for source, (scratch, name) in self.archives.items():
            # Builds of a conda package for different platforms can have one name.
            apart = names.count(name) > 1 and isinstance(source, CondaPackage) and source.promises
            destination = output / next(iter(source.promises)).subdir / name if apart else output / name
            if os.path.realpath(destination) in inputs:
                raise UsageError(f"-o {output} would overwrite the input {destination}; choose another folder")
            if destination in found.values():
                raise UsageError(f"two mended packages would both be {destination}; mend them in separate runs")
            found[scratch] = destination
        return found


def carry_out(
    analyses: Sequence[Analysis], mends: Sequence[Mend], staged: dict[Path, Staged], session: Session
) -> Trial:
    """Refuse if the result still has a finding that it was to mend, or has a new one."""
    trial = Trial([])
    rebuilt: dict[PackageRef, PackageRef] = {}
    sources = {source.path: source for analysis in analyses for source in analysis.assembly.named}
    for origin, changes in staged.items():
        with progress.task(f"Rewriting {origin.name}"):
            rebuilt[sources[origin].ref] = session.reader.add(_rebuild(sources[origin], changes, trial)).ref
    for before in analyses:
        after = before
        if any(source.ref in rebuilt for source in before.assembly.named):
            request = replace(before.scene.request, orders=tuple(one.imports for one in before.orders if one.imports))
            after = session.judge(before.assembly.install_set.replacing(rebuilt), request)
            after = replace(after, absent=before.absent)
            _require_better(before, after, [mend.finding for mend in mends if mend.before is before], session.settings)
        trial.analyses.append(after)
    return trial


def _rebuild(source: Source, staged: Staged, trial: Trial) -> Source:
    if isinstance(source, Wheel):
        name = wheel_writer.file_name(source, staged.requires)
        trial.archives[source] = (scratch := staged.place(name)), name
        wheel_writer.write(source, staged.contents, scratch, staged.requires)
        with source.store.zip.kept_open():
            return Wheel.from_file(scratch, source)
    if isinstance(source, CondaPackage):
        trial.archives[source] = (scratch := staged.place(source.path.name)), source.path.name
        conda_writer.write(source, staged, scratch)
        return CondaPackage(ArchiveStore.from_file(scratch, Container.TAR))
    folder.update_records(staged)
    trial.folders.append(staged)
    return folder.Preview(source, staged)


def _require_better(before: Analysis, after: Analysis, mended: list[Finding], settings: Settings) -> None:
    earlier = [judgement.finding for judgement in before.judgements]
    for finding in sorted((one.finding for one in after.judgements), key=lambda one: -one.severity.rank):
        summary = f"{finding.rule}: {finding.message.splitlines()[0]}"
        if any(one.id == finding.id and _is_no_better(finding, one) for one in mended):
            raise RefusedError(f"the result was discarded, as it still has {summary}")
        harmless = finding.severity is Severity.NOTE or policy.is_silenced(finding, settings)
        if not harmless and not any(_is_part_of(finding, one) for one in earlier):
            raise RefusedError(f"the result was discarded, as it has a new {summary}")


def _is_no_better(finding: Finding, mended: Finding) -> bool:
    return finding.severity is not Severity.NOTE or mended.severity is Severity.NOTE


def _is_part_of(finding: Finding, earlier: Finding) -> bool:
    """Of three copies, two that may not be changed remain as a finding with an id of its own."""
    same = finding.id == earlier.id or (finding.rule == earlier.rule and set(finding.files) < set(earlier.files))
    return same and finding.severity.rank <= earlier.severity.rank
