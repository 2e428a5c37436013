"""What a real process maps, to compare with the model."""

import subprocess
from dataclasses import dataclass, field

from libclash.support import paths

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

ON_OTHER_SYSTEMS = (
    *("numpy==1.26.4", "scipy==1.13.1", "scikit-learn==1.5.2", "pillow==11.3.0", "h5py==3.14.0", "lxml==5.3.0"),
    *("shapely==2.1.2", "pyyaml==6.0.3", "regex==2025.9.18"),
)

_MAPS = """
import os, sys
if os.name == "nt":
    observers_own = () if "_ctypes" in sys.modules else ("_ctypes.pyd", "ffi-8.dll")
    import ctypes
    kernel, handles, name = ctypes.windll.kernel32, (ctypes.c_void_p * 4096)(), ctypes.create_unicode_buffer(4096)
    kernel.K32EnumProcessModules(ctypes.c_void_p(-1), handles, ctypes.sizeof(handles), ctypes.byref(ctypes.c_ulong()))
    modules = map(ctypes.c_void_p, filter(None, handles))
    files = [name.value for module in modules if kernel.GetModuleFileNameW(module, name, len(name))]
    files = [file for file in files if not file.endswith(observers_own)]
else:
    rows = [line.split(None, 5) for line in open("/proc/self/maps")]
    files = [row[5].strip() for row in rows if len(row) == 6 and "x" in row[1]]
    files = [file for file in files if "/sysroot/" not in file]  # qemu's C library only happens to lie in the prefix.
root = os.path.realpath(sys.prefix) + os.sep
inside = [os.path.realpath(file) for file in files if os.path.realpath(file).startswith(root)]
print("\\nMAPS", *(file[len(root):].replace(os.sep, "/") for file in inside), sep="\\n")
"""


def mapped(prefix, imports, python=None):
    """The files of the prefix that are mapped as code after the imports, or None if the imports fail.

    `python` runs the code where the prefix is for another system: see running_loaders.
    """
    code = f"import {', '.join(imports)}\n{_MAPS}"
    if python:
        done = python(code, prefix / "conda-meta")
    else:
        command = [prefix / "bin/python", "-I", "-B", "-c", code]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    if done.returncode:
        return None
    return set(done.stdout.rpartition("MAPS")[2].strip().splitlines())


def compare(prefix, orders, python=None):
    """Yield each order of a report with the libraries inside the prefix that are predicted, and those mapped."""
    for order in orders:
        predicted = {path for path in order["loaded"] if not paths.is_absolute(path)}
        yield order, predicted, mapped(prefix, order["imports"], python)


@dataclass
class Agreement:
    """Libraries inside the prefix, summed over the orders."""

    predicted: int = 0
    mapped: int = 0
    both: int = 0
    wrong_verdicts: list = field(default_factory=list)


def agreement(prefix, orders, python=None):
    total = Agreement()
    for order, predicted, real in compare(prefix, orders, python):
        if (order["verdict"] == "fails") != (real is None):
            total.wrong_verdicts.append(order["imports"])
        if real is not None:
            total.predicted += len(predicted)
            total.mapped += len(real)
            total.both += len(predicted & real)
    return total
