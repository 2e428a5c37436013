"""Wheels, through the project's own PEP 517 backend."""

import os
import re
import sys
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from libclash.commands.build import bundle, cross, toolchain, tools
from libclash.commands.build.conda_packages import deliver
from libclash.commands.build.log import BuildError, Log, search_path
from libclash.commands.build.options import BuildOptions, Built
from libclash.model.platforms import OS, host_platform
from libclash.model.pythons import Interpreter, host_python
from libclash.model.request import Request
from libclash.model.results import Skipped
from libclash.support.errors import UsageError


def validate(request: Request, options: BuildOptions) -> None:
    host = host_platform()
    if request.platform not in (None, host) and (host.os, request.platform) != (OS.LINUX, cross.TARGET):
        raise UsageError(
            f"cannot build a wheel for {request.platform} on {host}. The only cross-build is {cross.TARGET} from Linux."
        )
    if host.os is OS.WINDOWS and (options.llvm_openmp or options.exclude_openmp):
        raise UsageError("--llvm-openmp and --exclude-openmp are for Linux and macOS wheels")


def build(source: Path, request: Request, options: BuildOptions, log: Log, scratch: Path) -> Built:
    platform = request.platform or host_platform()
    python = (request.python or host_python()).version
    if platform == host_platform():
        chain = toolchain.native(scratch, llvm_openmp=options.llvm_openmp)
    else:
        chain = cross.toolchain(python, request.index_url, log, scratch)
    tools.uv(
        log, "Making a build environment", "venv", "--no-project", "--python", tools.python(python), scratch / "venv"
    )
    wheel = _run_backend(source, chain, request.index_url, log, scratch)
    if chain.is_cross:
        cross.require_target(wheel)
    if wheel.stem.endswith("-any"):
        return Built((deliver(wheel, options.output),))
    if platform.os is OS.WINDOWS:
        unbundled = Skipped(f"bundling the libraries of {wheel.name}", "use delvewheel for Windows wheels")
        return Built((deliver(wheel, options.output),), (unbundled,))
    wheel = bundle.bundle(wheel, platform, chain, log, scratch, exclude_openmp=options.exclude_openmp)
    needs: tuple[str, ...] = ()
    if options.exclude_openmp:
        needs = bundle.point_at_prefix(wheel, platform, Interpreter(python), scratch)
    return Built((deliver(wheel, options.output),), needs=needs)


def _fresh_build_folders(scratch: Path) -> dict[str, str]:
    """Return variables that give backends new build folders: objects of an earlier build would end up in the wheel."""
    config = scratch / "setuptools.cfg"
    config.write_text(f"[build]\nbuild_base = {scratch / 'setuptools'}\n".replace("%", "%%"), "utf-8")
    wanted = {"DIST_EXTRA_CONFIG": str(config), "SKBUILD_BUILD_DIR": str(scratch / "cmake")}
    return {name: value for name, value in wanted.items() if name not in os.environ}


def _run_backend(source: Path, chain: toolchain.Toolchain, index_url: str | None, log: Log, scratch: Path) -> Path:
    from build import BuildBackendException, BuildException, ProjectBuilder

    programs = scratch / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
    python = programs / ("python.exe" if sys.platform == "win32" else "python")

    def backend(doing: str, variables: Mapping[str, str]) -> ProjectBuilder:
        path = {"PATH": f"{programs}{os.pathsep}{variables.get('PATH', search_path())}"}

        def runner(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
            log.run(doing, cmd, {**_fresh_build_folders(scratch), **variables, **path, **(extra_environ or {})}, cwd)

        return ProjectBuilder(source, str(python), runner)

    def install(requirements: Collection[str]) -> None:
        if requirements:
            arguments = ("pip", "install", "--python", python, "--requirement", scratch / "requirements.txt")
            (scratch / "requirements.txt").write_text("\n".join(sorted(requirements)), "utf-8")
            tools.uv(log, "Installing the build requirements", *arguments, index_url=index_url)

    try:
        with warnings.catch_warnings(action="ignore"):  # The backend's own, which pyproject-hooks repeats.
            # What the backend asks for runs on this machine, so it is asked without the target's configuration.
            asking = backend("Asking the backend for its requirements", {})
            requirements = asking.build_system_requires
            install(requirements)
            install(asking.get_requires_for_build("wheel"))
            settings = {}
            if chain.is_cross:
                cross.fetch_numpy_headers(python, index_url, log, scratch)
                if any(re.match(r"meson[-_]python", requirement) for requirement in requirements):
                    settings["setup-args"] = f"--cross-file={chain.meson_cross_file}"
            building = backend(f"Building a wheel of {source.name}", chain.compiling)
            return Path(building.build("wheel", scratch / "raw", settings))
    except BuildBackendException as error:
        if isinstance(error.exception, BuildError):
            raise error.exception from None
        raise BuildError(f"cannot build {source}: {error}") from error
    except BuildException as error:
        raise BuildError(f"cannot build {source}: {error}") from error
