"""Two packages put different bytes at one path."""

from collections.abc import Iterator
from dataclasses import dataclass

from libclash.engine.loaders.process import Failure, Link
from libclash.engine.rules.scene import Judgement, Scene, counted, listing, symbol_listing
from libclash.knowledge import cuda
from libclash.model.request import Imports
from libclash.model.results import Severity, Verdict
from libclash.packages.binaries.model import Binary
from libclash.packages.sources.package import Form, Package
from libclash.support import paths

RULE = "file-clobber"
_MOST_LINKS = 8


@dataclass(frozen=True)
class _Shortfall:
    """What a file would lack, if one package's copy of its library won."""

    order: Imports
    user: str
    package: Package
    symbols: frozenset[str]


def run(scene: Scene) -> Iterator[Judgement]:
    contested: dict[tuple[Package, ...], list[str]] = {}
    for path, packages in scene.prefix.shared_paths.items():
        contents = {_content(package, path) for package in packages} - {None}
        if len(contents) > 1 and not path.endswith(".pyc"):
            contested.setdefault(tuple(packages), []).append(path)
    uses = _uses(scene) if contested else {}
    for rivals, files in contested.items():
        if any(package.judged for package in rivals) or not uses.keys().isdisjoint(files):
            files.sort(key=lambda path: (path not in uses, path not in scene.natives))
            shortfalls = [
                shortfall
                for path in files
                for order, link in uses.get(path, ())
                for shortfall in _shortfalls(scene, path, order, link)
            ]
            yield _judge(scene, rivals, files, shortfalls)


def explains(scene: Scene, failure: Failure) -> bool:
    """Whether another install order would have left a library that has the symbols or versions which are lacking."""
    if failure.requester is None or not scene.prefix.shared_paths:
        return False
    for link in failure.requester.links:
        for path in _contested_names(scene, link):
            for binary in _copies(scene, path).values():
                if (binary.exports.set | binary.versions).issuperset(failure.names):
                    return True
    return False


def _content(package: Package, path: str) -> bytes | str | None:
    """Once installed, only one package's bytes are left, so its record speaks for each."""
    if package.form is Form.INSTALLED:
        return (package.recorded or {}).get(path)
    return package.links[path] if path in package.links else package.store.facts(package.files[path]).sha256


def _contested_names(scene: Scene, link: Link) -> set[str]:
    """Return the shared paths through which a request was answered: the library's file, or a link to it."""
    if link.image is None or not link.image.inside:
        return set()
    beside = paths.join(paths.parent(link.image.path), paths.base_name(link.request))
    return {link.image.path, beside} & scene.prefix.shared_paths.keys()


def _uses(scene: Scene) -> dict[str, list[tuple[Imports, Link]]]:
    uses: dict[str, list[tuple[Imports, Link]]] = {}
    for process in scene.processes:
        for link in process.links:
            for path in _contested_names(scene, link):
                uses.setdefault(path, []).append((process.imports, link))
    return uses


def _copies(scene: Scene, path: str) -> dict[Package, Binary]:
    """Return the library that each package would leave at a path. In an environment the order is past, so none."""
    platform = scene.prefix.layout.platform
    copies = {}
    for package in scene.prefix.shared_paths[path]:
        real = path
        for _ in range(_MOST_LINKS):
            if real in package.links:
                real = paths.join(paths.parent(real), package.links[real])
        if package.form is not Form.INSTALLED and real in package.files:
            native = package.store.facts(package.files[real]).native
            binary = native.slice_for(platform.os, platform.machine) if native else None
            if binary:
                copies[package] = binary
    return copies


def _shortfalls(scene: Scene, path: str, order: Imports, link: Link) -> Iterator[_Shortfall]:
    if link.requester is None or link.requester.binary is None:
        return
    copies = _copies(scene, path)
    asked = link.dependency.symbols.set or link.requester.binary.imports.set
    needed = frozenset[str]().union(*(asked & binary.exports.set for binary in copies.values()))
    for package, binary in copies.items():
        lacking = needed - binary.exports.set
        if lacking:
            yield _Shortfall(order, link.requester.path, package, lacking)


def _judge(scene: Scene, rivals: tuple[Package, ...], files: list[str], shortfalls: list[_Shortfall]) -> Judgement:
    count = f"{len(files)} paths" if len(files) > 1 else "one path"
    lines = [
        f"{' and '.join(map(str, rivals))} put different files at {count}.",
        f"The install order decides: whichever is installed last wins {listing(map(scene.prefix.short, files))}, "
        "and removing either breaks the other.",
    ]
    remedy = "Install only one of them, and have the packages declare that they conflict."
    if shortfalls:
        first = shortfalls[0]
        lines.append(
            f"If {first.package.name} wins, {scene.prefix.describe(first.user)} lacks "
            f"{counted(len(first.symbols), 'symbol')}: {symbol_listing(sorted(first.symbols))}."
        )
        remedy = f"Keep out {first.package.name} {first.package.version}: require another version of it. {remedy}"
    cure = _for_two_generations(scene, rivals, shortfalls)
    return scene.judge(
        RULE,
        Severity.WARNING,
        ["+".join(sorted(package.name for package in rivals))],
        message="\n".join(lines),
        remedy=cure or remedy,
        files=files,
        effects={shortfall.order: Verdict.RISK for shortfall in shortfalls},
        owners=rivals,
    )


def _for_two_generations(scene: Scene, rivals: tuple[Package, ...], shortfalls: list[_Shortfall]) -> str | None:
    """Return the cure for one library's wheels for two CUDA generations. Removing one deletes the other's files too."""
    generations = {package: found for package in rivals if (found := cuda.generation_of(package.name))}
    libraries = {library for library, _ in generations.values()}
    if len(generations) < len(rivals) or len(libraries) > 1 or any(package.is_conda for package in rivals):
        return None
    falls_short = {shortfall.package for shortfall in shortfalls}
    required = {name for package in scene.prefix.packages for name in package.requirement_names}
    kept = max(rivals, key=lambda rival: (rival not in falls_short, rival.name in required, generations[rival]))
    others = [package.name for package in rivals if package is not kept]
    users = [package.name for package in scene.prefix.packages if set(others) & set(package.requirement_names)]
    first = f"Choose releases of {listing(users)} for the CUDA of {kept.name}. " if users else ""
    return (
        f"{first}Remove {listing(others)}, and reinstall {kept.name}, whose files go with it: "
        f"pip uninstall -y {' '.join(others)} && pip install --force-reinstall --no-deps {kept.name}=={kept.version}"
    )
