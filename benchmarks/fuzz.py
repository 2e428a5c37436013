"""Damaged input for each reader: `fuzz.py COUNT [FIRST_SEED [READER...]]`. Exits 1 on a crash or a slow case."""

import os
import signal
import sys
import tempfile
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from helpers.fuzzing import Fuzzer

SLOW_SECONDS = 30
"""Of processor time: what libclash itself allows for rendering a recipe."""


class TooSlow(BaseException):
    """No reader may catch this."""


def stop(*_):
    raise TooSlow


def fuzz(fuzzer, reader, seeds):
    """Return the first seed for each distinct fault."""
    faults = {}
    accepted = 0
    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, SLOW_SECONDS)
        try:
            accepted += fuzzer.run(reader, seed)
        except (Exception, TooSlow) as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "validator" in frame.filename]
            place = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else "the fuzzer"
            faults.setdefault(f"{type(error).__name__} at {place}", f"seed {seed}: {ascii(str(error))[:150]}")
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{reader}: {len(seeds)} inputs, {accepted} accepted, {len(faults)} faults", flush=True)
    return faults


def main(count="100", first_seed="0", *readers):
    signal.signal(signal.SIGPROF, stop)
    has_faults = False
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LIBCLASH_CACHE"] = f"{folder}/cache"
        fuzzer = Fuzzer(Path(folder))
        for reader in readers or fuzzer.readers():
            for fault, case in fuzz(fuzzer, reader, range(int(first_seed), int(first_seed) + int(count))).items():
                print(f"  {fault}, {case}", flush=True)
                has_faults = True
    sys.exit(has_faults)


if __name__ == "__main__":
    main(*sys.argv[1:])
