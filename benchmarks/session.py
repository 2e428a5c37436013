"""What one swapped package costs in a Session that has judged the popular set, beside that first run."""

import gc
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from helpers import live, real
from libclash.engine.session import Session
from libclash.installs.resolve.download import download
from libclash.model.request import Request
from libclash.model.settings import Settings

SWAPS = ("regex==2025.9.1", "pyyaml==6.0.2", "psutil==7.0.0")


def timed(work, *arguments):
    gc.collect()  # So that no run pays for the objects of an earlier one.
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def on_disk(refs):
    """Local refs, so that no download is timed."""
    return tuple(replace(ref, location=str(path)) for ref, path in zip(refs, download(refs), strict=True))


def main():
    os.environ["LIBCLASH_CACHE"] = str(real.CACHE / "libclash")
    request = Request(pip=live.POPULAR)
    (solved,) = Session(Settings()).install_sets(request)
    popular = replace(solved, named=on_disk(solved.named), dependencies=on_disk(solved.dependencies))
    others = [on_disk(Session(Settings()).install_sets(Request(pip=(spec,)))[0].named)[0] for spec in SWAPS]
    with tempfile.TemporaryDirectory() as empty:
        os.environ["LIBCLASH_CACHE"] = empty
        session = Session(Settings())
        first = timed(session.judge, popular, request)
        print(f"the first run, with an empty cache: {first:.2f} s")
        for other in others:
            swapped = popular.replacing({ref: other for ref in popular.named if ref.name == other.name})
            seconds = timed(session.judge, swapped, request)
            print(f"with {other.name} {other.version}: {seconds:.2f} s, {seconds / first:.3f} of the first")
            session.judge(popular, request)  # So that the next set differs from the last in one package.


if __name__ == "__main__":
    main()
