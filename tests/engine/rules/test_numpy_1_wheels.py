"""Real wheels that were built for NumPy 1, beside NumPy 2."""

import subprocess

import libclash
from helpers import real


def imports(environment, module):
    return subprocess.run([environment / "bin/python", "-c", f"import {module}"], capture_output=True).returncode == 0


def test_cython_code_that_only_checks_the_size_of_dtype():
    """Neither wheel calls `import_array`. One needs NumPy at once, and the other only in a submodule."""
    environment = real.venv("cftime==1.6.2", "blis==0.7.11", "numpy==2.3.4")
    report = libclash.check(environment)
    messages = {finding.id: finding.message for finding in report.findings if finding.severity == "error"}
    assert messages.keys() == {"numpy-abi:cftime", "numpy-abi:blis"}
    assert "This stops `import cftime`" in messages["numpy-abi:cftime"]
    assert "This stops `import blis.benchmark`" in messages["numpy-abi:blis"]
    modules = ("cftime", "blis", "blis.benchmark")
    assert [imports(environment, module) for module in modules] == [False, True, False]


def test_the_same_wheels_beside_numpy_1():
    assert libclash.check(pip=["cftime==1.6.2", "blis==0.7.11", "numpy==1.26.4"], python="3.11").passed
