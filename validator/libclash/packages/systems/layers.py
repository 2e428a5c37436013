"""The layers of an image: `docker save`, an OCI layout, or one plain tar file as `docker export` writes it.

See the OCI image specification: image-layout.md, image-index.md, manifest.md and config.md.
"""

import contextlib
import hashlib
import re
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

import msgspec

from libclash.model.platforms import machine_name
from libclash.packages.archives import tar_archive
from libclash.packages.archives.facts import CHUNK, check_inflation
from libclash.packages.sources.system_files import RootFolder
from libclash.support.errors import TargetError

_LARGEST_DOCUMENT = 16 << 20
_MOST_LAYERS = 1000
_MOST_MANIFESTS = 1000
_BLOB = re.compile(r"blobs/(sha256|sha512)/([0-9a-f]+)")
_Document = TypeVar("_Document")


class _SavedImage(msgspec.Struct, rename="pascal"):
    config: str
    layers: list[str]


class _Platform(msgspec.Struct):
    architecture: str = ""


class _Descriptor(msgspec.Struct):
    digest: str
    platform: _Platform = msgspec.field(default_factory=_Platform)

    @property
    def blob(self) -> str:
        return "blobs/" + self.digest.replace(":", "/")


class _IndexOrManifest(msgspec.Struct):
    manifests: list[_Descriptor] = []
    config: _Descriptor | None = None
    layers: list[_Descriptor] = []


class _Runtime(msgspec.Struct, rename="pascal"):
    env: list[str] | None = None


class _Config(msgspec.Struct):
    os: str = "linux"
    config: _Runtime | None = None


class _Parts(NamedTuple):
    config: str
    layers: list[str]


class Member(NamedTuple):
    layer: int
    header: tarfile.TarInfo
    content: Iterator[bytes]
    """It must be used before the next member is asked for."""


def is_layout(folder: Path) -> bool:
    return (folder / "oci-layout").is_file() and (folder / "index.json").is_file()


class Layers:
    """An open image. `open_part` returns one of the files that it is made of, or None if that is absent."""

    def __init__(self, path: Path, whole: IO[bytes] | None, open_part: Callable[[str], IO[bytes] | None]) -> None:
        self._path = path
        self._whole = whole
        self._open_part = open_part
        self._parts: _Parts | None = None
        self._inflated = 0
        self._size = path.stat().st_size

    def read_manifest(self, machine: str) -> dict[str, str]:
        """Find the layers, and return the image's environment variables. `machine` picks among several platforms."""
        if self._has("oci-layout") and self._has("index.json"):
            self._parts = self._from_index(machine)
        elif self._is_saved_by_docker():
            self._parts = self._from_docker_manifest()
        else:
            return {}
        if len(self._parts.layers) > _MOST_LAYERS:
            raise TargetError(f"{self._path} has more than {_MOST_LAYERS} layers, which is the limit")
        config = self._document(self._parts.config, _Config)
        if config.os != "linux":
            raise TargetError(f"{self._path} is an image for {config.os}, and only Linux images can be read")
        settings = (config.config.env if config.config else None) or []
        return {name: value for name, _, value in (setting.partition("=") for setting in settings)}

    def members(self) -> Iterator[Member]:
        """Yield every member of every layer, from the lowest layer up."""
        count = 0
        for layer, stream in enumerate(self._streams()):
            for header, content in tar_archive.members_of(self._path, stream):
                count += 1
                self._inflated += header.size
                check_inflation(self._path, self._size, self._inflated, count)
                yield Member(layer, header, content)

    def _streams(self) -> Iterator[IO[bytes]]:
        if self._parts is None and self._whole:
            self._whole.seek(0)
            yield self._whole
        for name in self._parts.layers if self._parts else ():
            with self._part(name) as stream:
                if self._whole is None:
                    self._size += stream.seek(0, 2)
                    stream.seek(0)
                yield tar_archive.decompressing(stream)

    def _is_saved_by_docker(self) -> bool:
        """An exported file system may have a manifest.json of its own."""
        manifest = self._open_part("manifest.json")
        if manifest is None:
            return False
        with manifest:
            return b'"Layers"' in manifest.read(_LARGEST_DOCUMENT)

    def _has(self, name: str) -> bool:
        part = self._open_part(name)
        if part:
            part.close()
        return part is not None

    @contextlib.contextmanager
    def _part(self, name: str) -> Iterator[IO[bytes]]:
        stream = self._open_part(name)
        if stream is None:
            raise TargetError(f"{self._path} is cut short or damaged (it lacks {name})")
        with stream:
            blob = _BLOB.fullmatch(name)
            if blob and hashlib.file_digest(stream, blob[1]).hexdigest() != blob[2]:  # type: ignore[call-overload]
                raise TargetError(f"{self._path} is damaged ({name} does not match its digest)")
            stream.seek(0)
            yield stream

    def _document(self, name: str, shape: type[_Document]) -> _Document:
        with self._part(name) as stream:
            try:
                return msgspec.json.decode(stream.read(_LARGEST_DOCUMENT), type=shape)
            except msgspec.DecodeError as error:
                raise TargetError(f"{self._path} is damaged ({name}: {error})") from error

    def _from_docker_manifest(self) -> _Parts:
        images = self._document("manifest.json", list[_SavedImage])
        return self._the_one([_Parts(image.config, image.layers) for image in images])

    def _from_index(self, machine: str) -> _Parts:
        """An index may list other indexes, attestations, and platforms whose blobs were never pulled."""
        by_machine: dict[str, list[_Parts]] = {}
        pending = self._document("index.json", _IndexOrManifest).manifests
        for count, descriptor in enumerate(pending):
            if count > _MOST_MANIFESTS:
                raise TargetError(f"{self._path} has more than {_MOST_MANIFESTS} manifests, which is the limit")
            if descriptor.platform.architecture == "unknown" or not self._has(descriptor.blob):
                continue
            document = self._document(descriptor.blob, _IndexOrManifest)
            pending += document.manifests
            if document.config:
                parts = _Parts(document.config.blob, [layer.blob for layer in document.layers])
                by_machine.setdefault(machine_name(descriptor.platform.architecture), []).append(parts)
        chosen = by_machine.get(machine)
        return self._the_one(chosen or next(iter(by_machine.values()), []))

    def _the_one(self, images: list[_Parts]) -> _Parts:
        """One image may be listed under several tags."""
        count = len({image.config for image in images})
        if count != 1:
            raise TargetError(f"{self._path} holds {count} images. Save only the one that you mean.")
        return images[0]


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Layers]:
    with tar_archive.readable(path), contextlib.ExitStack() as stack:
        if path.is_dir():
            yield Layers(path, None, _parts_of_folder(path))
            return
        whole = stack.enter_context(_uncompressed(path))
        archive = stack.enter_context(tar_archive.open_tar(whole))
        headers = {}
        for header in archive:
            headers[header.name.removeprefix("./")] = header
            check_inflation(path, 0, 0, len(headers))

        def open_part(name: str) -> IO[bytes] | None:
            try:
                return archive.extractfile(headers[name])
            except KeyError:  # Also for a link to a member that is not there.
                return None

        yield Layers(path, whole, open_part)


def _parts_of_folder(folder: Path) -> Callable[[str], IO[bytes] | None]:
    files = RootFolder(folder)

    def open_part(name: str) -> IO[bytes] | None:
        real = files.file(name)
        return (folder / real.lstrip("/")).open("rb") if real else None

    return open_part


@contextlib.contextmanager
def _uncompressed(path: Path) -> Iterator[IO[bytes]]:
    """Layers are read out of order, which a compressed file does not allow. So that goes through a temporary one."""
    with path.open("rb") as file:
        stream = tar_archive.decompressing(file)
        if stream is file:
            yield file
            return
        size = path.stat().st_size
        with tempfile.TemporaryFile() as copy:
            while chunk := stream.read(CHUNK):
                copy.write(chunk)
                check_inflation(path, size, copy.tell(), 0)
            copy.seek(0)
            yield copy
