"""Installing package files that are already chosen and on disk. Nothing is solved here, and no link script runs."""

import asyncio
import json
import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from libclash.installs.resolve.reader import PackageReader
from libclash.installs.resolve.uv_command import explain_failure, run_uv
from libclash.model.install_set import Target
from libclash.model.platforms import Platform, host_platform
from libclash.model.pythons import Interpreter, host_python
from libclash.packages.sources.conda import CondaPackage
from libclash.packages.sources.package import Layout
from libclash.packages.sources.wheel import Wheel
from libclash.support import cache
from libclash.support.errors import FetchError

_INTERPRETERS = ("bin/python", "bin/python3", "python.exe", "Scripts/python.exe")


def interpreter(root: Path) -> Path | None:
    return next((root / name for name in _INTERPRETERS if (root / name).is_file()), None)


def create_venv(root: Path, python: Interpreter) -> None:
    """Make a venv. A Python that this machine lacks comes from conda-forge, into a folder beside `root`."""
    command = ["venv", str(root), "--no-project", "--no-config", "--python"]
    done = run_uv([*command, sys.executable if python == host_python() else str(python)])
    if done.returncode and python != host_python():
        base = root.with_name("python")
        create_python(base, Target(host_platform(), python))
        done = run_uv([*command, str(interpreter(base))])
    if done.returncode:
        raise FetchError(f"cannot make a venv for Python {python}: {explain_failure(done)}")


def create_python(root: Path, target: Target, *more: str) -> None:
    """Make a prefix with conda-forge's Python for a target, and with the packages of `more` specs."""
    from libclash.installs.resolve import conda  # Slow to import.

    create_prefix(root, [*conda.python_pins(target.python), *more], target.platform)


def create_prefix(root: Path, specs: Sequence[str], platform: Platform) -> None:
    from libclash.installs.resolve import conda  # Slow to import.

    sources = PackageReader().open_all([conda.ref_of(record) for record in conda.solve(specs, (), platform)])
    install_conda(root, [source for source in sources if isinstance(source, CondaPackage)], platform)


def install_wheels(python: Path, wheels: Sequence[Wheel]) -> None:
    command = ["pip", "install", "--python", str(python), "--no-deps", "--no-index", "--no-config"]
    # uv knows a local wheel by its path and time, so it must read again one that may have been rebuilt in place.
    command += [f"--refresh-package={wheel.name}" for wheel in wheels if not wheel.ref.is_remote]
    done = run_uv([*command, *(str(wheel.store.file().absolute()) for wheel in wheels)])
    if done.returncode:
        raise FetchError(f"cannot install the wheels: {explain_failure(done)}")


def uninstall(python: Path, names: Collection[str]) -> None:
    done = run_uv(["pip", "uninstall", "--python", str(python), "--no-config", *names])
    if done.returncode:
        raise FetchError(f"cannot uninstall {', '.join(names)}: {explain_failure(done)}")


def unpack_wheel(root: Path, wheel: Wheel, layout: Layout) -> None:
    """Put a wheel's files in their places. uv cannot install for a Python that it cannot start."""
    with zipfile.ZipFile(wheel.store.file()) as archive:
        for member in archive.infolist():
            place = Path(os.path.normpath(root / wheel.installed_path(member.filename, layout)))
            if not place.is_relative_to(root):
                raise FetchError(f"cannot install {wheel.path.name}: {member.filename} lies outside the environment")
            if not member.is_dir():
                place.parent.mkdir(parents=True, exist_ok=True)
                place.unlink(missing_ok=True)  # It may be a link to a file of the cache.
                with archive.open(member) as content, place.open("wb") as file:
                    shutil.copyfileobj(content, file)
                place.chmod(0o755)


def install_conda(root: Path, packages: Sequence[CondaPackage], platform: Platform) -> None:
    """Add packages to those that `root` holds."""
    import rattler

    try:
        present = [rattler.PrefixRecord.from_path(path) for path in (root / "conda-meta").glob("*.json")]
        records: list[rattler.RepoDataRecord] = [*present]
        with tempfile.TemporaryDirectory() as folder:
            for package in packages:
                index = Path(folder, "index.json")
                path = package.store.file().absolute()
                index.write_text(json.dumps(package.index), encoding="utf-8")
                record = rattler.PackageRecord.from_index_json(index, path.stat().st_size, package.store.sha256)
                records.append(rattler.RepoDataRecord(record, path.name, path.as_uri(), path.parent.as_uri()))
        installing = rattler.install(
            records,
            root,
            cache_dir=cache.directory("pkgs"),
            installed_packages=present,
            platform=_rattler_platform(platform),
            execute_link_scripts=False,
            show_progress=False,
        )
        asyncio.run(installing)
    except Exception as error:  # rattler's errors share no base class.
        raise FetchError(f"cannot install the conda packages: {str(error).strip()}") from error


def _rattler_platform(platform: Platform) -> Any:
    import rattler

    return (getattr(rattler, "Subdir", None) or rattler.Platform)(platform.subdir)  # Older releases have the second.
