"""What `smoke` adds to each run, beside the same Python started by hand. The target is under 0.2 s."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS, ROUNDS = 40, 3
TARGET_SECONDS = 0.2
# A native module, so that the loader's trace has something in it.
MODULE = "decimal"


def seconds(*command: str | Path) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        python = Path(folder, "Scripts/python.exe" if sys.platform == "win32" else "bin/python")
        by_hand = seconds(python, "-I", "-c", f"import {MODULE}")
        smoke = (sys.executable, "-m", "libclash", "smoke", folder, "--order", MODULE, "--jobs", "1", "--repeat")
        one, many = seconds(*smoke, "1"), seconds(*smoke, str(1 + RUNS))
    each = (many - one) / RUNS
    print(f"python -c 'import {MODULE}'  {by_hand:.3f} s")
    print(f"one run of smoke            {each:.3f} s  ({each / by_hand:.1f}x)")
    print(f"added to each run           {each - by_hand:.3f} s  (target: under {TARGET_SECONDS} s)")
    print(f"once for the command        {one - each:.3f} s")


if __name__ == "__main__":
    main()
