"""`check` of a uv.lock with 150 packages on three platforms, when the facts are cached and there is no network."""

import json
import os
import resource
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from socketserver import BaseRequestHandler, TCPServer

import uv

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from helpers import real

REQUIREMENTS = [
    *("jupyterlab", "numpy", "pandas", "scipy", "scikit-learn", "matplotlib", "pillow", "pyarrow", "sqlalchemy"),
    *("fastapi", "uvicorn", "aiohttp", "boto3", "cryptography", "lxml", "rich", "typer", "pytest", "openpyxl", "tqdm"),
    *("sphinx", "black"),
]
PACKAGES = 150
RUNS = 5
TARGET_SECONDS = 5


def make_lock(folder):
    folder.mkdir()
    project = f'[project]\nname = "app"\nversion = "0"\nrequires-python = "==3.12.*"\ndependencies = {REQUIREMENTS}\n'
    (folder / "pyproject.toml").write_text(project)
    python = real.conda_prefix("python=3.12") / "bin/python"
    subprocess.run([uv.find_uv_bin(), "lock", "--quiet", "--no-build", "--python", python], cwd=folder, check=True)


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def check(lock, variables):
    """Return the report, the seconds, and the seconds of CPU time."""
    command = [sys.executable, "-m", "libclash", "check", lock, "--format", "json"]
    cpu_start = cpu_seconds()
    start = time.perf_counter()
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout), time.perf_counter() - start, cpu_seconds() - cpu_start


def main():
    os.environ["LIBCLASH_CACHE"] = str(real.CACHE / "libclash")
    with real.once("lock", REQUIREMENTS) as (folder, empty):
        if empty:
            make_lock(folder)
    lock = folder / "uv.lock"
    first, _, _ = check(lock, {})
    sizes = Counter(package["group"] for package in first["packages"])
    print(f"packages: {dict(sizes)}; findings: {dict(Counter(finding['severity'] for finding in first['findings']))}")

    connections = []

    class Refusal(BaseRequestHandler):
        def handle(self):
            connections.append(self.client_address)

    with TCPServer(("127.0.0.1", 0), Refusal) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{proxy.server_address[1]}"
        variables = {"http_proxy": address, "https_proxy": address, "all_proxy": address, "no_proxy": ""}
        variables |= {name.upper(): value for name, value in variables.items()}
        reports, seconds, cpu = zip(*(check(lock, variables) for _ in range(RUNS)), strict=True)
        proxy.shutdown()
    median = statistics.median(seconds)
    print(f"cached: {median:.2f} s (target {TARGET_SECONDS} s), {statistics.median(cpu):.2f} s of CPU time")
    print(f"connections: {len(connections)}")
    assert all(report == first for report in reports)
    assert len(sizes) == 3
    assert min(sizes.values()) >= PACKAGES
    return int(median > TARGET_SECONDS or bool(connections))


if __name__ == "__main__":
    sys.exit(main())
