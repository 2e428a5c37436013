"""`check` of a lock of 24 native packages, cold, unchanged, with one package moved, and from facts.

Each figure is a ratio to a peer of the same run. With `torch`, the lock is of torch and its CUDA wheels, and only the
shared facts are tried: they must give the same JSON as the wheels, with no download.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import uv
from check import LIBCLASH, compile_bytecode

PACKAGES = """
    numpy scipy pandas scikit-learn pillow matplotlib pyarrow opencv-python-headless numba lightgbm faiss-cpu h5py
    cryptography lxml grpcio shapely pyzmq psycopg2-binary onnxruntime duckdb av netCDF4 rasterio polars
"""
PLATFORMS = ["--platform=linux-64", "--platform=osx-arm64", "--platform=win-64"]
MOVED = "six<1.17"
UV = uv.find_uv_bin()


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak of the largest process."""
    output: bytes


def measure(command, folder, **variables):
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, env=os.environ | variables, stdout=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode not in (0, 1):
            sys.exit(f"{command} exited {child.returncode}")
        output.seek(0)
        megabytes = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
        return Cost(seconds, usage.ru_utime + usage.ru_stime, megabytes, output.read())


def lock(folder, requirements):
    command = [UV, "pip", "compile", "-", "--universal", "--python-version=3.11", "--quiet", "-o", "pylock.toml"]
    subprocess.run(command, input="\n".join(requirements), text=True, cwd=folder, check=True)


def check(folder, cache, *options):
    command = [*LIBCLASH, "check", "pylock.toml", "--python=3.11", "--format=json", *options]
    return measure(command, folder, LIBCLASH_CACHE=str(folder / cache))


def show(title, cost, peer, target):
    ratio = cost.seconds / peer.seconds
    print(
        f"{title}: {ratio:.3f}x (target {target}x); {cost.seconds:.1f} s against {peer.seconds:.1f} s; "
        f"{cost.cpu_seconds:.1f} s of CPU time against {peer.cpu_seconds:.1f} s; {cost.megabytes:.0f} MB",
        flush=True,
    )
    return ratio <= target


def from_facts(folder, cache, cold, platforms):
    shared = check(folder, "empty", "--facts", folder / cache / "facts", *platforms)
    downloads = len(list((folder / "empty").glob("downloads/*/*")))
    size = sum(entry.stat().st_size for entry in (folder / cache / "facts").iterdir()) >> 20
    is_same = json.loads(shared.output) == json.loads(cold.output)
    print(f"from {size} MB of facts: {downloads} downloads; the same JSON: {is_same}; {shared.seconds:.1f} s")
    return is_same and not downloads


def native_packages(folder):
    lock(folder, PACKAGES.split())
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, "venv"], cwd=folder, check=True)
    install = [UV, "pip", "install", "--quiet", "--python", "venv", "-r", "pylock.toml"]
    installing = measure(install, folder, UV_CACHE_DIR=str(folder / "uv"))
    holds = [show("linux-64, cold, against uv", check(folder, "one", PLATFORMS[0]), installing, 1.5)]
    cold = check(folder, "three", *PLATFORMS)
    print(f"three platforms, cold: {cold.seconds:.1f} s, {cold.megabytes:.0f} MB (target 450 MB)", flush=True)
    unchanged = check(folder, "three", *PLATFORMS)
    assert unchanged.output == cold.output
    holds += [cold.megabytes <= 450, show("unchanged, against cold", unchanged, cold, 0.02)]
    holds.append(from_facts(folder, "three", cold, PLATFORMS))
    lock(folder, [*PACKAGES.split(), MOVED])
    moved = check(folder, "three", *PLATFORMS)
    assert re.search(rb'"version": "1\.16\.0"', moved.output)
    return [*holds, show("one small package moved, against cold", moved, cold, 0.08)]


def torch(folder):
    lock(folder, ["torch==2.8.0"])
    return [from_facts(folder, "cold", check(folder, "cold", PLATFORMS[0]), PLATFORMS[:1])]


def main():
    compile_bytecode()
    with tempfile.TemporaryDirectory() as folder:
        holds = (torch if sys.argv[1:] == ["torch"] else native_packages)(Path(folder))
    return int(not all(holds))


if __name__ == "__main__":
    sys.exit(main())
