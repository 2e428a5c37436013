"""A path -> the Source that reads it."""

from pathlib import Path

from libclash.packages import binaries
from libclash.packages.archives.tar_archive import is_tarball
from libclash.packages.sources import conda
from libclash.packages.sources.archive_store import ArchiveStore, Container
from libclash.packages.sources.directory_store import DirectoryStore
from libclash.packages.sources.environment import Environment, is_environment
from libclash.packages.sources.loose import LooseTree, OneBinary
from libclash.packages.sources.package import Source
from libclash.packages.sources.wheel import Wheel
from libclash.support import paths
from libclash.support.errors import TargetError


def open_target(path: Path, *, building: bool = False) -> Source:
    try:
        if path.is_dir():
            return Environment(path, building=building) if building or is_environment(path) else _open_directory(path)
        if not path.is_file():
            raise TargetError(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")
        return _open_file(path)
    except OSError as error:
        raise TargetError(f"cannot read {error.filename or path}: {error.strerror or error}") from error


def _open_directory(path: Path) -> Source:
    store = DirectoryStore(path)
    names, links = store.walk()
    store.prefetch(names)
    return LooseTree(store, names, links)


def _open_file(path: Path) -> Source:
    with path.open("rb") as stream:
        head = stream.read(512)
    suffix = path.suffix.lower()
    if not head:
        raise TargetError(f"{path} is empty")
    if suffix == ".whl":
        return Wheel.from_file(path)
    if suffix == ".conda" and not head.startswith(b"PK"):
        raise TargetError(f"{path} is not a conda package: a .conda file is a zip archive")
    if suffix == ".conda" or is_tarball(head):
        tarball = ArchiveStore.from_file(path, Container.TAR)
        if suffix == ".conda" or conda.INDEX in tarball.names:
            return conda.CondaPackage(tarball)
        return LooseTree(tarball, list(tarball.names), tarball.links)
    if head.startswith(b"PK"):
        archive = ArchiveStore.from_file(path, Container.ZIP)
        paths.check_links(path, archive.links, archive.names)
        return LooseTree(archive, [name for name in archive.names if name not in archive.links], archive.links)
    if binaries.looks_native(head):
        return OneBinary(path)
    raise TargetError(f"{path} is not a wheel, a conda package, an archive or a native binary")
