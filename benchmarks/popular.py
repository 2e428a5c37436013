"""False alarms: an audit of popular wheels, and every error and warning in it. Read each one.

Usage: popular.py [PLATFORM...]. With `conda` as the only argument, it audits popular conda-forge packages instead.
"""

import collections
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PLATFORMS = ("osx-arm64", "win-64", "linux-64")


def audit(list_name, *options):
    with tempfile.TemporaryDirectory() as folder:
        listed = Path(__file__).with_name(list_name)
        command = [sys.executable, "-m", "libclash", "audit", "-o", folder, "--list", listed, *options]
        cpu_before = children_cpu_seconds()
        done = subprocess.run([*command, "--system", "tag", "--format", "json"], stdout=subprocess.PIPE)
        if done.returncode not in (0, 1):
            sys.exit(f"the audit exited {done.returncode}")
        sizes = [entry.stat().st_size for entry in Path(folder, "facts").iterdir()]
    seconds = children_cpu_seconds() - cpu_before
    print(f"{' '.join(options)}: {len(sizes)} files, {sum(sizes) >> 20} MB of facts, {seconds:.0f} s of CPU time\n")
    return json.loads(done.stdout)


def children_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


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
