"""Trying a set of plans in a scratch folder: edit, write, and check every group again."""

import collections
import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from libclash.commands.fix import conda_writer, folder, journal, places, staging, wheel_writer
from libclash.commands.fix.plan import Plan
from libclash.commands.fix.staging import Staged
from libclash.engine import policy
from libclash.engine.analysis import Analysis
from libclash.engine.session import Session
from libclash.model.install_set import PackageRef
from libclash.model.results import Finding, Severity
from libclash.model.settings import Settings
from libclash.packages.sources.archive_store import ArchiveStore, Container
from libclash.packages.sources.conda import CondaPackage
from libclash.packages.sources.package import Source
from libclash.packages.sources.wheel import Wheel
from libclash.support import files, progress
from libclash.support.errors import UsageError


@dataclass(frozen=True, eq=False)
class Mend:
    """A plan for one finding of one group."""

    before: Analysis
    finding: Finding
    plan: Plan


@dataclass(frozen=True)
class Objection:
    """A reason to discard a trial."""

    why: str
    suspects: set[Mend]
    """The mends that may be the cause. Empty if nothing points at any."""


class TrialRefusedError(Exception):
    def __init__(self, objections: list[Objection]) -> None:
        self.objections = objections


@dataclass
class Trial:
    """Changes that are ready in a scratch folder, and how each group is judged with them."""

    analyses: list[Analysis]
    archives: dict[Source, tuple[Path, str]] = field(default_factory=dict)
    """For each package file that changes, the scratch file and the name that it is to have."""
    folders: list[Staged] = field(default_factory=list)

    def publish(self, output: Path | None, *, keep_undo: bool) -> list[Path]:
        """Put the changes in place, and return the new package files."""
        artifacts = self._destinations(output) if output else {}
        # Every package is whole on the output's disk before the first gets its name.
        with contextlib.ExitStack() as stack:
            for scratch, destination in artifacts.items():
                destination.parent.mkdir(parents=True, exist_ok=True)
                part = stack.enter_context(files.replacing(destination))
                shutil.move(scratch, part, copy_function=files.copy)
                files.flush(part)
        for staged in self.folders:
            root = places.for_new_record(staged.store.path)
            below = staged.store.path.resolve().relative_to(root)
            contents = {(below / member).as_posix(): content for member, content in staged.contents.items()}
            journal.apply(root, contents, keep=keep_undo)
        return list(artifacts.values())

    def _destinations(self, output: Path) -> dict[Path, Path]:
        """Return where each scratch package goes."""
        names = [name for _, name in self.archives.values()]
        found: dict[Path, Path] = {}
        inputs = {os.path.realpath(source.path) for analysis in self.analyses for source in analysis.assembly.named}
        inputs |= {os.path.realpath(source.path) for source in self.archives}
        for source, (scratch, name) in self.archives.items():
            destination = output / name
            # Builds of a conda package for different platforms can have one name.
            if names.count(name) > 1 and isinstance(source, CondaPackage) and source.promises:
                platform = next(iter(source.promises))
                destination = output / platform.subdir / name
            if os.path.realpath(destination) in inputs:
                raise UsageError(f"-o {output} would overwrite the input {destination}; choose another folder")
            if destination in found.values():
                raise UsageError(f"two mended packages would both be {destination}; mend them in separate runs")
            found[scratch] = destination
        return found


def attempt(
    analyses: Sequence[Analysis],
    session: Session,
    mends: Sequence[Mend],
    scratch: Path,
    *,
    dry_run: bool,
    drop_certificates: bool,
) -> Trial:
    """Make the mends in a scratch folder, or raise TrialRefusedError with all that speaks against them.

    A dry run checks nothing again, but it edits scratch copies, so that it refuses what a file cannot take.
    """
    suspects = _Suspects(mends)
    steps = [step for mend in mends for step in mend.plan.steps]
    try:
        staged = staging.stage(steps, scratch, drop_certificates=drop_certificates)
    except staging.UnfitFilesError as error:
        objections = [Objection(why, suspects.by_member[member]) for member, why in error.reasons.items()]
        raise TrialRefusedError(objections) from error
    if dry_run:
        return Trial(list(analyses))
    trial = _carry_out(analyses, staged, session)
    objections = []
    for before, after in zip(analyses, trial.analyses, strict=True):
        if after is not before:
            mended = {mend.finding.id: mend for mend in mends if mend.before is before}
            objections += _objections(before, after, mended, suspects, session.settings)
    if objections:
        raise TrialRefusedError(objections)
    return trial


class _Suspects:
    """Which mends have to do with each file and package."""

    def __init__(self, mends: Sequence[Mend]) -> None:
        self.by_member: dict[tuple[Path, str], set[Mend]] = collections.defaultdict(set)
        self._by_path: dict[str, set[Mend]] = collections.defaultdict(set)
        self._by_package: dict[str, set[Mend]] = collections.defaultdict(set)
        for mend in mends:
            for step in mend.plan.steps:
                self.by_member[step.package.origin, step.member].add(mend)
                self._by_path[step.path].add(mend)
                self._by_package[step.package.name].add(mend)
            for name in mend.finding.packages:
                self._by_package[name].add(mend)

    def changing(self, paths: Iterable[str]) -> set[Mend]:
        return {mend for path in paths for mend in self._by_path[path]}

    def concerning(self, package_names: Iterable[str]) -> set[Mend]:
        return {mend for name in package_names for mend in self._by_package[name]}


def _carry_out(analyses: Sequence[Analysis], staged: dict[Path, Staged], session: Session) -> Trial:
    """Write the changed packages, and judge each group that has one again."""
    trial = Trial([])
    rebuilt: dict[PackageRef, PackageRef] = {}
    sources = {source.path: source for analysis in analyses for source in analysis.assembly.named}
    for origin, changes in staged.items():
        with progress.task(f"Rewriting {origin.name}"):
            old = sources[origin]
            new = session.reader.add(_rebuild(old, changes, trial))
            rebuilt[old.ref] = new.ref
    for before in analyses:
        after = before
        if any(source.ref in rebuilt for source in before.assembly.named):
            before.scene.modules.free_memory()
            # A mend changes what the packages share, so the orders are chosen again.
            after = session.judge(before.assembly.install_set.replacing(rebuilt), before.scene.request)
        trial.analyses.append(after)
    return trial


def _rebuild(source: Source, staged: Staged, trial: Trial) -> Source:
    """Return a source with its changes, and note in the trial what there is to publish."""
    if isinstance(source, Wheel):
        name = wheel_writer.file_name(source, staged.requires)
        scratch = staged.place(name)
        trial.archives[source] = scratch, name
        with files.naming(scratch):
            wheel_writer.write(source, staged.contents, scratch, staged.requires)
        return Wheel.from_file(scratch, source)
    if isinstance(source, CondaPackage):
        scratch = staged.place(source.path.name)
        trial.archives[source] = scratch, source.path.name
        with files.naming(scratch):
            conda_writer.write(source, staged, scratch)
        return CondaPackage(ArchiveStore.from_file(scratch, Container.TAR))
    folder.update_records(staged)
    trial.folders.append(staged)
    return folder.Preview(source, staged)


def _objections(
    before: Analysis, after: Analysis, mended: dict[str, Mend], suspects: _Suspects, settings: Settings
) -> Iterator[Objection]:
    """Object to each finding that was to be mended and is still there, and to each new one. The gravest comes first."""
    earlier: dict[str, list[Finding]] = collections.defaultdict(list)
    for judgement in before.judgements:
        for key in (judgement.finding.id, *judgement.finding.files):
            earlier[key].append(judgement.finding)
    findings = [judgement.finding for judgement in after.judgements]
    for finding in sorted(findings, key=lambda finding: -finding.severity.rank):
        summary = f"{finding.rule}: {finding.message.splitlines()[0]}"
        mend = mended.get(finding.id)
        if mend and _is_no_better(finding, mend.finding):
            why = f"the result was discarded, as it still has {summary}"
            yield Objection(why, {mend, *suspects.changing(finding.files)})
            continue
        is_harmless = finding.severity is Severity.NOTE or policy.is_silenced(finding, settings)
        # An earlier finding that covers this one has its id or all of its files, so the first file is enough.
        related = [known for key in (finding.id, *finding.files[:1]) for known in earlier[key]]
        if not is_harmless and not any(_is_part_of(finding, known) for known in related):
            why = f"the result was discarded, as it has a new {summary}"
            yield Objection(why, suspects.concerning(finding.packages))


def _is_no_better(finding: Finding, mended: Finding) -> bool:
    return finding.severity is not Severity.NOTE or mended.severity is Severity.NOTE


def _is_part_of(finding: Finding, earlier: Finding) -> bool:
    """Return whether a finding is an earlier one, or what is left of it, and no graver."""
    if finding.severity.rank > earlier.severity.rank:
        return False
    # Of three copies, two that may not be changed remain as a finding with an id of its own.
    is_remainder = finding.rule == earlier.rule and set(finding.files) < set(earlier.files)
    return finding.id == earlier.id or is_remainder
