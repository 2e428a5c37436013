"""Time triage on large and hostile logs, beside one regular-expression pass over the same lines.

    python benchmarks/triage.py [MEGABYTES]

Exits 1 if a log takes over 0.2 s a megabyte, if ten times the text takes over twenty times as long, or if the command
needs over 300 MB for a log of 100 MB.
"""

import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from libclash.commands.triage.triage import triage_text

CASES = Path(__file__).parent.parent / "tests" / "commands" / "triage" / "cases"
CRASH = CASES / "lldb-numpy-torch-two-libomp.txt"
SECONDS_PER_MEGABYTE = 0.2
WORST_GROWTH = 20
MOST_MEGABYTES = 300
LOGS = {
    "CI log": "2026-01-02T03:04:05.1234567Z \x1b[32m[info]\x1b[0m step 1200: loss 0.6931, 412 samples/s, lr 3e-4\n",
    "loader warnings": "W dso_loader.cc:59] dlerror: libcudart.so.11.0: cannot open shared object file: No such file\n",
    "sleeping threads": "Thread 8:\n"
    + "".join(f"{n}   libsystem_pthread.dylib \t   0x18c2a7558 _pthread_cond_wait + 1228\n" for n in range(30)),
    "fatal errors": "Fatal Python error: Aborted\n",
    "lldb frames": "frame #0: 0x104005000 libfoo.dylib`work + 4\n",
    "gdb stops": "Program received signal SIGSEGV, Segmentation fault.\n",
    "dyld errors": "dlopen(/a.so, 2): Symbol not found: _f\n",
    "every case": "".join(path.read_text() for path in sorted(CASES.glob("*.txt"))),
    "one line": "dlopen(/a/b, 'frame #1: 0x1f (((( [[[[ >>>> \\\\\\ 0x00 Thread 1 : version ",
}


def seconds(work: Callable[[], object]) -> float:
    """CPU time, so that other work on the machine counts less."""
    start = time.process_time()
    work()
    return time.process_time() - start


def measure(name: str, unit: str, megabytes: float) -> bool:
    def log(size: float) -> str:
        return f"{unit * int(size * 1e6 / len(unit))}\n```\n{CRASH.read_text()}"

    small, large = log(megabytes / 10), log(megabytes)
    if triage_text(small).cause != "duplicate-runtime":
        sys.exit(f"{name}: the crash at the end was missed")
    tenth, whole = seconds(lambda: triage_text(small)), seconds(lambda: triage_text(large))
    pattern = re.compile(r"error|fault|frame #\d+")
    peer = seconds(lambda: [line for line in large.split("\n") if pattern.findall(line)])
    print(
        f"{name:18}{whole:7.2f} s{whole / tenth:7.1f} x a tenth of it{whole / peer:7.1f} x one regex pass", flush=True
    )
    return whole <= megabytes * SECONDS_PER_MEGABYTE and whole / tenth <= WORST_GROWTH


def fits_in_memory() -> bool:
    """Run the command on 100 MB with Windows line ends and a character that makes Python's strings four times wider."""
    line = (LOGS["CI log"].replace("\n", " \N{ROCKET}\r\n")).encode()
    with tempfile.NamedTemporaryFile() as log:
        log.writelines(line for _ in range(100_000_000 // len(line)))
        log.flush()
        subprocess.run([sys.executable, "-m", "libclash", "triage", log.name], check=True, capture_output=True)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e6
    print(f"100 MB, whole command: {peak:.0f} MB at the peak")
    return peak <= MOST_MEGABYTES


def main() -> int:
    megabytes = float(sys.argv[1]) if sys.argv[1:] else 50
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "libclash", "triage", CRASH], check=True, capture_output=True)
    print(f"one report, whole command: {time.perf_counter() - start:.2f} s")
    held = [fits_in_memory()]
    print(f"{megabytes:g} MB of:")
    held += [measure(name, unit, megabytes) for name, unit in LOGS.items()]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
