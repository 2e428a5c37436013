"""Public incidents beyond OpenMP, as real wheels, most with a release that works. They are model-labelled."""

import subprocess
from dataclasses import dataclass

import uv

from helpers import real

LINUX = "manylinux_2_17_x86_64.manylinux2014_x86_64"
LINUX_2_28 = "manylinux_2_28_x86_64"
CRASH = "a signal"
"""Damaged memory ends a process with one signal or another, by chance."""


@dataclass(frozen=True)
class Incident:
    python: str
    rule: str
    mentions: str
    """What the finding must name."""
    faulty: str
    mended: str | None
    """The wheel in the place of `faulty`, where one is known to work."""
    beside: tuple[str, ...] = ()
    code: str = ""
    """Python code that shows the fault on Linux x86-64."""
    symptom: str | None = None
    """The words of the error, CRASH, or None for a hang."""
    requires: tuple[str, ...] = ()
    """What else the code needs."""
    needs_display: bool = False

    def wheels(self, chosen):
        return [real.wheel(f"{name}.whl", self.python) for name in (chosen, *self.beside)]

    def installed(self, chosen):
        """A venv with the wheels. Shared and read-only."""
        with real.once("incident", chosen, self.beside, self.requires) as (prefix, empty):
            if empty:
                python = real.conda_prefix(f"python={self.python}") / "bin/python"
                subprocess.run([uv.find_uv_bin(), "venv", "--quiet", "--python", python, prefix], check=True)
                real.pip_install(prefix, "--no-deps", *self.wheels(chosen), *self.requires)
        return prefix


_QT_APPLICATION = "import cv2; from PyQt5.QtWidgets import QApplication; QApplication([])"
_SHOW_IMAGE = "import av, cv2, numpy; cv2.imshow('x', numpy.zeros((9, 9), 'uint8')); cv2.waitKey(1)"

INCIDENTS = {
    "ArcticDB 3234": Incident(
        "3.12",
        "os-too-old",
        "__hash_memory",
        "arcticdb-6.18.5-cp312-cp312-macosx_15_0_arm64",
        "arcticdb-6.21.0-cp312-cp312-macosx_15_0_arm64",
    ),
    "cibuildwheel 2395": Incident(
        "3.12",
        "missing-module",
        "_chomp",
        "pychomp2-1.0.5-cp312-cp312-win_amd64",
        "pychomp2-1.1.2-cp312-cp312-win_amd64",
    ),
    "numpy 16677": Incident(
        "3.8",
        "segment-alignment",
        "_multiarray_umath",
        "numpy-1.19.0-cp38-cp38-manylinux2014_aarch64",
        "numpy-1.19.2-cp38-cp38-manylinux2014_aarch64",
    ),
    "array_record 179": Incident(
        "3.12",
        "interposed-symbol",
        "protobuf",
        "array_record-0.8.1-cp312-cp312-macosx_11_0_arm64",
        "array_record-0.7.2-cp312-cp312-macosx_11_0_arm64",
        ("pyarrow-21.0.0-cp312-cp312-macosx_12_0_arm64",),
    ),
    "leo-editor 3684": Incident(
        "3.12",
        "missing-symbol",
        "MacOSSonoma",
        "PyQt6_Qt6-6.6.1-py3-none-win_amd64",
        "PyQt6_Qt6-6.6.0-py3-none-win_amd64",
        ("PyQt6-6.6.0-cp37-abi3-win_amd64",),
    ),
    "numpy 26710": Incident(
        "3.12",
        "numpy-abi",
        "pandas/_libs",
        f"pandas-2.1.1-cp312-cp312-{LINUX}",
        f"pandas-2.2.2-cp312-cp312-{LINUX}",
        (f"numpy-2.0.0-cp312-cp312-{LINUX}",),
        code="import pandas",
        symptom="numpy.dtype size changed",
        requires=("python-dateutil", "pytz", "six"),
    ),
    "pygpt4all 95": Incident(
        "3.10",
        "duplicate-pybind11-type",
        "gpt_params",
        f"pygptj-2.0.0-cp310-cp310-{LINUX}",
        f"pygptj-2.0.3-cp310-cp310-{LINUX}",
        (f"pyllamacpp-2.1.1-cp310-cp310-{LINUX}",),
        code="import _pyllamacpp, _pygptj",
        symptom="is already registered",
    ),
    "shapely 1616": Incident(
        "3.10",
        "split-cxx-runtime",
        "libgeos",
        "Shapely-1.8.5-cp310-cp310-manylinux_2_12_x86_64.manylinux2010_x86_64",
        f"shapely-2.0.0-cp310-cp310-{LINUX}",
        (f"duckdb-0.6.0-cp310-cp310-{LINUX}",),
        code="import shapely.geometry, duckdb",
        symptom=CRASH,
        requires=("numpy==1.26.4",),
    ),
    "python-xmlsec 361": Incident(
        "3.13",
        "mismatched-copies",
        "libxml2",
        f"lxml-5.4.0-cp313-cp313-{LINUX}",
        "lxml-6.0.0-cp313-cp313-manylinux2014_x86_64.manylinux_2_17_x86_64",
        (f"xmlsec-1.3.16-cp313-cp313-{LINUX}",),
        code="import xmlsec",
        symptom="libxml2 library version mismatch",
    ),
    "anylabeling 108": Incident(
        "3.10",
        "foreign-plugins",
        "libQt5Core",
        f"opencv_python-4.7.0.72-cp37-abi3-{LINUX}",
        f"opencv_python_headless-4.7.0.72-cp37-abi3-{LINUX}",
        ("PyQt5-5.15.7-cp37-abi3-manylinux1_x86_64", "PyQt5_Qt5-5.15.2-py3-none-manylinux2014_x86_64"),
        code=_QT_APPLICATION,
        symptom="cv2/qt/plugins",
        requires=("numpy==1.26.4", "PyQt5-sip==12.15.0"),
        needs_display=True,
    ),
    "opencv 29195": Incident(
        "3.12",
        "shadowed-library",
        "av.libs/libxcb",
        f"opencv_python-4.13.0.92-cp37-abi3-{LINUX_2_28}",
        "opencv_python-4.12.0.88-cp37-abi3-manylinux2014_x86_64.manylinux_2_17_x86_64",
        (f"av-17.0.1-cp311-abi3-{LINUX_2_28}",),
        code=_SHOW_IMAGE,
        requires=("numpy==2.0.0",),
        needs_display=True,
    ),
    "fast_matrix_market 62": Incident(
        "3.12",
        "duplicate-pybind11-type",
        "read_cursor",
        f"fast_matrix_market-1.7.4-cp312-cp312-{LINUX}",
        f"fast_matrix_market-1.7.6-cp312-cp312-{LINUX}",
        (f"scipy-1.12.0rc1-cp312-cp312-{LINUX}",),
        code="import fast_matrix_market, scipy.io._fast_matrix_market._fmm_core",
        symptom="is already registered",
        requires=("numpy==1.26.4",),
    ),
    "SpaTrackerV2 25": Incident(
        "3.12",
        "pybind11-abi",
        "ceres::",
        f"pyceres-2.5-cp312-cp312-manylinux_2_27_x86_64.{LINUX_2_28}",
        f"pyceres-2.4-cp312-cp312-{LINUX_2_28}",
        (f"pycolmap-3.11.1-cp312-cp312-{LINUX_2_28}",),
        code="import pycolmap",
        symptom="referenced unknown base type",
        requires=("numpy==1.26.4",),
    ),
    "hext 39": Incident(
        "3.12",
        "split-cxx-runtime",
        "_hext",
        f"hext-1.0.11-cp312-cp312-{LINUX_2_28}",
        f"hext-1.0.12-cp312-cp312-{LINUX_2_28}",
        (f"scipy-1.14.1-cp312-cp312-{LINUX}",),
        code="import scipy.spatial, hext; hext.Rule('<a a=~/r/ />')",
        symptom="bad_cast",
        requires=("numpy==2.0.0",),
    ),
    "scipy 22257": Incident(
        "3.11",
        "duplicate-pybind11-type",
        "BasisValidity",
        "scipy-1.15.0-cp311-cp311-macosx_14_0_arm64",
        "scipy-1.15.1-cp311-cp311-macosx_14_0_arm64",
        ("highspy-1.9.0-cp311-cp311-macosx_11_0_arm64",),
    ),
    "tesseract-decoder 177": Incident(
        "3.13",
        "interposed-symbol",
        "Highs::getLp",
        "tesseract_decoder-0.1.1.dev20260202233842-py313-none-macosx_11_0_arm64",
        None,
        ("highspy-1.12.0-cp313-cp313-macosx_11_0_arm64",),
    ),
}
