"""RECORD, paths.json or conda-meta does not match the files."""

import hashlib
from collections.abc import Iterator

from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.model.results import Severity
from libclash.packages.sources.package import Form, Package
from libclash.support import paths

RULE = "broken-record"
_ALGORITHMS = hashlib.algorithms_guaranteed - {"shake_128", "shake_256"}
_NEVER_LISTED = ("/RECORD", "/RECORD.jws", "/RECORD.p7s", ".pyc")


def run(scene: Scene) -> Iterator[Judgement]:
    overlapping = {package for packages in scene.prefix.shared_paths.values() for package in packages}
    for package in scene.prefix.packages:
        is_installed = package.form is Form.INSTALLED
        # An overwritten package has one cause, which file-clobber reports.
        if not package.judged or package.recorded is None or (is_installed and package in overlapping):
            continue
        faults = {title: files for title, files in _faults(scene, package, package.recorded).items() if files}
        if not faults:
            continue
        lines = [f"The files of {package} do not match {scene.prefix.short(package.manifest)}."]
        lines += [f"{title}: {listing(map(scene.prefix.short, files))}." for title, files in faults.items()]
        yield scene.judge(
            RULE,
            Severity.WARNING,
            [package.name],
            message="\n".join(lines),
            remedy="Reinstall the package." if is_installed else "Write the record after the last change.",
            files=[path for files in faults.values() for path in files],
            owners=[package],
            mendable=not is_installed,
        )


def _faults(scene: Scene, package: Package, recorded: dict[str, bytes | None]) -> dict[str, list[str]]:
    """Return the files with each kind of fault, under its title."""
    # Of an installed package, only site-packages is read.
    hashed_folder = scene.prefix.layout.site_packages if package.form is Form.INSTALLED else ""
    hashed = [path for path in package.files if paths.is_within(path, hashed_folder)]
    absent = (path for path in recorded if path not in package.files and path not in package.links)
    unknown = [path for path, (algorithm, _) in package.other_hashes.items() if algorithm not in _ALGORITHMS]
    return {
        "Changed": [path for path in hashed if _differs(package, path, recorded.get(path))],
        "Hashed in a way that installers do not know": unknown,
        "Listed but absent": [path for path in absent if not scene.prefix.real(path) and "__pycache__" not in path],
        "Not listed": [path for path in package.files if path not in recorded and not path.endswith(_NEVER_LISTED)],
    }


def _differs(package: Package, path: str, sha256: bytes | None) -> bool:
    if sha256 is not None:
        return sha256 != package.store.facts(package.files[path]).sha256
    algorithm, digest = package.other_hashes.get(path, ("", b""))
    if algorithm not in _ALGORITHMS:
        return False
    # The facts hold only the SHA-256, so this rare case reads the file again.
    actual = hashlib.new(algorithm, usedforsecurity=False)
    for chunk in package.store.chunks(package.files[path]):
        actual.update(chunk)
    return actual.digest() != digest
