"""False alarms: every error and warning on popular wheels, each judged alone with its dependencies.

Read each finding that this prints. Usage: popular.py [PLATFORM...]
"""

import collections
import sys
from pathlib import Path

from libclash.analysis import check
from libclash.analysis.session import Session
from libclash.errors import FetchError
from libclash.platforms import parse_platform
from libclash.pythons import parse_python
from libclash.request import Request, SystemChoice
from libclash.results import Severity
from libclash.settings import Settings

PLATFORMS = ("osx-arm64", "win-64", "linux-64")


def specs():
    lines = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]


def main():
    tally = collections.Counter()
    for platform in sys.argv[1:] or PLATFORMS:
        for spec in specs():
            request = Request(
                pip=(spec,), platform=parse_platform(platform), python=parse_python("3.12"), system=SystemChoice.TAG
            )
            try:
                report = check.report(Session(Settings()).judge_all(request), Settings())
            except FetchError as error:
                print(f"not checked: {spec} on {platform}: {error}", flush=True)
                tally["not checked"] += 1
                continue
            tally["judged"] += 1
            for finding in report.findings:
                if finding.severity is not Severity.NOTE:
                    tally[str(finding.severity)] += 1
                    print(f"{finding.severity} {finding.id} [{spec} on {platform}]\n{finding.message}\n", flush=True)
    print(dict(tally))


if __name__ == "__main__":
    main()
