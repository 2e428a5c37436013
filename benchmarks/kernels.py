"""Build tensorlet into a venv with numpy and torch, and run kernels/measure.py there. Arguments select its cases."""

import subprocess
import sys
import tempfile
from pathlib import Path

from check import ROOT, linux_torch, real

with tempfile.TemporaryDirectory() as folder:
    torch = (linux_torch() if sys.platform == "linux" else None) or "torch"
    prefix = real.venv("numpy", torch, ROOT / "native", at=Path(folder, "venv"))
    sys.exit(subprocess.run([prefix / "bin/python", ROOT / "benchmarks/kernels/measure.py", *sys.argv[1:]]).returncode)
