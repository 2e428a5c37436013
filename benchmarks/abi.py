"""The gate's ABI comparison beside libabigail's `abidiff`, on pairs of real conda-forge releases for linux-64.

libclash's time is for reading both packages with an empty cache and comparing their libraries. abidiff's is for
comparing the libraries once they are extracted. Neither has debug information, so both judge by symbols.
"""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from conda_package_streaming.extract import extract

from libclash.commands.gate import abi
from libclash.installs.resolve import download, releases
from libclash.model.install_set import Target
from libclash.model.platforms import PLATFORMS
from libclash.model.pythons import host_python
from libclash.packages.sources import conda_libraries, targets
from libclash.packages.sources.package import Layout
from libclash.packages.sources.prefix import Prefix

TARGET = Target(PLATFORMS["linux-64"], host_python())
PAIRS = (
    ("snappy", "1.1.10", "1.2.0"),
    ("snappy", "1.2.1", "1.2.2"),
    ("libxml2", "2.12.7", "2.13.7"),
    ("libxml2", "2.13.7", "2.14.0"),
    ("libjxl", "0.11.2", "0.12.0"),
    ("libzlib", "1.2.13", "1.3.1"),
    ("zstd", "1.5.6", "1.5.7"),
    ("libcurl", "8.14.1", "8.18.0"),
    ("libarchive", "3.7.7", "3.8.1"),
    ("openssl", "3.4.0", "3.5.0"),
)
INCOMPATIBLE = 8
"""The bit of abidiff's exit status for a change that breaks."""


def fetch(name: str, version: str) -> Path:
    builds = [release.ref for release in releases.conda_releases(name, TARGET) if release.ref.version == version]
    return download.download_one(builds[-1])


def prefix_of(file: Path) -> Prefix:
    layout = Layout.usual(TARGET.platform, TARGET.python, conda=True)
    return Prefix(layout, targets.open_target(file).packages(layout), None)


def compare(old_file: Path, new_file: Path, scratch: Path) -> str:
    started = time.perf_counter()
    old = prefix_of(old_file)
    new = prefix_of(new_file)
    libraries = conda_libraries.public_libraries(old.packages[0], old)
    removals = list(filter(None, (abi.removal_from(path, binary, new) for path, binary in libraries.items())))
    ours = time.perf_counter() - started
    gone = sum(removal.is_gone for removal in removals)
    symbols = sum(len(removal.symbols) for removal in removals)

    extract(old_file, scratch / "old")
    extract(new_file, scratch / "new")
    started = time.perf_counter()
    breaks = False
    for path in libraries:
        stem = Path(path).name.partition(".")[0]
        successor = min((scratch / "new/lib").glob(f"{stem}.so*"))
        done = subprocess.run(["abidiff", scratch / "old" / path, successor], capture_output=True, check=False)
        breaks |= bool(done.returncode & INCOMPATIBLE)
    theirs = time.perf_counter() - started
    verdict = f"breaks: {gone} SONAMEs, {symbols} symbols" if removals else "compatible"
    return f"{verdict} | {ours:.2f} s | {'breaks' if breaks else 'compatible'} | {theirs:.2f} s"


def main() -> None:
    if not shutil.which("abidiff"):
        raise SystemExit("This needs abidiff, which Debian has in abigail-tools.")
    files = [(fetch(name, old), fetch(name, new)) for name, old, new in PAIRS]
    print("| Releases | libclash | Time | abidiff | Time |\n|---|---|---|---|---|")
    for (name, old, new), pair in zip(PAIRS, files, strict=True):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["LIBCLASH_CACHE"] = str(Path(scratch, "cache"))
            print(f"| {name} {old} to {new} | {compare(*pair, Path(scratch))} |")


if __name__ == "__main__":
    main()
