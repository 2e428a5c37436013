"""What a real process maps, to compare with the model."""

import os
import subprocess
from dataclasses import dataclass, field

ON_TOP_OF_CONDA = ("pandas==2.3.3", "scikit-learn==1.7.2", "pillow==11.3.0", "h5py==3.14.0", "pyzmq==27.1.0")
POPULAR = (
    *ON_TOP_OF_CONDA,
    *("numpy==2.2.6", "scipy==1.15.3", "lightgbm==4.6.0", "xgboost-cpu==3.0.5", "faiss-cpu==1.12.0", "numba==0.61.2"),
    *(
        "pyarrow==21.0.0",
        "lxml==6.0.2",
        "cryptography==46.0.3",
        "matplotlib==3.10.7",
        "shapely==2.1.2",
        "psutil==7.1.0",
    ),
    *(
        "opencv-python-headless==4.12.0.88",
        "pyyaml==6.0.3",
        "grpcio==1.75.1",
        "onnxruntime==1.23.1",
        "regex==2025.9.18",
    ),
    *("pydantic==2.12.3", "psycopg2-binary==2.9.11", "aiohttp==3.13.1"),
)

_MAPS = """
code = [line.split(None, 5) for line in open("/proc/self/maps")]
print("\\nMAPS", *(f[5].strip() for f in code if len(f) == 6 and "x" in f[1]), sep="\\n")
"""


def mapped(prefix, imports):
    """The files of the prefix that are mapped as code after the imports, or None if the imports fail."""
    code = f"import {', '.join(imports)}\n{_MAPS}"
    done = subprocess.run([prefix / "bin/python", "-I", "-B", "-c", code], capture_output=True, text=True, timeout=300)
    if done.returncode:
        return None
    root = os.path.realpath(prefix) + "/"
    return {path.removeprefix(root) for path in done.stdout.rpartition("MAPS")[2].splitlines() if path.startswith(root)}


def compare(prefix, orders):
    """Yield each order of a report with the libraries inside the prefix that are predicted, and those mapped."""
    for order in orders:
        yield order, {path for path in order["loaded"] if not path.startswith("/")}, mapped(prefix, order["imports"])


@dataclass
class Agreement:
    """Libraries inside the prefix, summed over the orders."""

    predicted: int = 0
    mapped: int = 0
    both: int = 0
    wrong_verdicts: list = field(default_factory=list)


def agreement(prefix, orders):
    total = Agreement()
    for order, predicted, real in compare(prefix, orders):
        if (order["verdict"] == "fails") != (real is None):
            total.wrong_verdicts.append(order["imports"])
        if real is not None:
            total.predicted += len(predicted)
            total.mapped += len(real)
            total.both += len(predicted & real)
    return total
