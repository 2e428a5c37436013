"""RECORD, paths.json or conda-meta does not match the files."""

from collections.abc import Iterator

from libclash import paths
from libclash.results import Severity
from libclash.rules.scene import Judgement, Scene, listing
from libclash.sources.package import Form, Package

RULE = "broken-record"
_NEVER_LISTED = ("/RECORD", "/RECORD.jws", "/RECORD.p7s", ".pyc")


def run(scene: Scene) -> Iterator[Judgement]:
    # An overwritten package has one cause, which file-clobber reports.
    overlapping = {package for packages in scene.prefix.shared_paths.values() for package in packages}
    for package in scene.prefix.packages:
        if (
            not package.judged
            or package.recorded is None
            or (package.form is Form.INSTALLED and package in overlapping)
        ):
            continue
        if faults := {what: files for what, files in _faults(scene, package, package.recorded).items() if files}:
            details = (f"{what}: {listing(map(scene.prefix.short, files))}." for what, files in faults.items())
            installed = package.form is Form.INSTALLED
            yield scene.judge(
                RULE,
                Severity.WARNING,
                [package.name],
                message="\n".join(
                    [f"The files of {package} do not match {scene.prefix.short(package.manifest)}.", *details]
                ),
                remedy="Reinstall the package." if installed else "Write the record after the last change.",
                files=[path for files in faults.values() for path in files],
                owners=[package],
                mendable=not installed,
            )


def _faults(scene: Scene, package: Package, recorded: dict[str, bytes | None]) -> dict[str, list[str]]:
    prefix, installed = scene.prefix, package.form is Form.INSTALLED
    # Of an installed package, only site-packages is read.
    hashed = prefix.layout.site_packages if installed else ""
    absent = (path for path in recorded if path not in package.files and path not in package.links)
    return {
        "Changed": [
            path
            for path, name in package.files.items()
            if recorded.get(path) is not None
            and paths.is_within(path, hashed)
            and recorded[path] != package.store.facts(name).sha256
        ],
        "Listed but absent": [path for path in absent if not prefix.real(path) and "__pycache__" not in path],
        "Not listed": [path for path in package.files if path not in recorded and not path.endswith(_NEVER_LISTED)],
    }
