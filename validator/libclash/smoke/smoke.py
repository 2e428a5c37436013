"""`smoke`: run each order in a fresh process."""

import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from libclash.analysis import check
from libclash.errors import UsageError
from libclash.knowledge.runtimes import MASKING_VARIABLE
from libclash.request import Imports, Request
from libclash.results import Outcome, Report, Run
from libclash.settings import Settings


@dataclass(frozen=True)
class SmokeOptions:
    run: str | None = None
    timeout: float = 120


def smoke(request: Request, settings: Settings, options: SmokeOptions) -> Report:
    runs = []
    for analysis in check.analyse_all(request, settings):
        root = analysis.assembly.layout.root
        if root is None:
            raise UsageError("smoke needs an installed environment")
        runs += [_run(root, process.imports, options) for process in analysis.orders]
    return Report("smoke", all(run.outcome is Outcome.PASSED for run in runs), runs=tuple(runs))


def _run(root: Path, imports: Imports, options: SmokeOptions) -> Run:
    environment = {name: value for name, value in os.environ.items() if name != MASKING_VARIABLE}
    command = [str(root / "bin/python"), "-I", "-c", f"import {', '.join(imports)}\n{options.run or ''}"]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=options.timeout, env=environment | {"OMP_NUM_THREADS": "2"}
        )
    except subprocess.TimeoutExpired:
        return Run(str(root), imports, None, Outcome.HUNG, None, ())
    if done.returncode < 0:
        return Run(str(root), imports, None, Outcome.CRASHED, signal.Signals(-done.returncode).name, (), done.stderr)
    return Run(str(root), imports, None, Outcome.ERROR if done.returncode else Outcome.PASSED, None, (), done.stderr)
