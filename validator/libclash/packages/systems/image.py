"""An image's layers, laid over each other as a container runtime would. See the OCI image specification, layer.md."""

import functools
import itertools
import os
import posixpath
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from libclash.model.platforms import host_platform
from libclash.packages.archives.facts import FileFacts, facts_table, inspect
from libclash.packages.sources.system_files import Entry, Kind, SystemFiles, resolve_in_root
from libclash.packages.systems import layers
from libclash.support import cache, paths, progress
from libclash.support.errors import TargetError

_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"
_KEPT_TEXTS = ("ld.so.cache", "os-release", ".path", ".conf")
"""The endings of the files that describe the loader and the distribution."""
_KEPT_FOLDERS = ("/etc/ld", "/etc/os-release", "/usr/lib/os-release")
_LARGEST_KEPT = 1 << 20
_DEEPEST = 200
_SETTLED_NANOSECONDS = 2_000_000_000


class _File(NamedTuple):
    member: int
    """Its place among the members of all layers. Hard links share it."""
    facts: FileFacts
    text: bytes | None


class _Contents(msgspec.Struct):
    files: dict[str, _File]
    links: dict[str, str]
    folders: dict[str, list[str]]
    variables: dict[str, str]


_STORED = facts_table("image", _Contents)


class Image(SystemFiles):
    """Nothing is unpacked. The libraries are read once, and their facts go into the cache."""

    def __init__(self, path: Path, machine: str, fingerprint: str, contents: _Contents) -> None:
        self.path = path
        self.fingerprint = fingerprint
        self._machine = machine
        self._contents = contents

    def real(self, path: str) -> str | None:
        return resolve_in_root(path, self._entry_at)

    def _entry_at(self, path: str) -> Entry | None:
        if path in self._contents.links:
            return Entry(Kind.LINK, self._contents.links[path])
        if path in self._contents.folders:
            return Entry(Kind.FOLDER)
        return Entry(Kind.FILE) if path in self._contents.files else None

    def is_file(self, real: str) -> bool:
        return real in self._contents.files

    def listdir(self, real: str) -> list[str] | None:
        return self._contents.folders.get(real)

    def identity(self, real: str) -> object:
        return self._contents.files[real].member

    def variable(self, name: str) -> str:
        return self._contents.variables.get(name, "")

    def facts(self, name: str) -> FileFacts:
        return self._contents.files[name].facts

    def chunks(self, name: str) -> Iterator[bytes]:
        file = self._contents.files[name]
        if file.text is not None:
            yield file.text
            return
        with layers.opened(self.path) as image:
            image.read_manifest(self._machine)
            for member in itertools.islice(image.members(), file.member, file.member + 1):
                yield from member.content

    def save(self) -> None:
        """The facts were stored when the image was read."""

    def unpack(self, root: Path) -> None:
        """Write the image into an empty folder. Links come last, so that nothing is written through one."""
        for folder in self._contents.folders:
            (root / folder.lstrip("/")).mkdir(parents=True, exist_ok=True)
        places: dict[int, list[Path]] = {}
        for path, file in self._contents.files.items():
            places.setdefault(file.member, []).append(root / path.lstrip("/"))
        with layers.opened(self.path) as image:
            image.read_manifest(self._machine)
            for number, member in enumerate(image.members()):
                if number in places:
                    first, *others = places[number]
                    with first.open("xb") as stream:
                        stream.writelines(member.content)
                    first.chmod(member.header.mode & 0o755 | 0o600)
                    for other in others:
                        other.hardlink_to(first)
        for path, target in self._contents.links.items():
            (root / path.lstrip("/")).symlink_to(target)


def opened(path: Path, machine: str | None) -> Image:
    """`machine` picks from an image for several platforms."""
    machine = machine or host_platform().machine
    status = (path / "index.json" if path.is_dir() else path).stat()
    # A file that has just changed could change again within one tick of a coarse clock, unseen.
    if status.st_ctime_ns > time.time_ns() - _SETTLED_NANOSECONDS:
        return Image(path, machine, uuid.uuid4().hex, _read(path, machine))
    key = repr((os.path.realpath(path), machine, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return _remembered(path, machine, key)


@functools.lru_cache(maxsize=2)
def _remembered(path: Path, machine: str, key: str) -> Image:
    contents = cache.Store().load(_STORED, key)
    if contents is None:
        contents = _read(path, machine)
        cache.Store().save(_STORED, key, contents)
    return Image(path, machine, key, contents)


@dataclass
class _Folder:
    children: "dict[str, _Node]" = field(default_factory=dict)


_Node = _Folder | _File | str
"""A string is the target of a symbolic link."""


class _Change(NamedTuple):
    path: str
    node: _Node | None = None
    """None for a hard link or a device."""
    same_as: str | None = None


def _read(path: Path, machine: str) -> _Contents:
    tree = _Tree(path)
    with progress.task(f"Reading {path.name}"), layers.opened(path) as image:
        variables = image.read_manifest(machine)
        for _, members in itertools.groupby(enumerate(image.members()), key=lambda numbered: numbered[1].layer):
            tree.apply([_change(number, member) for number, member in members])
    return tree.contents(variables)


def _change(number: int, member: layers.Member) -> _Change:
    header = member.header
    path = _within_root(header.name)
    if header.isdir():
        return _Change(path, _Folder())
    if header.issym():
        return _Change(path, header.linkname)
    if header.islnk():
        return _Change(path, same_as=_within_root(header.linkname))
    if not header.isfile():
        return _Change(path)
    name = paths.base_name(path)
    if ".so" in name and not name.endswith(_KEPT_TEXTS):
        return _Change(path, _File(number, inspect(name, header.size, member.content), None))
    is_kept = name.endswith(_KEPT_TEXTS) and path.startswith(_KEPT_FOLDERS) and header.size <= _LARGEST_KEPT
    return _Change(
        path, _File(number, FileFacts(header.size, b"", None), b"".join(member.content) if is_kept else None)
    )


def _within_root(name: str) -> str:
    return posixpath.normpath("/" + name.lstrip("/"))


class _Tree:
    def __init__(self, image: Path) -> None:
        self._image = image
        self._root = _Folder()

    def apply(self, layer: list[_Change]) -> None:
        """A whiteout hides only what lower layers have, wherever it stands in its own."""
        for change in layer:
            name = paths.base_name(change.path)
            folder = self._find(paths.parent(change.path)) if name.startswith(_WHITEOUT) else None
            if isinstance(folder, _Folder):
                if name == _OPAQUE:
                    folder.children.clear()
                folder.children.pop(name.removeprefix(_WHITEOUT), None)
        for change in layer:
            name = paths.base_name(change.path)
            if name and not name.startswith(_WHITEOUT):
                self._add(change)

    def _add(self, change: _Change) -> None:
        if change.path.count("/") > _DEEPEST:
            raise TargetError(f"{self._image} has a path of more than {_DEEPEST} folders, which is the limit")
        node = change.node
        if change.same_as:
            holder = self._find(paths.parent(change.same_as))
            node = holder.children.get(paths.base_name(change.same_as)) if isinstance(holder, _Folder) else None
            if node is None or isinstance(node, _Folder):
                raise TargetError(f"{self._image} is damaged (the hard link {change.path!r} names no earlier file)")
        siblings = self._made(paths.parent(change.path)).children
        name = paths.base_name(change.path)
        if node is None:
            siblings.pop(name, None)
        elif not (isinstance(node, _Folder) and isinstance(siblings.get(name), _Folder)):
            siblings[name] = node

    def _made(self, path: str) -> _Folder:
        """Return a folder, reached through any links. A layer need not list the folders above its files."""
        folder = self._find(path)
        if not isinstance(folder, _Folder):
            folder = self._made(paths.parent(path)).children[paths.base_name(path)] = _Folder()
        return folder

    def _find(self, path: str) -> _Node | None:
        real = resolve_in_root(path, self._entry_at)
        return None if real is None else self._node_at(real)

    def _node_at(self, path: str) -> _Node | None:
        node: _Node | None = self._root
        for part in filter(None, path.split("/")):
            node = node.children.get(part) if isinstance(node, _Folder) else None
        return node

    def _entry_at(self, path: str) -> Entry | None:
        node = self._node_at(path)
        if node is None:
            return None
        if isinstance(node, str):
            return Entry(Kind.LINK, node)
        return Entry(Kind.FOLDER if isinstance(node, _Folder) else Kind.FILE)

    def contents(self, variables: dict[str, str]) -> _Contents:
        contents = _Contents({}, {}, {}, variables)
        pending: list[tuple[str, _Node]] = [("/", self._root)]
        for path, node in pending:
            if isinstance(node, _Folder):
                contents.folders[path] = sorted(node.children)
                pending += [(paths.join(path, name), child) for name, child in node.children.items()]
            elif isinstance(node, str):
                contents.links[path] = node
            else:
                contents.files[path] = node
        return contents
