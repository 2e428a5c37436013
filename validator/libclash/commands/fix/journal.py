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

from libclash.commands.fix.plan import RefusedError
from libclash.commands.fix.staging import Content, Symlink
from libclash.packages.archives.facts import sha256_of
from libclash.packages.sources.directory_store import LOCK_FILE, UNDO_FOLDER
from libclash.support import paths
from libclash.support.errors import TargetError
from libclash.support.files import copy, flush, replacing

_VERSION = 1
_APPLYING = "applying.json"
_APPLIED = "applied.json"
_UNDOING = "undoing.json"


class FileChange(NamedTuple):
    path: str
    before: str | None
    """What `_state` says of the file."""
    after: str | None


class _Record(NamedTuple):
    changes: list[FileChange]
    keep: bool
    """Whether the run stays, for an undo."""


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
    """Return what is at a path, as a journal writes it: a link's target, a file's hash, or None."""
    if path.is_symlink():
        return "link:" + os.readlink(path)
    if path.is_file():
        return "sha256:" + sha256_of(path)
    return None


def _runs(root: Path) -> list[Path]:
    """Return the folder of each run, oldest first."""
    folder = root / UNDO_FOLDER
    if not folder.is_dir():
        return []
    runs = [run for run in folder.iterdir() if run.name.isdecimal()]
    return sorted(runs, key=lambda run: int(run.name))


def _journal(run: Path) -> Path | None:
    """Return a run's journal. A run that has none has changed nothing."""
    for name in (_APPLYING, _APPLIED, _UNDOING):
        if (run / name).exists():
            return run / name
    return None


def _read(journal: Path) -> _Record:
    try:
        document = json.loads(journal.read_bytes())
        if document["version"] != _VERSION:
            raise TargetError(f"{journal} has version {document['version']}, which this libclash cannot read")
        changes = []
        for fields in document["changes"]:
            change = FileChange(**fields)
            changes.append(change._replace(path=paths.member_name(journal, change.path)))
        return _Record(changes, document["keep"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise TargetError(f"the undo record {journal} is damaged ({error})") from error


def _discard(run: Path) -> None:
    journal = _journal(run)
    if journal:
        journal.unlink()
    shutil.rmtree(run)
    with contextlib.suppress(OSError):
        run.parent.rmdir()


def apply(root: Path, contents: Mapping[str, Content], *, keep: bool) -> None:
    """Make the changes as one run. Without `keep`, no record is left once every file is in place."""
    last_number = max((int(earlier.name) for earlier in _runs(root)), default=0)
    run = root / UNDO_FOLDER / str(last_number + 1)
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


def _prepare(root: Path, name: str, content: Content, run: Path, index: int) -> FileChange:
    """Put the old and the new form of one file into the run's folder."""
    file = root / name
    old = run / f"old-{index}"
    new = run / f"new-{index}"
    if not os.access(file.parent, os.W_OK):
        raise TargetError(f"cannot change {file}: its folder is not writable")
    if file.is_symlink():
        old.symlink_to(os.readlink(file))
    else:
        try:
            os.link(file, old)
        except OSError:
            copy(file, old)
    if isinstance(content, Symlink):
        new.symlink_to(content.target)
    elif content:
        shutil.move(content, new, copy_function=copy)
        flush(new)
        shutil.copymode(file, new)
    return FileChange(name, _state(old), _state(new))


def _require_known_states(root: Path, changes: list[FileChange], job: str) -> None:
    for change in changes:
        if _state(root / change.path) not in (change.before, change.after):
            raise RefusedError(
                f"{change.path} has changed since it was mended, so {job} would mix two installations. "
                f"Reinstall its package, and delete {root / UNDO_FOLDER}"
            )


def _finish(root: Path, run: Path) -> None:
    record = _read(run / _APPLYING)
    for index, change in enumerate(record.changes):
        new = run / f"new-{index}"
        if change.after is None:
            (root / change.path).unlink(missing_ok=True)
        elif os.path.lexists(new):
            os.replace(new, root / change.path)
    if record.keep:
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
            changes = _read(journal).changes
            _require_known_states(root, changes, "finishing the interrupted repair")
            _finish(root, run)
            finished += [change.path for change in changes]
    with contextlib.suppress(OSError):
        (root / UNDO_FOLDER).rmdir()
    return finished


def recorded(root: Path) -> list[str]:
    """Return the files that an undo would restore."""
    journals = filter(None, map(_journal, _runs(root)))
    return list(dict.fromkeys(change.path for journal in journals for change in _read(journal).changes))


def undo(*roots: Path) -> None:
    """Undo every run that is recorded in the folders of one environment, the last first."""
    while any(map(_runs, roots)):
        last_runs = [runs[-1] for runs in map(_runs, roots) if runs]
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
    """Return whether no file of a run has changed since."""
    journal = _journal(run)
    if journal is None:
        return True
    was_cut_short = journal.name != _APPLIED
    for change in _read(journal).changes:
        state = _state(run.parent.parent / change.path)
        if state != change.after and not (was_cut_short and state == change.before):
            return False
    return True


def _undo_run(root: Path, journal: Path) -> None:
    run = journal.parent
    changes = _read(journal).changes
    _require_known_states(root, changes, "an undo")
    pending = {}
    for index, change in enumerate(changes):
        if _state(root / change.path) != change.before:
            pending[run / f"old-{index}"] = change
    for old, change in pending.items():
        if _state(old) != change.before:
            raise RefusedError(f"the saved copy of {change.path} is missing or damaged. Reinstall its package")
    os.replace(journal, run / _UNDOING)
    for old, change in reversed(pending.items()):
        (root / change.path).parent.mkdir(parents=True, exist_ok=True)
        os.replace(old, root / change.path)
    _discard(run)
