"""Running an environment inside another machine's root, with bubblewrap."""

import hashlib
import os
import subprocess
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from libclash.installs.envs import make
from libclash.installs.envs.launchers import Launcher
from libclash.knowledge import systems
from libclash.model.install_set import Target
from libclash.packages.sources.system_files import HostFiles, SystemFiles
from libclash.packages.systems import linux
from libclash.packages.systems.image import Image
from libclash.support import cache
from libclash.support.errors import FetchError

_OWN = "/.libclash"
"""Where this machine's Python lies, if the root has none."""
_PYTHON_FOLDERS = ("/usr/local/bin", "/usr/bin", "/opt/conda/bin")
_NOT_FROM_THE_ROOT = ("/dev", "/proc", "/sys", "/tmp")
_START_SECONDS = 60
# bubblewrap exits with 128 + N when signal N ends its child. A run is judged by its signal.
_PASS_ON_THE_SIGNAL = '"$@"; s=$?; if [ $s -gt 128 ] && [ $s -lt 160 ]; then kill -$((s - 128)) $$; fi; exit $s'


class Sandbox(Launcher):
    """The root is read-only, and of this machine's files only the environment and the working directory are seen."""

    is_direct = False

    def __init__(self, files: SystemFiles, environment: make.Installed, target: Target, asked: Collection[str]) -> None:
        """`asked` are the libraries that the packages ask for. Those must come from the root alone."""
        root = _unpacked(files) if isinstance(files, Image) else files.path.resolve()
        places = [str(path) for path in (environment.root, *environment.import_path)]
        if files.real(os.getcwd()) is None:
            places.insert(0, os.getcwd())
        library_path = files.variable("LD_LIBRARY_PATH")
        words = ["bwrap", "--die-with-parent", *_mirrored(root, "", places)]
        words += ["--dev-bind", "/dev", "/dev", "--bind", "/proc", "/proc", "--ro-bind-try", "/sys", "/sys"]
        words += ["--tmpfs", "/tmp", "--setenv", "HOME", "/tmp", "--setenv", "TMPDIR", "/tmp"]
        for place in places:
            words += ["--ro-bind", place, place]
        if not environment.is_conda:
            name = target.python.program_name
            python = next(filter(None, (files.file(f"{folder}/{name}") for folder in _PYTHON_FOLDERS)), None)
            if python is None:
                python = f"{_OWN}/bin/{name}"
                words += _lent_python(environment.python.resolve(), files, target, asked)
                library_path = f"{library_path}:{_OWN}/lib".lstrip(":")
            words += _venv_on(environment, python)
        self._words = [*words, "--setenv", "LD_LIBRARY_PATH", library_path, "--unsetenv", "LD_PRELOAD"]

    def command(self, program: Sequence[str], scratch: Path | None = None) -> list[str]:
        if scratch is None:
            return [*self._words, *program]
        return ["sh", "-c", _PASS_ON_THE_SIGNAL, "sh", *self._words, "--bind", str(scratch), str(scratch), *program]

    def obstacle(self, python: Path) -> str | None:
        """Return why Python does not start in it. Many containers allow no bubblewrap, for one."""
        command = self.command([str(python), "-I", "-c", "pass"])
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_START_SECONDS)
        except (OSError, subprocess.SubprocessError) as error:
            return str(error)
        return (done.stderr.strip().splitlines() or ["it fails"])[-1] if done.returncode else None


def _unpacked(image: Image) -> Path:
    def unpack(folder: Path) -> None:
        folder.mkdir()
        try:
            image.unpack(folder)
        except OSError as error:
            raise FetchError(f"cannot unpack {image.path}: {error}") from error

    return make.cached(("image", image.fingerprint), unpack)


def _mirrored(root: Path, folder: str, places: list[str]) -> Iterator[str]:
    """Bind the root piece by piece. A read-only folder takes no mount point, so those above one are made anew."""
    for entry in sorted(os.scandir(f"{root}{folder}"), key=lambda entry: entry.name):
        inside = f"{folder}/{entry.name}"
        if inside in _NOT_FROM_THE_ROOT or inside in places:
            continue
        if any(place.startswith(inside + "/") for place in places):
            yield from _mirrored(root, inside, places) if entry.is_dir(follow_symlinks=False) else ()
        elif entry.is_symlink():
            yield from ("--symlink", os.readlink(entry), inside)
        else:
            yield from ("--ro-bind", entry.path, inside)


def _venv_on(environment: make.Installed, python: str) -> list[str]:
    """Return the mounts that put a venv on another Python of the same version."""
    text = f"home = {os.path.dirname(python)}\ninclude-system-site-packages = false\n"
    settings = cache.directory("sandbox") / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.cfg"
    if not settings.exists():
        settings.write_text(text, encoding="utf-8")
    programs = environment.python.parent
    return [
        *("--tmpfs", str(programs), "--symlink", python, str(environment.python)),
        *("--ro-bind", str(settings), str(environment.root / "pyvenv.cfg")),
    ]


def _lent_python(python: Path, files: SystemFiles, target: Target, asked: Collection[str]) -> Iterator[str]:
    """Yield the mounts for this machine's Python, with the libraries that the root lacks and that only Python needs."""
    name = target.python.program_name
    standard = python.parents[1] / "lib" / name
    yield from ("--ro-bind", str(python), f"{_OWN}/bin/{name}", "--ro-bind", str(standard), f"{_OWN}/lib/{name}")
    host = HostFiles()
    pending = [str(python), *map(str, standard.glob("lib-dynload/*.so"))]
    seen = set(asked)
    for path in pending:
        native = host.facts(path).native
        for library in (needed.name for binary in (native.slices if native else ()) for needed in binary.dependencies):
            if library in seen or systems.GLIBC.fullmatch(library):
                continue
            seen.add(library)
            if any(map(files.file, linux.candidates(files, target.platform, library))):
                continue
            places = [str(standard.parent / library), *linux.candidates(host, target.platform, library)]
            found = next(filter(None, map(host.file, places)), None)
            if found:
                pending.append(found)
                yield from ("--ro-bind", found, f"{_OWN}/lib/{library}")
    host.save()
