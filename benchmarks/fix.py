"""`fix` of torch 2.3.1 for macOS against a prefix, re-check included, beside its peers. Takes a number of runs."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from check import LIBCLASH, RUNS, compile_bytecode, measure, medians, real
from conda_package_streaming.extract import extract

from libclash.installs.resolve import conda
from libclash.installs.resolve.download import download
from libclash.model.platforms import parse_platform


def prefix(folder):
    """An osx-arm64 prefix with numpy, unpacked without conda: installing one needs a Mac's codesign."""
    (folder / "conda-meta").mkdir(parents=True)
    records = conda.solve(["numpy", "python 3.11.*"], (), parse_platform("osx-arm64"))
    for package in download([conda.ref_of(record) for record in records]):
        extract(str(package), dest_dir=folder)
        record, listing = (json.loads((folder / "info" / name).read_text()) for name in ("index.json", "paths.json"))
        record |= {"files": [entry["_path"] for entry in listing["paths"]], "paths_data": listing}
        (folder / "conda-meta" / f"{record['name']}.json").write_text(json.dumps(record))
        shutil.rmtree(folder / "info")
    return folder


def main(runs):
    compile_bytecode()
    wheel = real.wheel("torch-2.3.1-cp311-none-macosx_11_0_arm64.whl")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [*LIBCLASH, "fix", wheel, prefix(folder / "prefix"), "-o", folder / "out"]
        (yardstick, _), (seconds, peak) = medians([sys.executable, "-m", "zipfile", "-t", wheel], command, runs=runs)
        (mended,) = (folder / "out").iterdir()
        growth = mended.stat().st_size / wheel.stat().st_size - 1
        print(f"fix: {seconds:.2f} s, {seconds / yardstick:.2f}x zipfile -t ({yardstick:.2f} s), {peak:.0f} MB")
        print(f"  the mended wheel is {growth:+.1%} in size")
        peer, _ = measure([real.venv("repairwheel") / "bin/repairwheel", wheel, "-o", folder / "peer"])
        if not list((folder / "peer").glob("*.whl")):
            sys.exit("repairwheel wrote no wheel")
        print(f"  repairwheel, one run: {peer:.1f} s, so {peer / seconds:.1f}x faster")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else RUNS)
