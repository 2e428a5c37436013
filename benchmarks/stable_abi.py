"""The `stable-abi` rule beside abi3audit, on real abi3 wheels: do both name the same symbols?"""

import json
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from helpers import real
from helpers.command import report

WHEELS = (
    "procmaps-0.5.0-cp36-abi3-manylinux2010_x86_64.whl",
    "cryptography-46.0.3-cp311-abi3-manylinux_2_28_x86_64.whl",
    "cryptography-3.4.8-cp36-abi3-win_amd64.whl",
    "bcrypt-4.2.0-cp39-abi3-macosx_10_12_universal2.whl",
    "psutil-7.1.0-cp37-abi3-win_amd64.whl",
    "psutil-5.9.5-cp36-abi3-macosx_10_9_x86_64.whl",
    "PyNaCl-1.5.0-cp36-abi3-win_amd64.whl",
    "pycryptodome-3.20.0-cp35-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
    "protobuf-5.28.2-cp38-abi3-manylinux2014_x86_64.whl",
    "protobuf-4.21.12-cp37-abi3-macosx_10_9_universal2.whl",
    "tornado-6.4.1-cp38-abi3-win_amd64.whl",
    "argon2_cffi_bindings-21.2.0-cp36-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
    "PyQt5-5.15.6-cp36-abi3-manylinux1_x86_64.whl",
    "opencv_python_headless-4.5.5.64-cp36-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
    "shiboken6-6.7.2-cp39-abi3-manylinux_2_28_x86_64.whl",
    "nh3-0.2.18-cp37-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
)


def ours(wheel):
    findings = report("check", wheel, "--system", "tag")["findings"]
    return {symbol for finding in findings if finding["rule"] == "stable-abi" for symbol in finding["symbols"]}


def abi3audits(wheel):
    done = subprocess.run([real.venv("abi3audit") / "bin/abi3audit", "--report", wheel], capture_output=True)
    (audited,) = json.loads(done.stdout)["specs"].values()
    results = [file["result"] for file in audited["wheel"]]
    return {symbol for result in results for symbol in (*result["non_abi3_symbols"], *result["future_abi3_objects"])}


def main():
    agreeing = 0
    for name in WHEELS:
        wheel = real.wheel(name)
        found = ours(wheel)
        expected = abi3audits(wheel)
        agreeing += found == expected
        print(f"{name}: {len(found & expected)} symbols in both", flush=True)
        if found != expected:
            print(f"  only libclash: {sorted(found - expected)}\n  only abi3audit: {sorted(expected - found)}")
    print(f"{agreeing} of {len(WHEELS)} agree")


if __name__ == "__main__":
    main()
