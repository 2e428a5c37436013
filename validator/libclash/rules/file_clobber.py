"""Two packages put different bytes at one path."""

from collections.abc import Iterator

from libclash.results import Severity
from libclash.rules.scene import Judgement, Scene, listing
from libclash.sources.package import Form, Package

RULE = "file-clobber"


def _content(package: Package, path: str) -> bytes | str | None:
    """Once installed, only one package's bytes are left, so its record speaks for each."""
    if package.form is Form.INSTALLED:
        return (package.recorded or {}).get(path)
    return package.links[path] if path in package.links else package.store.facts(package.files[path]).sha256


def run(scene: Scene) -> Iterator[Judgement]:
    contested: dict[tuple[Package, ...], list[str]] = {}
    for path, packages in scene.prefix.shared_paths.items():
        contents = {_content(package, path) for package in packages} - {None}
        if len(contents) > 1 and any(package.judged for package in packages) and not path.endswith(".pyc"):
            contested.setdefault(tuple(packages), []).append(path)
    for packages_of_path, files in contested.items():
        files.sort(key=lambda path: path not in scene.natives)
        count = f"{len(files)} paths" if len(files) > 1 else "one path"
        yield scene.judge(
            RULE,
            Severity.WARNING,
            ["+".join(sorted(package.name for package in packages_of_path))],
            message=f"{' and '.join(map(str, packages_of_path))} put different files at {count}.\n"
            f"Whichever is installed last wins {listing(map(scene.prefix.short, files))}, "
            "and removing either breaks the other.",
            remedy="Install only one of them, and have the packages declare that they conflict.",
            files=files,
            owners=packages_of_path,
        )
