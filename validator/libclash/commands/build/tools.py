"""Build tools: the ones on PATH, or else provisioned into the cache on first use."""

import asyncio
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from libclash.commands.build.log import Log
from libclash.installs.resolve import network
from libclash.model.platforms import Platform, Version, dotted, host_platform
from libclash.model.pythons import host_python
from libclash.support import cache, progress
from libclash.support.errors import FetchError
from libclash.support.files import replacing

_LAYOUT_VERSION = 1


def provided(key: tuple[str, ...], fill: Callable[[Path], None]) -> Path:
    """Return a folder that `fill` has filled, now or in an earlier run.

    A prefix cannot be renamed, so each attempt has its own folder, and a pointer names the one that was finished.
    """
    home = cache.directory("tools")
    name = hashlib.sha256(repr((_LAYOUT_VERSION, host_platform(), key)).encode()).hexdigest()[:10]
    pointer = home / f"{name}.ready"
    if pointer.is_file():
        finished = pointer.read_text("utf-8", "replace")
        if finished and (home / finished).is_dir():
            return home / finished
    home.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=home))
    try:
        fill(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    with replacing(pointer) as scratch:
        scratch.write_text(folder.name, "utf-8")
    return folder


def conda_prefix(*specs: str) -> Path:
    """Return an environment for this machine, from conda-forge."""

    def install(prefix: Path) -> None:
        import rattler

        from libclash.installs.resolve import conda
        from libclash.installs.resolve.download import download

        records = conda.solve(specs, (), host_platform())
        # py-rattler's own downloads would wait for a stalled server for ever.
        for record, file in zip(records, download(list(map(conda.ref_of, records))), strict=True):
            record.url = file.absolute().as_uri()
        with progress.task(f"Installing {', '.join(specs)} from conda-forge"):
            try:
                asyncio.run(rattler.install(records, prefix, cache_dir=cache.directory("pkgs"), show_progress=False))
            except Exception as error:  # rattler's errors share no base class.
                raise FetchError(f"cannot install {', '.join(specs)}: {str(error).strip()}") from error

    return provided(("conda", *specs), install)


def unpacked(specs: tuple[str, ...], platform: Platform, names: tuple[str, ...]) -> Path:
    """Return a folder with the packages `names` of a solution for any platform, to compile and link against."""

    def unpack(folder: Path) -> None:
        from conda_package_streaming.extract import extract

        from libclash.installs.resolve import conda
        from libclash.installs.resolve.download import download

        refs = map(conda.ref_of, conda.solve(specs, (), platform))
        for file in download([ref for ref in refs if ref.name in names]):
            extract(str(file), str(folder))

    return provided(("unpacked", str(platform), *specs, *names), unpack)


def program_folders(prefix: Path) -> list[Path]:
    if sys.platform == "win32":
        return [prefix, prefix / "Scripts", prefix / "Library/bin"]
    return [prefix / "bin"]


def program(name: str, *specs: str, needs: tuple[str, ...] = ()) -> Path:
    """Take `name` from PATH if it is there with the programs that it `needs`, and else install `specs`."""
    found = shutil.which(name)
    if not found or not all(map(shutil.which, needs)):
        prefix = conda_prefix(*specs)
        found = shutil.which(name, path=os.pathsep.join(map(str, program_folders(prefix))))
        if not found:
            raise FetchError(f"{prefix} has no {name}. Delete that folder to have it installed again.")
    return Path(found).absolute()


def python(version: Version) -> Path:
    if version == host_python().version:
        return Path(sys.executable)
    prefix = conda_prefix(f"python {dotted(version)}.*")
    return prefix / ("python.exe" if sys.platform == "win32" else "bin/python")


def uv(log: Log, doing: str, *arguments: str | Path, index_url: str | None = None) -> None:
    import uv as package

    defaults = network.uv_variables() | {"UV_CACHE_DIR": str(cache.directory("uv"))}
    variables = {name: os.environ.get(name) or value for name, value in defaults.items()}
    if index_url:
        variables["UV_DEFAULT_INDEX"] = index_url  # Unlike an argument, a variable keeps its password out of the log.
    log.run(doing, [package.find_uv_bin(), *arguments, "--no-progress", "--no-python-downloads"], variables)
