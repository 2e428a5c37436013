"""Steps -> the new content of each changed file, in a scratch folder. Nothing else is touched."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from libclash.commands.fix import plan, python_code
from libclash.commands.fix.plan import Action, RefusedError, Require, Step
from libclash.packages.archives import tar_archive
from libclash.packages.binaries.edits import Edits
from libclash.packages.binaries.rewrite import rewrite
from libclash.packages.sources.archive_store import ArchiveStore, Container
from libclash.packages.sources.package import Package
from libclash.packages.sources.store import Store
from libclash.support import paths
from libclash.support.files import naming


class Symlink(NamedTuple):
    target: str


Content = Path | Symlink | None
"""The file that holds a member's new bytes, the link that replaces it, or None when it goes."""
_MemberActions = dict[str, list[Action]]


class UnfitFilesError(Exception):
    """Some files cannot take their changes."""

    def __init__(self, reasons: dict[tuple[Path, str], str]) -> None:
        self.reasons = reasons
        """By the archive or folder, and the member's name in it."""


@dataclass
class Staged:
    """The changes to one archive or folder."""

    store: Store
    folder: Path
    contents: dict[str, Content] = field(default_factory=dict)
    packages: dict[Package, list[Require]] = field(default_factory=dict)
    """The packages that change, with what each now needs."""
    _places_made: int = 0

    @property
    def requires(self) -> list[Require]:
        return list(dict.fromkeys(need for needs in self.packages.values() for need in needs))

    def place(self, member: str) -> Path:
        """Return a new scratch path. It ends with the member's own name, which a new signature takes as its id."""
        self._places_made += 1
        folder = self.folder / str(self._places_made)
        folder.mkdir()
        return folder / paths.base_name(member)

    def put(self, member: str, data: bytes) -> None:
        path = self.place(member)
        _save(path, [data])
        self.contents[member] = path

    def read(self, member: str) -> bytes:
        """Return a member's bytes, with the changes so far."""
        content = self.contents.get(member)
        if isinstance(content, Path):
            return content.read_bytes()
        return self.store.read(member)

    def removes(self, member: str) -> bool:
        return member in self.contents and self.contents[member] is None


def stage(steps: Iterable[Step], scratch: Path, *, drop_certificates: bool) -> dict[Path, Staged]:
    """Return the changes to each archive or folder. A file that is in two groups gets the changes of both, once."""
    staged: dict[Path, Staged] = {}
    actions: dict[Path, _MemberActions] = {}
    for step in steps:
        origin = step.package.origin
        if origin not in staged:
            folder = scratch / str(len(staged))
            folder.mkdir()
            staged[origin] = Staged(step.package.store, folder)
            actions[origin] = {}
        needs = staged[origin].packages.setdefault(step.package, [])
        if isinstance(step.action, Require):
            needs.append(step.action)
        elif step.path:
            known = actions[origin].setdefault(step.member, [])
            if step.action not in known:
                known.append(step.action)
    _edit_files(staged, actions, drop_certificates=drop_certificates)
    return staged


def _edit_files(staged: dict[Path, Staged], actions: dict[Path, _MemberActions], *, drop_certificates: bool) -> None:
    """Carry out the actions on scratch copies. The error names every file that cannot take its own."""
    reasons = {}
    binaries: dict[Path, Edits] = {}
    member_in: dict[Path, tuple[Path, str]] = {}
    for origin, target in staged.items():
        for member, file in _extract(target, actions[origin]).items():
            try:
                edits = _apply(member, file, actions[origin][member])
            except RefusedError as refusal:
                reasons[origin, member] = str(refusal)
                continue
            if edits:
                edits.drop_certificate = drop_certificates
                binaries[file] = edits
                member_in[file] = origin, member
    reasons |= {member_in[file]: why for file, why in rewrite(binaries).items()}
    if reasons:
        raise UnfitFilesError(reasons)


def _extract(target: Staged, actions: _MemberActions) -> dict[str, Path]:
    """Stage the links and removals. Return a scratch copy of each member that is to be edited."""
    files = {}
    for member, own_actions in actions.items():
        links = [action for action in own_actions if isinstance(action, plan.LinkTo)]
        if links:
            target.contents[member] = Symlink(links[0].target)
        elif plan.Remove() in own_actions:
            target.contents[member] = None
        else:
            files[member] = target.place(member)
            target.contents[member] = files[member]
    extract(target.store, files)
    return files


def extract(store: Store, files: dict[str, Path]) -> None:
    """Write each member to the path that is given for it."""
    pending = dict(files)
    if isinstance(store, ArchiveStore) and store.container is Container.TAR and len(pending) > 1:
        # Each single read would start from the beginning.
        for entry, chunks in tar_archive.members(store.file()):
            if not entry.isfile():
                continue
            member = paths.member_name(store.path, entry.name)
            if member in pending:
                _save(pending.pop(member), chunks)
    for member, file in pending.items():
        _save(file, store.chunks(member))


def _save(file: Path, chunks: Iterable[bytes]) -> None:
    with naming(file), file.open("wb") as stream:
        stream.writelines(chunks)


def _apply(member: str, file: Path, actions: Iterable[Action]) -> Edits | None:
    """Change a text file now. For a binary, return the edits to make."""
    edits = Edits()
    for action in actions:
        match action:
            case plan.Redirect(old, new):
                other = edits.renames.setdefault(old, new)
                if other != new:
                    raise RefusedError(f"{member} would have to ask for both {other} and {new}; mend it once for each")
            case plan.Renumber(request, ordinals):
                edits.ordinals[request] = dict(ordinals)
            case plan.AddRpath(rpath):
                edits.rpaths.append(rpath)
            case plan.DropRepeatedRpaths():
                edits.drop_repeated_rpaths = True
            case plan.Sign():
                edits.sign = True
            case plan.RunpathToRpath():
                edits.runpath_to_rpath = True
            case plan.ClearExecutableStack():
                edits.clear_executable_stack = True
            case plan.DropLine(line):
                lines = file.read_bytes().splitlines(keepends=True)
                _save(file, [kept for kept in lines if kept.strip() != line.encode()])
            case plan.InsertDllDirectoryCall(route):
                try:
                    _save(file, [python_code.adding_dll_directory(file.read_bytes(), route)])
                except RefusedError as refusal:
                    raise RefusedError(f"{member} cannot be changed: {refusal}") from refusal
    if edits == Edits():
        return None
    return edits
