"""False alarms: an audit of popular wheels, and every error and warning in it. Read each one.

Usage: popular.py [PLATFORM...]. With `conda` as the only argument, it audits popular conda-forge packages instead.
"""

import collections
import json
import subprocess
import sys
import tempfile
from pathlib import Path

PLATFORMS = ("osx-arm64", "win-64", "linux-64")


def audit(list_name, *options):
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "libclash",
            "audit",
            "-o",
            folder,
            "--list",
            Path(__file__).with_name(list_name),
        ]
        done = subprocess.run([*command, *options, "--system", "tag", "--format", "json"], stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def show(document, tally):
    for entry, positions in zip(document["audited"], document["audit"]["findings_of"], strict=True):
        tally[entry["status"]] += 1
        title = f"[{entry['name']} {entry['version']} on {entry['group']}]"
        if entry["status"] == "unchecked":
            print(f"unchecked {title}: {entry['why']}\n")
        for finding in (document["findings"][position] for position in positions):
            if finding["severity"] != "note":
                tally[finding["severity"]] += 1
                print(f"{finding['severity']} {finding['id']} {title}\n{finding['message']}\n", flush=True)


def main():
    tally = collections.Counter()
    if sys.argv[1:] == ["conda"]:
        show(audit("popular-conda.txt", "--channel", "conda-forge", "--platform", "linux-64"), tally)
    else:
        for platform in sys.argv[1:] or PLATFORMS:
            show(audit("popular.txt", "--platform", platform, "--python", "3.12"), tally)
    print(dict(tally))


if __name__ == "__main__":
    main()
