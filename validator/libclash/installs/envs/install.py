"""Installing package files that are already chosen and on disk. Nothing is solved here, and no link script runs."""

import asyncio
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from libclash.installs.resolve.reader import PackageReader
from libclash.installs.resolve.uv_command import explain_failure, run_uv
from libclash.model.platforms import host_platform
from libclash.model.pythons import Interpreter, host_python
from libclash.packages.sources.conda import CondaPackage
from libclash.support import cache
from libclash.support.errors import FetchError

_INTERPRETERS = ("python.exe", "Scripts/python.exe") if sys.platform == "win32" else ("bin/python", "bin/python3")


def interpreter(root: Path) -> Path | None:
    return next((root / name for name in _INTERPRETERS if (root / name).is_file()), None)


def create_venv(root: Path, python: Interpreter) -> None:
    """Make a venv. A Python that this machine lacks comes from conda-forge, into a folder beside `root`."""
    command = ["venv", str(root), "--no-project", "--no-config", "--python"]
    done = run_uv([*command, sys.executable if python == host_python() else str(python)])
    if done.returncode and python != host_python():
        from libclash.installs.resolve import conda

        base = root.with_name("python")
        records = conda.solve(conda.python_pins(python), (), host_platform())
        sources = PackageReader().open_all([conda.ref_of(record) for record in records])
        install_conda(base, [source for source in sources if isinstance(source, CondaPackage)])
        done = run_uv([*command, str(interpreter(base))])
    if done.returncode:
        raise FetchError(f"cannot make a venv for Python {python}: {explain_failure(done)}")


def install_wheels(python: Path, wheels: Sequence[Path]) -> None:
    # uv knows a local wheel by its path and time. --refresh makes it read one that was rebuilt in place.
    command = ["pip", "install", "--python", str(python), "--no-deps", "--no-index", "--no-config", "--refresh"]
    done = run_uv([*command, *(str(wheel.absolute()) for wheel in wheels)])
    if done.returncode:
        raise FetchError(f"cannot install the wheels: {explain_failure(done)}")


def install_conda(root: Path, packages: Sequence[CondaPackage]) -> None:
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
            execute_link_scripts=False,
            show_progress=False,
        )
        asyncio.run(installing)
    except Exception as error:  # rattler's errors share no base class.
        raise FetchError(f"cannot install the conda packages: {str(error).strip()}") from error
