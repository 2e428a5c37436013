"""Packages -> an environment that can run them: the one given, a copy of it with more packages, or a new one."""

import contextlib
import hashlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from libclash import cache, progress
from libclash.envs import clone, install
from libclash.errors import FetchError, TargetError
from libclash.sources.conda import CondaPackage
from libclash.sources.environment import Environment
from libclash.sources.overlay import overlay
from libclash.sources.package import Form, Layout, Source
from libclash.sources.wheel import Wheel

_FORMAT = 1
_READY = "ready"
_KEPT = 12
_IN_USE_SECONDS = 6 * 3600


@dataclass(frozen=True)
class Installed:
    root: Path
    python: Path
    ours: bool
    """It is in the cache, so writing to it harms nobody."""
    import_path: tuple[Path, ...] = ()
    """Folders of modules that are no part of it."""

    def variables(self) -> dict[str, str]:
        """What activation sets, short of running its scripts."""
        conda = (self.root / "conda-meta").is_dir()
        windows = ("", "Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts") if conda else ("Scripts",)
        folders = [str(self.root / name) for name in (windows if sys.platform == "win32" else ("bin",))]
        path = os.pathsep.join([*folders, os.environ.get("PATH", os.defpath)])
        return {"PATH": path, "CONDA_PREFIX" if conda else "VIRTUAL_ENV": str(self.root)}


def is_usable(source: Source) -> bool:
    """A jar, a tarball or a lone binary has no place in an environment."""
    return isinstance(source, Wheel | CondaPackage) or source.path.is_dir()


def make(layout: Layout, sources: Sequence[Source]) -> Installed:
    """No source is ever changed."""
    base = next((one for one in sources if isinstance(one, Environment) and layout.site_packages), None)
    files = [source for source in sources if isinstance(source, Wheel | CondaPackage)]
    folders = tuple(_import_root(one, layout) for one in sources if one is not base and one.path.is_dir())
    given = Path(os.path.realpath(base.path)) if base else None
    if given and not files:
        return Installed(given, _python_of(given), False, folders)

    def build(root: Path) -> None:
        if base and given:
            clone.clone(given, root, _displaced(base, files, layout))
        elif not layout.conda:
            install.create_venv(root, layout.python)
        if packages := [source for source in files if isinstance(source, CondaPackage)]:
            install.install_conda(root, packages)
        if wheels := [source.store.file() for source in files if isinstance(source, Wheel)]:
            install.install_wheels(_python_of(root), wheels)

    origin = clone.fingerprint(given) if given else "conda" if layout.conda else sys.base_prefix
    root = _cached((layout.group, origin, sorted(source.store.sha256 for source in files)), build)
    return Installed(root, _python_of(root), True, folders)


def _import_root(source: Source, layout: Layout) -> Path:
    """A loose folder's `import_root` starts with the folder's own name. A bare site-packages has none."""
    folder = source.path.resolve()
    inner = None if isinstance(source, Environment) else source.packages(layout)[0].import_root
    return folder if inner is None else folder.parent / inner


def _python_of(root: Path) -> Path:
    if python := install.interpreter(root):
        return python
    raise TargetError(f"{root} has no Python interpreter")


def _displaced(base: Environment, files: Sequence[Source], layout: Layout) -> set[str]:
    """The paths of the environment that the new packages replace or write over."""
    after = overlay([base, *files], (), layout)
    kept = {(one.name, one.manifest) for one in after if one.form in (Form.INSTALLED, Form.BUILDING)}
    gone = [one for one in base.packages(layout) if (one.name, one.manifest) not in kept]
    new = [one for one in after if one.form in (Form.WHEEL, Form.CONDA)]
    return {path for one in (*gone, *new) for path in (*one.files, *one.links)} | {one.manifest for one in gone}


def _cached(identity: object, build: Callable[[Path], None]) -> Path:
    """A prefix cannot be moved, so each is built under a name of its own and marked when whole. That needs no lock."""
    home = cache.directory("envs")
    key = hashlib.sha256(repr((_FORMAT, identity)).encode()).hexdigest()[:16]
    for mark in home.glob(f"{key}-*/{_READY}"):
        if install.interpreter(mark.parent / "env"):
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
        for used, folder in sorted(((one.stat().st_mtime, one) for one in home.iterdir()), reverse=True)[_KEPT:]:
            if used < time.time() - _IN_USE_SECONDS:
                (folder / _READY).unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)
