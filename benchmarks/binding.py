"""Symbol binding: how well the model agrees with glibc's LD_DEBUG=bindings, and what it adds to `check`.

Usage: binding.py [cost] [agreement]. Both by default. RUNS in the environment says how often the cost is measured.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from check import compile_bytecode

from helpers import bindings, live, real

SEEDS = range(1000, 1100)
"""None of them is among the tests' seeds."""
RUNS = int(os.environ.get("RUNS", "5"))

WITH_BINDING = "from libclash.cli import main; main()"
# Leaves out the rules, the orders that only they need, and what is read from binaries for them.
WITHOUT_BINDING = f"""
from libclash.engine import rules
from libclash.packages.binaries import elf_dynamic, model, partners
from libclash.engine.loaders import pairs

for rule in ("interposed-symbol", "split-cxx-runtime", "numpy-abi", "pybind11-abi", "duplicate-pybind11-type",
             "mismatched-copies", "foreign-plugins"):
    del rules.RULES[rule]

def switch_off(owner, name, result):
    getattr(owner, name)  # Fails if it has been renamed.
    setattr(owner, name, lambda *arguments: result())

switch_off(pairs, "symbol_pairs", set)
switch_off(partners, "read", model.Partners)
switch_off(elf_dynamic.Dynamic, "_relocated_symbols", set)
switch_off(elf_dynamic.Dynamic, "_value_at", int)
{WITH_BINDING}
"""


def show(title, found):
    print(f"{title}: between packages {found.between_packages} agree; of all their lookups {found.of_packages}")
    for user, symbol, predicted, observed in found.between_packages.differing[:10]:
        print(f"  {user} takes {symbol} from {observed}, not {predicted}")


def agreement():
    with tempfile.TemporaryDirectory() as folder:
        show(f"{len(SEEDS)} random graphs", bindings.in_random_graphs(Path(folder), SEEDS))
    prefix = real.venv(*live.POPULAR)
    analysis = bindings.analyse(prefix)
    show(f"a venv, {len(analysis.orders)} orders", bindings.in_environment(prefix, analysis, analysis.orders))
    together = tuple(process.imports[0] for process in analysis.orders if len(process.imports) == 1)
    analysis = bindings.analyse(prefix, orders=(together, together[::-1]))
    show(f"all its {len(together)} modules in one process", bindings.in_environment(prefix, analysis, analysis.orders))


def measure(code, cache):
    """Seconds, CPU seconds and peak megabytes of one `check` of the venv."""
    command = [sys.executable, "-c", code, "check", real.venv(*live.POPULAR)]
    start = time.perf_counter()
    quietly = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen(command, env=os.environ | {"LIBCLASH_CACHE": cache}, **quietly)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"check exited {child.returncode}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def cost():
    compile_bytecode()
    runs = {}
    for _ in range(RUNS):
        for code in (WITHOUT_BINDING, WITH_BINDING):
            with tempfile.TemporaryDirectory() as cache:
                for title in ("empty cache", "again"):
                    runs.setdefault((title, code), []).append(measure(code, cache))
    medians = {key: list(map(statistics.median, zip(*rows, strict=True))) for key, rows in runs.items()}
    for title in ("empty cache", "again"):
        base_seconds, base_cpu, base_peak = medians[title, WITHOUT_BINDING]
        seconds, cpu, peak = medians[title, WITH_BINDING]
        print(
            f"{title}: {base_seconds:.1f} s -> {seconds:.1f} s ({seconds / base_seconds - 1:+.0%}); "
            f"CPU {base_cpu:.1f} s -> {cpu:.1f} s ({cpu / base_cpu - 1:+.0%}); {base_peak:.0f} MB -> {peak:.0f} MB"
        )


# The cost comes first: a child's peak memory starts at its parent's, which the comparison makes large.
PARTS = {part.__name__: part for part in (cost, agreement)}
for name in sys.argv[1:] or PARTS:
    PARTS[name]()
