"""False alarms: an audit of popular wheels, and every error and warning in it. Read each one.

Usage: popular.py [PLATFORM...]. With `conda` as the only argument, it audits popular conda-forge packages instead.
With OTHER_PYTHON=PATH, a Python that has libclash too, each audit is made twice more: by that one from an empty cache,
and by this one from the cache that it left. All three must give the same JSON.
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
    options = ["--list", Path(__file__).with_name(list_name), *options, "--system", "tag", "--format", "json"]
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        document = audit_with(sys.executable, first, options)
        if other := os.environ.get("OTHER_PYTHON"):
            print(f"the same JSON from the other Python: {audit_with(other, second, options) == document}")
            for name in ("results.jsonl", "statuses.json"):
                Path(second, "audit", name).unlink()
            print(f"the same JSON from its cache: {audit_with(sys.executable, second, options) == document}")
    return document


def audit_with(python, folder, options):
    cpu_before = children_cpu_seconds()
    command = [python, "-m", "libclash", "audit", "-o", Path(folder, "audit"), *options]
    done = subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | {"LIBCLASH_CACHE": f"{folder}/cache"})
    if done.returncode not in (0, 1):
        sys.exit(f"the audit exited {done.returncode}")
    sizes = [entry.stat().st_size for entry in Path(folder, "audit/facts").iterdir()]
    seconds = children_cpu_seconds() - cpu_before
    print(f"{len(sizes)} files, {sum(sizes) >> 20} MB of facts, {seconds:.0f} s of CPU time", flush=True)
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
