"""Predictions for other machines, against the truth.

Usage: machines.py [image] [gpu WHEEL...]
`image` imports the popular wheels inside a minimal Debian 12 root. It needs mmdebstrap, bubblewrap and Python 3.11.
`gpu` compares the GPU code that libclash reads from wheels with cuobjdump's list.
"""

import collections
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import uv

import libclash
from libclash.packages import binaries

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from helpers import real

POPULAR = Path(__file__).with_name("popular.txt")
DEBIAN = "python3-minimal,libpython3.11-stdlib,libstdc++6,base-files"
SUBMODULES = ("PyQt6.QtGui", "PySide6.QtGui", "rdkit.Chem.Draw")


def debian_root(*more):
    packages = ",".join([DEBIAN, *more])
    with real.once("roots", packages) as (root, empty):
        if empty:
            sources = Path("/etc/apt/sources.list.d/debian.sources")
            command = ["mmdebstrap", "-q", "--variant=extract", f"--include={packages}", "bookworm", root]
            subprocess.run([*command, *filter(Path.exists, [sources])], check=True)
    return root


def popular_environment():
    """The pins override each other's requirements, so that all fit into one environment."""
    with real.once("popular", POPULAR.read_text()) as (venv, empty):
        if empty:
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
            install = [uv.find_uv_bin(), "pip", "install", "--quiet", "--python", venv / "bin/python"]
            subprocess.run([*install, "-r", POPULAR, "--override", POPULAR], check=True)
    return venv


def import_error(root, site_packages, module):
    sandbox = ["bwrap", "--ro-bind", root, "/", "--dev", "/dev", "--bind", "/proc", "/proc", "--tmpfs", "/tmp"]
    sandbox += ["--ro-bind", site_packages, "/tmp/site", "--clearenv", "--setenv", "PYTHONPATH", "/tmp/site"]
    command = [*sandbox, "--setenv", "HOME", "/tmp", "/usr/bin/python3", "-B", "-c", f"import {module}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    return done.stderr if done.returncode else None


def image():
    root, venv = debian_root(), popular_environment()
    site_packages = next(venv.glob("lib/*/site-packages"))
    alone = [order.imports[0] for order in libclash.check(venv, system=root).orders if len(order.imports) == 1]
    report = libclash.check(venv, system=root, orders=[*alone, *SUBMODULES])
    tally = collections.Counter()
    lacking = []
    for order in report.orders:
        (module,) = order.imports
        error = import_error(root, site_packages, module)
        truth = "imports" if error is None else "lacks a library" if "shared object" in error else "fails otherwise"
        tally[str(order.verdict), truth] += 1
        lacking += [module] if truth == "lacks a library" else []
        if error or order.verdict != "ok":
            print(f"{module}: {order.verdict}, {truth}. {(error or ' ').splitlines()[-1][:150]}", flush=True)
    for (verdict, truth), count in sorted(tally.items()):
        print(f"predicted {verdict}, {truth}: {count}")
    (remedy,) = (finding.remedy for finding in report.findings if finding.id == "missing-library:system:image")
    mended = debian_root(*remedy.splitlines()[0].partition("--no-install-recommends")[2].split())
    cured = [module for module in lacking if import_error(mended, site_packages, module) is None]
    print(f"{remedy}\nWith those packages, {len(cured)} of the {len(lacking)} import.")


def listed_by_cuobjdump(path):
    cuobjdump = real.tool("cuobjdump", "cuda-cuobjdump")
    listed = subprocess.run([cuobjdump, "-lelf", "-lptx", path], capture_output=True, text=True).stdout
    found = re.findall(r"sm_(\d+a?)f?\.(cubin|ptx)", listed)
    return {f"{'sm' if kind == 'cubin' else 'compute'}_{number}" for number, kind in found}


def gpu(wheels):
    tally = collections.Counter()
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            for name in (name for name in archive.namelist() if re.search(r"\.so(\.\d+)*$", name)):
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(archive.extract(name, folder))
                    with path.open("rb") as stream:
                        native = binaries.parse(stream, path.stat().st_size)
                    uses = [binary.cuda for binary in (native.slices if native else ()) if binary.cuda]
                    # cuobjdump's list does not mark machine code for a family.
                    ours = {str(code).removesuffix("f") for use in uses for code in use.codes}
                    theirs = listed_by_cuobjdump(path)
                if ours or theirs:
                    tally["same" if ours == theirs else "different"] += 1
                if ours != theirs:
                    print(f"{name}: only ours {ours - theirs}, only cuobjdump's {theirs - ours}", flush=True)
    print(dict(tally))


if __name__ == "__main__":
    if sys.argv[1:2] == ["gpu"]:
        gpu(sys.argv[2:])
    else:
        image()
