"""Packages -> an environment that can run them: the one given, a copy of it with more packages, or a new one."""

import contextlib
import functools
import hashlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from libclash.installs.envs import activation, clone, emulators, install
from libclash.installs.envs.launchers import Launcher
from libclash.knowledge.runtimes import MASKING_VARIABLE
from libclash.knowledge.systems import CONDA_DLL_FOLDERS
from libclash.model.platforms import OS, host_platform
from libclash.packages.sources.conda import CondaPackage
from libclash.packages.sources.environment import SITE_PATTERNS, Environment
from libclash.packages.sources.overlay import overlay
from libclash.packages.sources.package import Form, Layout, Source
from libclash.packages.sources.wheel import Wheel
from libclash.support import cache, progress
from libclash.support.errors import FetchError, TargetError

_FORMAT = 1
_READY = "ready"
_KEPT = 12
_SYSROOT_GLIBC = "2.34"
_IN_USE_SECONDS = 6 * 3600


@dataclass(frozen=True)
class Installed:
    root: Path
    python: Path
    ours: bool
    """It is in the cache, so writing to it harms nobody."""
    import_path: tuple[Path, ...] = ()
    """Folders of modules that are no part of it."""
    activated: activation.Changes = field(default_factory=dict)
    """What its activation scripts change."""
    launcher: Launcher = field(default_factory=Launcher)

    @property
    def is_conda(self) -> bool:
        return (self.root / "conda-meta").is_dir()

    @functools.cached_property
    def has_bytecode(self) -> bool:
        """Whether its installer compiled the packages. uv does not, and each run would then compile them again."""
        packages = [init.parent for site in SITE_PATTERNS for init in self.root.glob(f"{site}/*/__init__.py")]
        return all((package / "__pycache__").is_dir() for package in packages)

    def variables(self) -> dict[str, str]:
        """Return what activation sets, short of running its scripts."""
        folders: tuple[str, ...] = ("bin",)
        if sys.platform == "win32":
            folders = ("", *CONDA_DLL_FOLDERS) if self.is_conda else ("Scripts",)
        path = os.pathsep.join([*(str(self.root / name) for name in folders), os.environ.get("PATH", os.defpath)])
        root_variable = "CONDA_PREFIX" if self.is_conda else "VIRTUAL_ENV"
        return {"PATH": path, root_variable: str(self.root)}


def is_usable(source: Source) -> bool:
    """Whether a source has a place in an environment. A jar, a tarball or a lone binary has none."""
    return isinstance(source, Wheel | CondaPackage) or source.path.is_dir()


class Workbench:
    """One environment in a scratch folder, for one set after another. Only the wheels that differ are replaced."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve() / "bench"
        self._foundation: object = None
        self._wheels: dict[str, str] = {}
        """The SHA-256 of each, by name."""

    def holding(self, layout: Layout, base: Environment | None, files: Sequence[Wheel | CondaPackage]) -> Path:
        root = self._folder / "env"
        wheels = {source.name: source for source in files if isinstance(source, Wheel)}
        foundation = layout, sorted(source.store.sha256 for source in files if isinstance(source, CondaPackage))
        gone = self._wheels.keys() - wheels.keys()
        # Taking a wheel out would not bring back what it replaced.
        can_change = layout.platform == host_platform() and not (gone and (base or layout.conda))
        is_reused = can_change and foundation == self._foundation
        self._foundation = None  # Until it is whole again.
        with progress.task("Making an environment"):
            if is_reused:
                changed = [wheel for name, wheel in wheels.items() if self._wheels.get(name) != wheel.store.sha256]
                if gone:
                    install.uninstall(_python_of(root), gone)
                if changed:
                    install.install_wheels(_python_of(root), changed)
            else:
                shutil.rmtree(self._folder, ignore_errors=True)
                self._folder.mkdir()
                _build(root, layout, base, files)
        self._foundation = foundation
        self._wheels = {name: wheel.store.sha256 for name, wheel in wheels.items()}
        return root


def make(layout: Layout, sources: Sequence[Source], bench: Workbench | None = None) -> Installed:
    """Return an environment that holds the sources, activated as a user's shell would. No source is ever changed.

    A new environment is kept in the cache, unless it is made on a `bench`. One for another platform has its emulator.
    """
    environment = _installed(layout, sources, bench)
    if layout.platform != host_platform():
        return replace(environment, launcher=_emulator(layout, environment.root))
    if not environment.is_conda:
        return environment
    # What the scripts set must show as a change, even if the caller has it set too.
    inherited = {name: value for name, value in os.environ.items() if name not in (MASKING_VARIABLE, "PYTHONPATH")}
    changes = activation.activate(environment.root, environment.python, inherited | environment.variables())
    # The runs are isolated from the caller's PYTHONPATH, and so must be given that of the scripts.
    python_path = filter(None, (changes.get("PYTHONPATH") or "").split(os.pathsep))
    return replace(environment, activated=changes, import_path=(*environment.import_path, *map(Path, python_path)))


def _emulator(layout: Layout, root: Path) -> Launcher:
    platform = layout.platform
    if platform.os is OS.WINDOWS:
        wine = emulators.Wine(root)
        wine.set_up()
        return wine
    spec = f"sysroot_{platform.subdir} >={_SYSROOT_GLIBC}"
    prefix = cached(spec, lambda prefix: install.create_prefix(prefix, [spec], platform))
    return emulators.Qemu(platform, next(prefix.glob("*-conda-linux-gnu/sysroot")))


def _installed(layout: Layout, sources: Sequence[Source], bench: Workbench | None) -> Installed:
    base = None
    if layout.site_packages:
        base = next((source for source in sources if isinstance(source, Environment)), None)
    files = [source for source in sources if isinstance(source, Wheel | CondaPackage)]
    folders = tuple(_import_root(source, layout) for source in sources if source is not base and source.path.is_dir())
    if base and not files:
        root = _real_path(base)
        return Installed(root, _python_of(root), ours=False, import_path=folders)
    if bench:
        root = bench.holding(layout, base, files)
    else:
        identity = layout.group, _origin(layout, base), sorted(source.store.sha256 for source in files)
        root = cached(identity, lambda root: _build(root, layout, base, files))
    return Installed(root, _python_of(root), ours=True, import_path=folders)


def _real_path(environment: Environment) -> Path:
    return Path(os.path.realpath(environment.path))


def _origin(layout: Layout, base: Environment | None) -> str:
    """Return what a new environment starts from, as a part of its name in the cache."""
    if base:
        return clone.fingerprint(_real_path(base))
    return "conda" if layout.conda else sys.base_prefix


def _build(root: Path, layout: Layout, base: Environment | None, files: Sequence[Wheel | CondaPackage]) -> None:
    is_foreign = layout.platform != host_platform()
    if base:
        clone.clone(_real_path(base), root, _displaced(base, files, layout))
    elif is_foreign and not layout.conda:
        # A wheel for Linux counts on the system for the C++ runtime.
        install.create_python(root, layout.target, *(["libstdcxx"] if layout.platform.os is OS.LINUX else []))
    elif not layout.conda:
        install.create_venv(root, layout.python)
    conda_packages = [source for source in files if isinstance(source, CondaPackage)]
    if conda_packages:
        install.install_conda(root, conda_packages, layout.platform)
    wheels = [source for source in files if isinstance(source, Wheel)]
    if is_foreign:
        for wheel in wheels:
            install.unpack_wheel(root, wheel, layout)
    elif wheels:
        install.install_wheels(_python_of(root), wheels)


def _import_root(source: Source, layout: Layout) -> Path:
    """Return the folder to put on sys.path for a bare site-packages, or for a loose tree of modules."""
    folder = source.path.resolve()
    if isinstance(source, Environment):
        return folder
    inner = source.packages(layout)[0].import_root  # It starts with the folder's own name.
    return folder if inner is None else folder.parent / inner


def _python_of(root: Path) -> Path:
    python = install.interpreter(root)
    if python is None:
        raise TargetError(f"{root} has no Python interpreter")
    return python


def _displaced(base: Environment, files: Sequence[Source], layout: Layout) -> set[str]:
    """Return the paths of the environment that the new packages replace or write over."""
    after = overlay([base, *files], (), layout)
    kept = {(package.name, package.manifest) for package in after if package.form in (Form.INSTALLED, Form.BUILDING)}
    gone = [package for package in base.packages(layout) if (package.name, package.manifest) not in kept]
    new = [package for package in after if package.form in (Form.WHEEL, Form.CONDA)]
    displaced = {package.manifest for package in gone}
    for package in (*gone, *new):
        displaced.update(package.files, package.links)
    return displaced


def cached(identity: object, build: Callable[[Path], None]) -> Path:
    """Return the cached environment of this identity, building it if there is none.

    A prefix cannot be moved, so each is built under a name of its own and marked when whole. That needs no lock.
    """
    home = cache.directory("envs")
    key = hashlib.sha256(repr((_FORMAT, identity)).encode()).hexdigest()[:16]
    for mark in home.glob(f"{key}-*/{_READY}"):
        # A venv is of no use once its Python is gone.
        is_venv = (mark.parent / "env/pyvenv.cfg").exists()
        if install.interpreter(mark.parent / "env") if is_venv else (mark.parent / "env").is_dir():
            cache.touch(mark.parent)
            return mark.parent.resolve() / "env"
    try:
        home.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{key}-", dir=home)).resolve()
    except OSError as error:
        raise FetchError(f"cannot write to {home}: {error.strerror}. LIBCLASH_CACHE moves the cache.") from error
    try:
        with progress.task("Making an environment"):
            build(folder / "env")
        (folder / _READY).touch()
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    _prune(home)
    return folder / "env"


def _prune(home: Path) -> None:
    with contextlib.suppress(OSError):
        latest_first = sorted(((folder.stat().st_mtime, folder) for folder in home.iterdir()), reverse=True)
        for last_used, folder in latest_first[_KEPT:]:
            if last_used < time.time() - _IN_USE_SECONDS:
                (folder / _READY).unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)
