"""`check` beside its peers, as medians of runs made side by side with an empty cache."""

import compileall
import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from helpers import live, native, packages, real  # noqa: E402

RUNS = 5
LIBCLASH = [sys.executable, "-m", "libclash"]


def compile_bytecode():
    """As pip does on install. uv does not, and under PYTHONDONTWRITEBYTECODE every run would compile again."""
    for folder in (ROOT / "validator", sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2)


def measure(command, cache=None):
    """Seconds and peak megabytes of one run."""
    with tempfile.TemporaryDirectory() as empty:
        environment, start = os.environ | {"LIBCLASH_CACHE": str(cache or empty)}, time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        # Away from this project, whose own settings would be read.
        child = subprocess.Popen(command, cwd=tempfile.gettempdir(), env=environment, **quiet)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode not in (0, 1):
            sys.exit(f"{command} exited {child.returncode}")
        return time.perf_counter() - start, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def medians(*commands, runs=RUNS, cache=None):
    rounds = [[measure(command, cache) for command in commands] for _ in range(runs)]
    return [tuple(map(statistics.median, zip(*column, strict=True))) for column in zip(*rounds, strict=True)]


def linux_torch():
    """The CPU build is not on the default index: TORCH_CPU_WHEEL names the file, or pip's own settings find it."""
    if given := os.environ.get("TORCH_CPU_WHEEL"):
        return Path(given).absolute()
    try:
        return real.wheel("torch-2.13.0+cpu-cp311-cp311-manylinux_2_28_x86_64.whl")
    except subprocess.CalledProcessError:
        print("skipped the Linux torch wheel: set TORCH_CPU_WHEEL to torch 2.13.0's CPU build")
        return None


def wheels():
    for wheel in filter(None, (real.wheel("torch-2.3.1-cp311-none-macosx_11_0_arm64.whl"), linux_torch())):
        (yardstick, _), (seconds, peak) = medians(
            [sys.executable, "-m", "zipfile", "-t", wheel], [*LIBCLASH, "check", wheel]
        )
        print(
            f"{wheel.name}: {seconds:.2f} s, {seconds / yardstick:.2f}x zipfile -t ({yardstick:.2f} s), {peak:.0f} MB"
        )
        if "linux" in wheel.name:
            peer, _ = measure([real.venv("auditwheel") / "bin/auditwheel", "show", wheel])
            print(f"  auditwheel show, one run: {peer:.1f} s, so {peer / seconds:.1f}x faster")


def environment():
    venv = real.venv(*live.POPULAR)
    command = [*LIBCLASH, "check", venv]
    ((cold, peak),) = medians(command, runs=3)
    print(f"an environment of {len(live.POPULAR)} native packages: {cold:.1f} s, {peak:.0f} MB")
    compileall.compile_dir(venv / "lib", quiet=2, workers=0)
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"LIBCLASH_CACHE": cache}
        done = subprocess.run([*command, "--format", "json"], capture_output=True, env=environment)
        modules = dict.fromkeys(name for order in json.loads(done.stdout)["orders"] for name in order["imports"])
        importing = [venv / "bin/python", "-c", f"import {', '.join(modules)}"]
        (warm, _), (peer, _) = medians(command, importing, cache=cache)
    print(f"  again: {warm:.2f} s, {warm / peer:.2f}x importing its {len(modules)} modules once ({peer:.2f} s)")


def scaling(folder):
    core = native.elf(folder / "core", "void PyInit__core(void) {}")

    def made(count, members):
        for name in (f"p{index}" for index in range(count)):
            files = {f"{name}/m{index}.py": f"x = {index}" for index in range(members)}
            files |= {f"{name}/__init__.py": "\n".join(f"from . import m{index}" for index in range(members))}
            packages.wheel(folder / f"{count}x{members}", name, files | {f"{name}/_core.so": core})
        return [*LIBCLASH, "check", folder / f"{count}x{members}"]

    for what, small, large in (("packages", (50, 20), (500, 20)), ("members", (1, 2000), (1, 20_000))):
        (few, _), (many, _) = medians(made(*small), made(*large), runs=3)
        print(f"ten times the {what}: {few:.2f} s -> {many:.2f} s, {many / few:.1f}x")


def readers(folder):
    """Why the readers are our own."""
    import lief

    from libclash.packages import binaries

    with zipfile.ZipFile(real.wheel("torch-2.3.1-cp311-none-macosx_11_0_arm64.whl")) as archive:
        path = Path(archive.extract("torch/lib/libtorch_cpu.dylib", folder))
    start = time.perf_counter()
    with path.open("rb") as stream:
        binaries.parse(stream, stream.seek(0, io.SEEK_END))
    ours, start = time.perf_counter() - start, time.perf_counter()
    lief.MachO.parse(str(path))
    print(f"libtorch_cpu.dylib: our reader {ours:.2f} s with page hashes, LIEF {time.perf_counter() - start:.2f} s")


def main():
    # An installed package has its bytecode, and an editable one may not.
    compile_bytecode()
    ((seconds, _),) = medians([*LIBCLASH, "--help"], runs=11)
    print(f"libclash --help: {seconds:.3f} s")
    wheels()
    environment()
    folder = Path(tempfile.mkdtemp())
    scaling(folder)
    readers(folder)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
