"""A generated conda channel with known faults, for audits."""

import hashlib
import json

from helpers.native import elf
from helpers.packages import conda_package

LIBRARIES = 5


def index(folder):
    """Write the repodata of the packages that `publish` has put into a channel."""
    records = {path.stem: json.loads(path.read_text()) for path in (folder / "records").iterdir()}
    for subdir, packages in (("linux-64", records), ("noarch", {})):
        (folder / subdir).mkdir(exist_ok=True)
        (folder / subdir / "repodata.json").write_text(json.dumps({"info": {"subdir": subdir}, "packages": packages}))


def publish(folder, name, files, version="1.0", depends=()):
    path = conda_package(folder / "linux-64", name, files, depends=depends, version=version)
    record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": list(depends)}
    record |= {"sha256": hashlib.sha256(path.read_bytes()).hexdigest(), "size": path.stat().st_size}
    (folder / "records").mkdir(exist_ok=True)
    (folder / "records" / f"{path.name}.json").write_text(json.dumps(record))
    return path


def publish_library(folder, number, version, *, major=1, function="area"):
    soname = f"libshape{number}.so.{major}"
    library = elf(folder / "build" / soname, f"int {function}(void) {{ return 1; }}", "-nostdlib", soname=soname)
    publish(folder, f"shape{number}", {f"lib/{soname}": library}, version)
    return library


def generate(folder, count, exports=0):
    """Make `count` packages: five libraries and their users. Return the names that must fail, by their culprit.

    shape0's newest release has another SONAME, shape1's has lost a function, and every hundredth user is cut short.
    Each user's library defines `exports` more functions.
    """
    source = "int area(void); int use(void) { return area(); }\n"
    source += "".join(f"int work{number}(void) {{ return area() + {number}; }}\n" for number in range(exports))
    users = []
    for number in range(LIBRARIES):
        library = publish_library(folder, number, "1.0")
        users.append(
            elf(folder / "build" / f"user{number}", source, "-nostdlib", needs=[library], rpath="$ORIGIN").read_bytes()
        )
    publish_library(folder, 0, "2.0", major=2)
    publish_library(folder, 1, "1.1", function="other")
    broken = {"shape0": set(), "shape1": set()}
    for position in range(count - LIBRARIES):
        name, number = f"app{position}", position % LIBRARIES
        binary = users[number]
        if position % 100 == 2:
            binary, broken[name] = binary[:1000], {name}
        elif number < 2:
            broken[f"shape{number}"].add(name)
        publish(folder, name, {f"lib/lib{name}.so.1": binary}, depends=[f"shape{number} >=1.0"])
    index(folder)
    return broken


def broken_by_culprit(document):
    names = [entry["name"] for entry in document["audited"]]
    return {
        culprit["name"]: {names[position] for position in culprit["breaks"]}
        for culprit in document["audit"]["culprits"]
    }
