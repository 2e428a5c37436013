"""How often libclash judges exactly the files that the real tool takes, on generated projects.

Usage: installers.py [COUNT | SEED,SEED,... [TOOL ...]]
"""

import collections
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from helpers import generated_projects as generated

asked = sys.argv[1] if sys.argv[1:] else "200"
seeds = [int(seed) for seed in asked.split(",") if seed] if "," in asked else range(int(asked))
for tool in sys.argv[2:] or generated.TOOLS:
    outcomes = collections.Counter()
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            outcome = generated.compare(tool, seed, Path(folder).resolve())
        if outcome not in generated.EXPECTED:
            print(f"  {tool}, seed {seed}: {' '.join(outcome.split())[:400]}", flush=True)
            outcome = "differ"
        outcomes[outcome] += 1
    print(f"{tool}: {dict(outcomes)}", flush=True)
