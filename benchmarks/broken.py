"""Old releases that no longer import beside later dependencies: does `smoke` find that, and `solve --smoke` a pin?

Usage: broken.py [smoke|solve [NAME ...]]. Neither command is told the module. A pin counts if the module then imports.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import uv

import libclash

TODAY = "2026-10-01"
BROKEN = """
    webrtcvad-wheels==2.0.11.post1 webrtcvad                  grpcio-tools==1.54.2 grpc_tools.protoc
    h5py==3.10.0 h5py                                         nibabel==5.1.0 nibabel
    pyerfa==2.0.0.3 erfa                                      netcdf4==1.6.5 netCDF4
    cyvcf2==0.30.22 cyvcf2                                    pyamg==5.0.1 pyamg
    gensim==4.3.2 gensim                                      qutip==5.0.2 qutip
    imbalanced-learn==0.11.0 imblearn                         pandera==0.19.3 pandera
    snowflake-connector-python==3.12.4 snowflake.connector    rasterio==1.3.9 rasterio
    statsmodels==0.14.2 statsmodels.api                       pyarrow==12.0.0 pyarrow.parquet
    osqp==0.6.7 osqp                                          ecos==2.0.12 ecos
    matplotlib==3.7.1 matplotlib.pyplot                       thinc==9.0.0 thinc.api
    pmdarima==2.0.4 pmdarima                                  arch==6.1.0 arch
    pymatgen==2024.5.1 pymatgen.core                          scikit-learn-extra==0.3.0 sklearn_extra.cluster
    pyzbar==0.1.9 pyzbar.pyzbar                               sounddevice==0.4.6 sounddevice
"""


def install(venv, *specs):
    command = [uv.find_uv_bin(), "pip", "install", "--quiet", "--only-binary", ":all:", "--python", venv, *specs]
    subprocess.run(command, check=True)


def imports(venv, module):
    return subprocess.run([venv / "bin/python", "-I", "-c", f"import {module}"], capture_output=True).returncode == 0


def smoke(venv, module):
    failed = [run for run in libclash.smoke(venv).runs if run.fails]
    return f"found: {failed[0].message[:150]}" if failed else "MISSED"


def solve(venv, module):
    predicted = [finding.rule for finding in libclash.check(venv).findings if finding.severity != "note"]
    report = libclash.solve(venv, smoke=True)
    pins = [f"{move.name}=={move.to}" for move in report.pins if not move.follows]
    if pins:
        install(venv, *(f"{move.name}=={move.to}" for move in report.pins))
    outcome = "imports" if imports(venv, module) else f"FAILS {report.search.tried}"
    cost = f"{report.search.environments} environments, {report.search.sets_judged} sets"
    return f"{pins} {outcome}; {cost}; check: {predicted}"


def main():
    command, *wanted = sys.argv[1:] or ["smoke"]
    words = BROKEN.split()
    for pin, module in zip(words[::2], words[1::2], strict=True):
        if wanted and pin.partition("==")[0] not in wanted:
            continue
        with tempfile.TemporaryDirectory() as folder:
            venv = Path(folder, "venv")
            subprocess.run([uv.find_uv_bin(), "venv", "--quiet", "--python", sys.executable, venv], check=True)
            install(venv, pin, "--exclude-newer", TODAY)
            measure = {"smoke": smoke, "solve": solve}[command]
            print(f"{pin}: {'it imports here' if imports(venv, module) else measure(venv, module)}", flush=True)


if __name__ == "__main__":
    main()
