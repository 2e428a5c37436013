"""The glibc model against real processes, over every order that `check` picks."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support import live, real
from support.command import findings, report

for title, prefix in (
    ("venv", real.venv(*live.POPULAR)),
    ("conda with pip on top", real.conda_prefix("python=3.11", "numpy", "scipy", pip=live.ON_TOP_OF_CONDA)),
):
    document = report("check", prefix)
    total, severities = live.agreement(prefix, document["orders"]), [severity for _, severity in findings(document)]
    print(
        f"{title}: {len(document['orders'])} orders, {len(total.wrong_verdicts)} wrong verdicts; "
        f"{total.both / total.mapped:.1%} of {total.mapped} mapped libraries predicted, "
        f"{total.both / total.predicted:.1%} of the predicted mapped; "
        f"{severities.count('error')} errors, {severities.count('warning')} warnings"
    )
