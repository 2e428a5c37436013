"""Small packages of real binaries, to judge two at a time and to run."""

import zipfile

import libclash
from helpers.packages import wheel
from helpers.running_loaders import own_python

LINUX = "cp311-cp311-linux_x86_64"
MAC = "cp311-cp311-macosx_11_0_arm64"
WINDOWS = "cp311-cp311-win_amd64"
INIT = "void PyInit__core(void) {}"


def with_library(folder, name, library, others=(), mode="RTLD_LOCAL", tag=LINUX, more_code=""):
    """A package that opens a library with ctypes, as `lib`."""
    path = f"os.path.join(os.path.dirname(__file__), '{library.name}')"
    files = {f"{name}/__init__.py": f"import ctypes, os\nlib = ctypes.CDLL({path}, ctypes.{mode})\n{more_code}"}
    return wheel(folder, name, files | {f"{name}/{path.name}": path for path in (library, *others)}, tag)


def with_extension(folder, name, core, tag=LINUX, source="from . import _core", **options):
    files = {f"{name}/__init__.py": source, f"{name}/_core{'.pyd' if tag == WINDOWS else '.so'}": core}
    return wheel(folder, name, files, tag, **options)


def alarms(*targets, **options):
    """The findings above a note, and the verdicts that are not ok."""
    report = libclash.check(targets, **options)
    found = [finding for finding in report.findings if finding.severity != "note"]
    return found, {",".join(order.imports): order.verdict for order in report.orders if order.verdict != "ok"}


def run(folder, wheels, code):
    for path in wheels:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder / "site")
    return own_python(code, folder / "site")
