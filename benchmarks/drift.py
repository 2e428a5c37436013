"""Old releases beside today's dependencies: what a real import does, against what `check` predicts. It needs no labels.

Each package of drift.txt is taken at its newest release on a date that the seed draws from 2023 to 2025.
Usage: drift.py [SEED [NAME...]]. It needs CPython 3.11 on x86-64 Linux.
With DRIFT_KEEP=FOLDER, each environment that `check` is wrong about stays there.
"""

import collections
import datetime
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import uv

TODAY = "2026-12-01"
FIRST_DAY = datetime.date(2023, 1, 1)
DAYS = 3 * 365


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace", **options)


def installed(name, day, folder):
    """Install the release of that day beside today's dependencies. Return its pin, or None if it has no wheels."""
    wheels_only = ("--only-binary", ":all:", "--python", sys.executable)
    chosen = run(
        uv.find_uv_bin(),
        "pip",
        "compile",
        "-",
        "--no-deps",
        "--no-annotate",
        "--no-header",
        *wheels_only,
        "--exclude-newer",
        day,
        input=name,
    )
    if chosen.returncode:
        return None
    pin = chosen.stdout.strip()
    run(uv.find_uv_bin(), "venv", "--python", sys.executable, folder, check=True)
    done = run(uv.find_uv_bin(), "pip", "install", *wheels_only[:2], "--python", folder, "--exclude-newer", TODAY, pin)
    return None if done.returncode else pin


def main():
    seed, *wanted = sys.argv[1:] or ["0"]
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    counts = collections.Counter()
    for name, module in (line.split() for line in lines if not line.startswith("#")):
        if wanted and name not in wanted:
            continue
        day = FIRST_DAY + datetime.timedelta(random.Random(f"{seed} {name}").randrange(DAYS))
        with tempfile.TemporaryDirectory() as folder:
            environment = Path(folder, "env")
            pin = installed(name, day, environment)
            if pin is None:
                print(f"left out: {name} has no wheels on {day}", flush=True)
                continue
            real = run(environment / "bin/python", "-B", "-c", f"import {module}", cwd=folder)
            status = run(
                sys.executable, "-m", "libclash", "check", environment, "--order", module, cwd=folder
            ).returncode
            is_broken = real.returncode != 0
            if status != is_broken and "DRIFT_KEEP" in os.environ:
                shutil.move(environment, Path(os.environ["DRIFT_KEEP"], name))
        counts[is_broken, status == is_broken] += 1
        if status != is_broken:
            really = (real.stderr.strip().splitlines() or ["a signal"])[-1][:160] if is_broken else "it imports"
            print(f"wrong: {pin} exits {status}. Really: {really}", flush=True)
    broken, working = (counts[kind, True] + counts[kind, False] for kind in (True, False))
    print(f"{counts[True, True]} of {broken} failures caught; {counts[False, False]} of {working} working ones failed")
    return int(counts[False, False] > 0)


if __name__ == "__main__":
    sys.exit(main())
