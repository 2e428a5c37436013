"""Running on the machine that is described: inside its root, or on its processor."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from libclash.engine.analysis import Analysis
from libclash.installs.envs.launchers import Launcher
from libclash.installs.envs.make import Installed
from libclash.installs.envs.sandbox import Sandbox
from libclash.knowledge import processors, systems
from libclash.model.machine import CpuLevel
from libclash.model.platforms import OS, host_platform
from libclash.model.results import Skipped


class Processor(Launcher):
    """This machine's own system, on an emulated processor of a lower level."""

    emulator = "qemu"
    is_direct = False

    def __init__(self, program: str, level: CpuLevel) -> None:
        self._words = [program, "-cpu", processors.QEMU_MODELS[level]]

    def command(self, program: Sequence[str], scratch: Path | None = None) -> list[str]:
        return [*self._words, *program]


def launched(environment: Installed, analysis: Analysis, skipped: list[Skipped], *, emulate: bool) -> Installed:
    """Return the environment on the described machine. What of that cannot be had is added to `skipped`."""
    machine = analysis.scene.request.machine
    launcher = environment.launcher
    if machine.image:
        sandbox = _sandbox(environment, analysis)
        if isinstance(sandbox, str):
            skipped.append(Skipped(f"the runs inside {machine.image}", f"{sandbox}. They ran outside it"))
        else:
            launcher = sandbox
    if machine.cpu and analysis.assembly.layout.platform.machine == "x86_64":
        is_free = launcher.is_direct and host_platform().os is OS.LINUX
        processor = _processor(machine.cpu, emulate=emulate, is_free=is_free)
        if isinstance(processor, str):
            skipped.append(Skipped(f"the runs on an {machine.cpu} processor", processor))
        else:
            launcher = processor
    return replace(environment, launcher=launcher)


def _sandbox(environment: Installed, analysis: Analysis) -> Sandbox | str:
    """Return the sandbox, or why there is none."""
    scene = analysis.scene
    if not environment.launcher.is_direct:
        return "only a root of this machine's platform can be entered"
    if not shutil.which("bwrap"):
        return "that needs `bwrap`. On Debian and Ubuntu: apt install bubblewrap"
    assert scene.system.files
    links = (link for process in scene.processes for link in process.links)
    asked = {link.request for link in links if link.requester is None or link.requester.path in scene.prefix.owners}
    python = scene.prefix.layout.python.program_name
    asked = {name for name in asked if not systems.is_libpython(name, python)}
    sandbox = Sandbox(scene.system.files.root(), environment, scene.prefix.layout.target, asked)
    why = sandbox.obstacle(environment.python)
    return f"Python does not start there ({why})" if why else sandbox


def _processor(level: CpuLevel, *, emulate: bool, is_free: bool) -> Processor | str:
    """Return the emulated processor, or why there is none. `is_free` says that no other launcher is in use."""
    program = shutil.which("qemu-x86_64") or shutil.which("qemu-x86_64-static")
    if level not in processors.QEMU_MODELS:
        return f"qemu does not emulate {processors.ADDITIONS[level]}, so they used this machine's"
    if not is_free:
        return "a processor is emulated only on Linux, and not inside a root or another emulator"
    if not emulate:
        return "they used this machine's. --emulate runs them under qemu"
    if program is None:
        return "--emulate needs `qemu-x86_64`. On Debian and Ubuntu: apt install qemu-user"
    return Processor(program, level)
