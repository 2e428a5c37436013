"""Time and memory at one and ten times the size, for inputs that are large in one way. Exits 1 past a target."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil
from check import LIBCLASH, compile_bytecode

from helpers import large

MOST_MEGABYTES = 500
MOST_GROWTH = 12
"""Ten times the size may take this many times as long: in proportion, and some noise."""


class Cost(NamedTuple):
    seconds: float
    """Of processor time."""
    memory: float
    """Megabytes, at the peak of the largest process."""
    scratch: float
    """Megabytes in the temporary directory, at their peak."""


def megabytes_in(folder):
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.path.getsize(os.path.join(parent, name))
    return total / (1 << 20)


def measure(arguments, folder):
    scratch = folder / "scratch"
    scratch.mkdir()
    variables = os.environ | {"LIBCLASH_CACHE": str(folder / "cache"), "TMPDIR": str(scratch)}
    child = psutil.Popen([*LIBCLASH, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=variables)
    most_scratch = 0.0
    while child.status() != psutil.STATUS_ZOMBIE:
        most_scratch = max(most_scratch, megabytes_in(scratch))
        time.sleep(0.05)
    _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) != 1:
        sys.exit(f"libclash {arguments[0]} did not find the fault that each of these inputs has")
    memory = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return Cost(usage.ru_utime + usage.ru_stime, memory, most_scratch)


def command(case, size, folder):
    match case:
        case "fix in place, packages, a tenth refused":
            return ["fix", large.installed(large.with_refusals(folder, size), folder / "site"), "--in-place"]
        case "fix -o, wheels of 1 MB, a tenth refused":
            return ["fix", *large.with_refusals(folder, size, padding=1 << 20), "-o", folder / "out"]
        case "fix, the offset that a damaged ELF file claims":
            return ["fix", large.with_damaged_elf(folder, size), "-o", folder / "out"]
        case "check, a chain of ELF libraries":
            return ["check", large.with_chain(folder, size)]
        case "check, a chain of Mach-O libraries":
            return ["check", large.with_chain(folder, size, "macos")]
    return ["check", large.with_generated_source(folder, case.rpartition(" ")[2], size)]


CASES = {
    "fix in place, packages, a tenth refused": 300,
    "fix -o, wheels of 1 MB, a tenth refused": 30,
    "fix, the offset that a damaged ELF file claims": 200_000_000,
    "check, a chain of ELF libraries": 1500,
    "check, a chain of Mach-O libraries": 1500,
    **{f"check, bytes of generated {shape}": 1_450_000 for shape in large.SOURCES},
}


def cost_of(case, size):
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak starts at its parent's size, so the input is made in another process.
        with ProcessPoolExecutor(1) as maker:
            arguments = maker.submit(command, case, size, Path(folder)).result()
        return measure(arguments, Path(folder))


def main(words):
    compile_bytecode()
    missed = []
    for case, size in CASES.items():
        if not all(word in case for word in words):
            continue
        small = cost_of(case, size)
        big = cost_of(case, 10 * size)
        growth = big.seconds / small.seconds
        print(f"{case}: {size:,} -> {10 * size:,}")
        print(
            f"  {small.seconds:.1f} -> {big.seconds:.1f} s ({growth:.1f}x), {small.memory:.0f} -> {big.memory:.0f} MB, "
            f"scratch {small.scratch:.0f} -> {big.scratch:.0f} MB",
            flush=True,
        )
        if growth > MOST_GROWTH or max(big.memory, big.scratch) > MOST_MEGABYTES:
            missed.append(case)
    if missed:
        sys.exit(f"missed the targets: {'; '.join(missed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
