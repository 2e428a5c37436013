"""How `audit` grows with a generated channel, and what a second worker gains. Each run starts with nothing cached."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from helpers import channel


def timed_audit(folder, expected, workers):
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "libclash", "audit", "-o", f"{scratch}/out", "--conda", "*"]
        command += ["--channel", folder, "--platform", "linux-64", "-j", str(workers), "--format", "json"]
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, env=os.environ | {"LIBCLASH_CACHE": f"{scratch}/cache"})
        seconds = time.perf_counter() - start
    if channel.broken_by_culprit(json.loads(done.stdout)) != expected:
        sys.exit(f"the audit of {folder} is wrong")
    return seconds


def measure(exports):
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        few = timed_audit(small, channel.generate(small, 200, exports), workers=2)
        faults = channel.generate(large, 2000, exports)
        many = timed_audit(large, faults, workers=2)
        print(f"  200 packages: {few:.1f} s; 2,000: {many:.1f} s, {many / few:.1f}x", flush=True)
        alone = timed_audit(large, faults, workers=1)
        print(f"  2,000 on one worker: {alone:.1f} s, so two are {alone / many:.2f}x as fast")


def main():
    # Packages that are all but empty show what Dask itself costs.
    for exports in (5000, 0):
        print(f"Each package is a library with {exports + 1} functions", flush=True)
        measure(exports)


if __name__ == "__main__":
    main()
