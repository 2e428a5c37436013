"""Changing files in a folder so that a run that is cut short can be finished, and any run can be undone.

Each run has a numbered folder in `.libclash-undo`. It gets the new files, hard links to the old ones, and last a
journal, whose name is its state. Only then does the first file change, by a rename: conda and uv share their files
with their caches, so none is ever written through.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import filelock

from libclash import paths
from libclash.archives.facts import sha256_of
from libclash.errors import TargetError
from libclash.files import copy, flush, replacing
from libclash.repair.plan import RefusedError
from libclash.repair.staging import Content, Link
from libclash.sources.directory_store import LOCK_FILE, UNDO_FOLDER

_VERSION = 1
_APPLYING, _APPLIED, _UNDOING = "applying.json", "applied.json", "undoing.json"


class Change(NamedTuple):
    path: str
    before: str | None
    """What `_state` says of the file."""
    after: str | None


@contextlib.contextmanager
def exclusive(root: Path) -> Iterator[None]:
    """Keep other runs out: one would take this run's unfinished record for that of an interrupted run."""
    lock = filelock.FileLock(root / LOCK_FILE, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise TargetError(f"another `libclash fix` is changing {root}. Wait until it ends") from None
    try:
        yield
    finally:
        # Removed while it is held, so that no other run locks a file that is about to go.
        with contextlib.suppress(OSError):
            (root / LOCK_FILE).unlink()
        lock.release()


def _state(path: Path) -> str | None:
    if path.is_symlink():
        return "link:" + os.readlink(path)
    return "sha256:" + sha256_of(path) if path.is_file() else None


def _runs(root: Path) -> list[Path]:
    runs = (root / UNDO_FOLDER).iterdir() if (root / UNDO_FOLDER).is_dir() else ()
    return sorted((run for run in runs if run.name.isdecimal()), key=lambda run: int(run.name))


def _journal(run: Path) -> Path | None:
    return next((run / name for name in (_APPLYING, _APPLIED, _UNDOING) if (run / name).exists()), None)


def _read(journal: Path) -> tuple[list[Change], bool]:
    """The changes, and whether the run is to be kept for an undo."""
    try:
        document = json.loads(journal.read_bytes())
        if document["version"] != _VERSION:
            raise TargetError(f"{journal} has version {document['version']}, which this libclash cannot read")
        changes = [Change(**one) for one in document["changes"]]
        return [one._replace(path=paths.member_name(journal, one.path)) for one in changes], document["keep"]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise TargetError(f"the undo record {journal} is damaged ({error})") from error


def _discard(run: Path) -> None:
    if journal := _journal(run):
        journal.unlink()
    shutil.rmtree(run)
    with contextlib.suppress(OSError):
        run.parent.rmdir()


def apply(root: Path, contents: Mapping[str, Content], *, keep: bool) -> None:
    """Without `keep`, no record is left once every file is in place."""
    run = root / UNDO_FOLDER / str(max((int(one.name) for one in _runs(root)), default=0) + 1)
    run.mkdir(parents=True)
    # Users are redirected before their library goes, so that the folder works at every moment.
    ordered = sorted(contents.items(), key=lambda item: not isinstance(item[1], Path))
    try:
        changes = [_prepare(root, name, content, run, index) for index, (name, content) in enumerate(ordered)]
        document = {"version": _VERSION, "keep": keep, "changes": [change._asdict() for change in changes]}
        with replacing(run / _APPLYING) as scratch:
            scratch.write_text(json.dumps(document, indent=1), encoding="utf-8")
    except BaseException:
        _discard(run)
        raise
    _finish(root, run)


def _prepare(root: Path, name: str, content: Content, run: Path, index: int) -> Change:
    file, old, new = root / name, run / f"old-{index}", run / f"new-{index}"
    if not os.access(file.parent, os.W_OK):
        raise TargetError(f"cannot change {file}: its folder is not writable")
    if file.is_symlink():
        old.symlink_to(os.readlink(file))
    else:
        try:
            os.link(file, old)
        except OSError:
            copy(file, old)
    if isinstance(content, Link):
        new.symlink_to(content.target)
    elif content:
        shutil.move(content, new, copy_function=copy)
        flush(new)
        shutil.copymode(file, new)
    return Change(name, _state(old), _state(new))


def _require_known_states(root: Path, changes: list[Change], job: str) -> None:
    for change in changes:
        if _state(root / change.path) not in (change.before, change.after):
            raise RefusedError(
                f"{change.path} has changed since it was mended, so {job} would mix two installations. "
                f"Reinstall its package, and delete {root / UNDO_FOLDER}"
            )


def _finish(root: Path, run: Path) -> None:
    changes, keep = _read(run / _APPLYING)
    for index, change in enumerate(changes):
        if change.after is None:
            (root / change.path).unlink(missing_ok=True)
        elif os.path.lexists(new := run / f"new-{index}"):
            os.replace(new, root / change.path)
    if keep:
        os.replace(run / _APPLYING, run / _APPLIED)
    else:
        _discard(run)


def recover(root: Path) -> list[str]:
    """Finish what was cut short. Return the files of an interrupted repair."""
    finished = []
    for run in _runs(root):
        journal = _journal(run)
        if journal is None:
            _discard(run)
        elif journal.name == _UNDOING:
            _undo_run(root, journal)
        elif journal.name == _APPLYING:
            changes, _ = _read(journal)
            _require_known_states(root, changes, "finishing the interrupted repair")
            _finish(root, run)
            finished += [change.path for change in changes]
    with contextlib.suppress(OSError):
        (root / UNDO_FOLDER).rmdir()
    return finished


def recorded(root: Path) -> list[str]:
    """The files that an undo would restore."""
    journals = filter(None, map(_journal, _runs(root)))
    return list(dict.fromkeys(change.path for journal in journals for change in _read(journal)[0]))


def undo(*roots: Path) -> None:
    """Undo every run that is recorded in the folders of one environment, the last first."""
    while last_runs := [_runs(root)[-1] for root in roots if _runs(root)]:
        # Runs in different folders can have changed one file. Only the later of them finds it as it left it.
        run = next(filter(_is_as_left, last_runs), last_runs[0])
        journal = _journal(run)
        if journal:
            _undo_run(run.parent.parent, journal)
        else:
            _discard(run)
    for root in roots:
        with contextlib.suppress(OSError):
            (root / UNDO_FOLDER).rmdir()


def _is_as_left(run: Path) -> bool:
    journal = _journal(run)
    if journal is None:
        return True
    was_cut_short = journal.name != _APPLIED
    changes, _ = _read(journal)
    for change in changes:
        state = _state(run.parent.parent / change.path)
        if state != change.after and not (was_cut_short and state == change.before):
            return False
    return True


def _undo_run(root: Path, journal: Path) -> None:
    run, (changes, _) = journal.parent, _read(journal)
    _require_known_states(root, changes, "an undo")
    pending = {run / f"old-{i}": one for i, one in enumerate(changes) if _state(root / one.path) != one.before}
    for old, change in pending.items():
        if _state(old) != change.before:
            raise RefusedError(f"the saved copy of {change.path} is missing or damaged. Reinstall its package")
    os.replace(journal, run / _UNDOING)
    for old, change in reversed(pending.items()):
        (root / change.path).parent.mkdir(parents=True, exist_ok=True)
        os.replace(old, root / change.path)
    _discard(run)
