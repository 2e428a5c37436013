"""What `fix` does around a change to an installed environment: lock it, finish an interrupted run, undo."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from libclash.commands.fix import journal, places
from libclash.commands.fix.plan import RefusedError
from libclash.installs.projects import kinds
from libclash.installs.resolve.sets import active_environment
from libclash.model.request import Request
from libclash.model.results import Repair, RepairStatus, Skipped
from libclash.packages.sources.directory_store import UNDO_FOLDER
from libclash.support.errors import TargetError, UsageError


def folders_of(request: Request) -> list[Path]:
    """Return the folders among the targets, or the active environment if nothing is named."""
    has_specs = bool(request.pip or request.conda)
    if kinds.project_files(request):
        return [target for target in request.targets if target.is_dir() and not kinds.project_file(target, request)]
    if request.targets or (has_specs and not request.building):
        return [target for target in request.targets if target.is_dir()]
    return [active_environment(building=request.building)]


def folders_needed_by(flag: str, request: Request) -> list[Path]:
    """Return the folders of a request, for a flag that makes no sense without one."""
    for target in request.targets:
        if not target.exists() and "*" not in target.name:
            raise TargetError(f"{target} does not exist")
    folders = folders_of(request)
    if not folders:
        raise UsageError(f"{flag} needs an installed environment among the targets; for package files, use -o DIR")
    return folders


@contextlib.contextmanager
def locked(folders: list[Path]) -> Iterator[None]:
    with contextlib.ExitStack() as locks:
        for top in set(map(places.for_lock, folders)):
            locks.enter_context(journal.exclusive(top))
        yield


def _places_by_environment(folders: list[Path]) -> dict[Path, list[Path]]:
    """Return the first name given for each environment, with the folders that may hold its records."""
    first_names: dict[Path, Path] = {}
    found: dict[Path, list[Path]] = {}
    for folder in folders:
        first_name = first_names.setdefault(places.top_of(folder), folder)
        known = found.setdefault(first_name, [])
        known += [place for place in places.with_records(folder) if place not in known]
    return found


def finish_interrupted(folders: list[Path]) -> list[Repair]:
    repairs = []
    for folder, roots in _places_by_environment(folders).items():
        try:
            steps = tuple(f"finish {path}" for root in roots for path in journal.recover(root))
        except RefusedError as refusal:
            raise TargetError(str(refusal)) from refusal
        if steps:
            why = f"An earlier repair of {folder} was cut short."
            repairs.append(Repair("interrupted", RepairStatus.DONE, why, steps))
    return repairs


def undo(folders: list[Path], *, dry_run: bool) -> tuple[list[Repair], list[Skipped]]:
    """Undo each environment's repairs. One that has no record is skipped, with the places that were searched."""
    repairs = []
    skipped = []
    for folder, roots in _places_by_environment(folders).items():
        steps = tuple(f"restore {path}" for root in roots for path in journal.recorded(root))
        status = RepairStatus.PLANNED
        why = f"{folder} as it was before fix."
        if not dry_run:
            try:
                journal.undo(*roots)
                status = RepairStatus.DONE
            except RefusedError as refusal:
                status = RepairStatus.REFUSED
                why = str(refusal)
        if steps:
            repairs.append(Repair("undo", status, why, steps))
        else:
            searched = " or ".join(str(root / UNDO_FOLDER) for root in roots)
            skipped.append(Skipped(f"the undo in {folder}", f"it has no record of a repair in {searched}"))
    return repairs, skipped
