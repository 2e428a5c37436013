"""The loader models against real loaders: on random graphs, and over every order that `check` picks for real packages.

Usage: accuracy.py [glibc] [musl] [aarch64] [wine]. All four by default.
The seeds and the orders that differ are printed after each line.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from helpers import graphs, live, real, running_loaders
from helpers.command import findings, report

SEEDS = range(1000, 1100)
"""None of them is among the tests' seeds."""


def random_graphs(title, graph_type, python=None):
    differing = []
    failing = 0
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            graph = graph_type(Path(folder), seed)
            observed = graph.observed(python)
            failing += observed is None
            if graph.predicted() != observed:
                differing.append(seed)
    agreeing = len(SEEDS) - len(differing)
    print(f"{title}: {agreeing} of {len(SEEDS)} random graphs agree; {failing} fail to load", *differing, flush=True)


def real_packages(title, prefix, python=None):
    document = report("check", prefix)
    total = live.agreement(prefix, document["orders"], python)
    severities = [severity for _, severity in findings(document)]
    print(
        f"{title}: {len(document['orders'])} orders, {len(total.wrong_verdicts)} wrong verdicts; "
        f"{total.both / total.mapped:.1%} of {total.mapped} mapped libraries predicted, "
        f"{total.both / total.predicted:.1%} of the predicted mapped; "
        f"{severities.count('error')} errors, {severities.count('warning')} warnings",
        *total.wrong_verdicts,
        flush=True,
    )


def glibc():
    random_graphs("glibc", graphs.GlibcGraph, running_loaders.own_python)
    real_packages("glibc, a venv", real.venv(*live.POPULAR))
    prefix = real.conda_prefix("python=3.11", "numpy", "scipy", pip=live.ON_TOP_OF_CONDA)
    real_packages("glibc, conda with pip on top", prefix)


def musl():
    random_graphs("musl", graphs.MuslGraph)


def aarch64():
    prefix = running_loaders.aarch64_prefix(pip=live.ON_OTHER_SYSTEMS)
    python = running_loaders.aarch64_python(prefix)
    random_graphs("glibc for aarch64, under qemu", graphs.Aarch64Graph, python)
    real_packages("glibc for aarch64, under qemu", prefix, python)


def wine():
    prefix = running_loaders.foreign_prefix("win-64", pip=live.ON_OTHER_SYSTEMS)
    with running_loaders.windows_python(prefix) as python:
        random_graphs("Windows, under Wine", graphs.WindowsGraph, python)
        real_packages("Windows, under Wine", prefix, python)


LOADERS = {measure.__name__: measure for measure in (glibc, musl, aarch64, wine)}
for name in sys.argv[1:] or LOADERS:
    LOADERS[name]()
