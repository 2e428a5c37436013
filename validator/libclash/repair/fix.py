"""`fix`: plan, rewrite, check again, and only then give the result its name."""

import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from libclash import progress
from libclash.analysis import check, policy
from libclash.analysis.analyse import Analysis, analyse
from libclash.binaries import elf_edit, macho_edit
from libclash.errors import UsageError
from libclash.platforms import OS
from libclash.repair import unbundle, wheel_writer
from libclash.repair.plan import AddRpath, Plan, Redirect, RefusedError, Remove, Step
from libclash.request import Request
from libclash.results import Repair, RepairStatus, Report, Severity
from libclash.settings import Settings
from libclash.sources.package import Source
from libclash.sources.wheel import Wheel

_PLANNERS = {"duplicate-runtime": unbundle.plan}


@dataclass(frozen=True)
class FixOptions:
    output: Path | None = None
    dry_run: bool = False


def fix(request: Request, settings: Settings, options: FixOptions) -> Report:
    """The report's findings and orders are those of the result."""
    if options.output is None and not options.dry_run:
        raise UsageError("fix needs -o DIR for the mended packages, or --dry-run")
    repairs: list[Repair] = []
    artifacts: list[Path] = []
    analyses = [_fix_group(one, settings, options, repairs, artifacts) for one in check.analyse_all(request, settings)]
    passed = all(repair.status is not RepairStatus.REFUSED for repair in repairs)
    after = check.report(analyses, settings)
    return replace(after, command="fix", passed=passed, repairs=tuple(repairs), artifacts=tuple(map(str, artifacts)))


def _fix_group(
    before: Analysis, settings: Settings, options: FixOptions, repairs: list[Repair], artifacts: list[Path]
) -> Analysis:
    plans: list[Plan] = []
    for finding in (judgement.finding for judgement in before.judgements):
        if (
            finding.rule in _PLANNERS
            and finding.severity is not Severity.NOTE
            and not policy.is_silenced(finding, settings)
        ):
            try:
                plans += filter(None, [_PLANNERS[finding.rule](before.scene, finding)])
            except RefusedError as refusal:
                repairs.append(Repair(finding.id, RepairStatus.REFUSED, str(refusal), ()))
    after, status, refusal_text = before, RepairStatus.PLANNED, ""
    if plans and options.output and not options.dry_run:
        try:
            after, status = _carry_out(before, plans, settings, options.output, artifacts), RepairStatus.DONE
        except (RefusedError, macho_edit.EditError) as refusal:
            status, refusal_text = RepairStatus.REFUSED, str(refusal)
    repairs += [Repair(one.finding.id, status, refusal_text or one.proof, tuple(map(str, one.steps))) for one in plans]
    return after


def _carry_out(
    before: Analysis, plans: list[Plan], settings: Settings, output: Path, artifacts: list[Path]
) -> Analysis:
    output.mkdir(parents=True, exist_ok=True)
    steps, prefix = [step for plan in plans for step in plan.steps], before.scene.prefix
    with tempfile.TemporaryDirectory(dir=output, prefix=".libclash-") as scratch:
        rebuilt: dict[Path, Source] = {}
        for wheel in (source for source in before.assembly.named if isinstance(source, Wheel)):
            if own := [step for step in steps if prefix.owners[step.path].store is wheel.store]:
                if (output / wheel.path.name).resolve() == wheel.path.resolve():
                    raise UsageError(f"-o {output} would overwrite {wheel.path}")
                with progress.task(f"Rewriting {wheel.path.name}"):
                    rebuilt[wheel.path] = _rewrite(before, wheel, own, Path(scratch))
        request = replace(before.scene.request, orders=tuple(one.imports for one in before.orders if one.imports))
        after = analyse(before.assembly.substituted(rebuilt), request, settings)
        allowed = {one.finding.id for one in before.judgements} - {plan.finding.id for plan in plans}
        for finding in (one.finding for one in after.judgements):
            if finding.id not in allowed and finding.severity is not Severity.NOTE:
                raise RefusedError(
                    f"the result was discarded, as it has {finding.rule}: {finding.message.splitlines()[0]}"
                )
        for source in rebuilt.values():
            artifacts.append(output / source.path.name)
            os.replace(source.path, artifacts[-1])
    return after


def _rewrite(before: Analysis, wheel: Wheel, steps: list[Step], scratch: Path) -> Wheel:
    prefix = before.scene.prefix
    changes: dict[str, Path | None] = {}
    for index, path in enumerate(dict.fromkeys(step.path for step in steps)):
        member, own = prefix.owners[path].files[path], [step for step in steps if step.path == path]
        if Remove(path) in own:
            changes[member] = None
            continue
        changes[member] = file = scratch / f"member-{index}"
        with file.open("wb") as stream:
            stream.writelines(wheel.store.chunks(member))
        renames = {step.old: step.new for step in own if isinstance(step, Redirect)}
        rpaths = [step.rpath for step in own if isinstance(step, AddRpath)]
        if prefix.layout.platform.os is OS.LINUX:
            elf_edit.edit(file, renames, rpaths)
            continue
        for change in (*(macho_edit.redirect(*pair) for pair in renames.items()), *map(macho_edit.add_rpath, rpaths)):
            macho_edit.edit(file, change)
    wheel_writer.write(wheel, changes, scratch / wheel.path.name)
    return Wheel(scratch / wheel.path.name)
