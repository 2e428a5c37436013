"""A wheel's tag admits platforms or Pythons on which its native code cannot load."""

from collections.abc import Iterator

from libclash.engine.imports.usage import is_for_users
from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.knowledge import python_api
from libclash.model.pythons import Interpreter, PythonRange
from libclash.model.results import Severity, Verdict
from libclash.packages.binaries import c_api
from libclash.packages.binaries.model import Binary
from libclash.packages.sources.package import Form, Package
from libclash.packages.sources.python_names import python_of_file
from libclash.support import paths

RULE = "wrong-tag"


def run(scene: Scene) -> Iterator[Judgement]:
    for package, binaries in scene.judged_binaries():
        if package.form is not Form.WHEEL:
            continue
        if not package.promises:
            yield from _native_but_tagged_pure(scene, package, binaries)
        yield from _linked_to_one_python(scene, package, binaries)
        if package.promises:
            yield from _named_for_one_python(scene, package, binaries)
            yield from _named_for_another_python(scene, package, binaries)
            yield from _built_for_the_gil(scene, package, binaries)


def _native_but_tagged_pure(scene: Scene, package: Package, binaries: dict[str, Binary]) -> Iterator[Judgement]:
    """Optional files and launchers are fine, and so is a wheel that picks from builds for several systems."""
    libraries = [path for path, binary in binaries.items() if binary.is_library]
    systems = {binary.os for _, native in package.natives() for binary in native.slices if binary.is_library}
    needed = [path for path in libraries if impacts.of_files(scene, [path]).required] if len(systems) == 1 else []
    if needed:
        yield scene.judge(
            RULE,
            Severity.ERROR,
            [package.name, "platform"],
            message=f"{package} is tagged for any platform, but cannot do without code for {scene.system.platform}.\n"
            f"It loads {listing(map(scene.prefix.short, needed))}, so it installs everywhere and fails elsewhere.",
            remedy="Build it as a platform wheel: declare the extension, or set Root-Is-Purelib to false and retag it.",
            for_users="Use it on this platform only.",
            is_about_other_machines=True,
            files=needed,
        )


def linked_python(library: str) -> Interpreter | None:
    """Return the one Python whose own library this is. python3.dll serves every version, and gives None."""
    match = python_api.DLL_NAME.fullmatch(library.lower()) or python_api.SHARED_LIBRARY_NAME.search(library)
    if match is None or not match[1]:
        return None
    return Interpreter((3, int(match[1])), free_threaded=bool(match[2]))


def _admits_only(pythons: tuple[PythonRange, ...], python: Interpreter) -> bool:
    return bool(pythons) and all(not admitted.later_versions and admitted.admits(python) for admitted in pythons)


def wrong_links(scene: Scene) -> set[tuple[str, str]]:
    """Return each module that this rule blames for linking to one Python's library, with that library's name."""
    links: set[tuple[str, str]] = set()
    for package, binaries in scene.judged_binaries():
        if package.form is Form.WHEEL:
            links.update(_wrongly_linked(scene, package, binaries).items())
    return links


def _wrongly_linked(scene: Scene, package: Package, binaries: dict[str, Binary]) -> dict[str, str]:
    """Return the modules that other Pythons would import too, each with the library of the one that it links to."""
    linked: dict[str, str] = {}
    for path, binary in binaries.items():
        is_generic = python_of_file(paths.base_name(path)) in (None, scene.prefix.layout.python)
        if not binary.is_extension or not is_generic or not scene.modules.finder.name_of(path):
            continue
        for dependency in binary.dependencies:
            python = linked_python(dependency.name)
            if python and not dependency.weak and not _is_right_for(package, path, python):
                linked[path] = paths.base_name(dependency.name)
    # A package may hold a folder for each Python, and choose. Then nothing imports the others.
    if len(set(linked.values())) > 1 and not impacts.of_files(scene, linked).required:
        return {}
    if linked and _is_this_python(scene, linked) and _has_a_build_for_each(package):
        return {}
    return linked


def _is_this_python(scene: Scene, linked: dict[str, str]) -> bool:
    return all(linked_python(library) == scene.prefix.layout.python for library in linked.values())


def _linked_to_one_python(scene: Scene, package: Package, binaries: dict[str, Binary]) -> Iterator[Judgement]:
    linked = _wrongly_linked(scene, package, binaries)
    if not linked:
        return
    impact = impacts.of_files(scene, linked)
    yield scene.judge(
        RULE,
        impact.severity,
        [package.name, "python-library"],
        message=f"{package} is tagged for Python {_tags(package)}, but links to {listing(linked.values())}.\n"
        f"Linked by {listing(map(scene.prefix.short, linked))}. Under any other Python that fails, or loads a second.",
        remedy="Build it with the Python that the tag names. For abi3, define Py_LIMITED_API and link to python3.dll.",
        for_users="Use the Python that it links to, or choose another release.",
        is_about_other_machines=_is_this_python(scene, linked),
        files=linked,
        effects={} if _is_this_python(scene, linked) else impact.effects(),
        location=impact.location,
    )


def _is_right_for(package: Package, path: str, python: Interpreter) -> bool:
    return python_of_file(paths.base_name(path)) == python or _admits_only(package.pythons, python)


def _has_a_build_for_each(package: Package) -> bool:
    """Whether the package has other modules that link to other Pythons, as one does that chooses at run time."""
    dependencies = (each for _, native in package.natives() for part in native.slices for each in part.dependencies)
    return len(set(filter(None, (linked_python(dependency.name) for dependency in dependencies)))) > 1


def _tags(package: Package) -> str:
    return ", ".join(map(str, package.pythons)) or "3"


def _named_for_one_python(scene: Scene, package: Package, binaries: dict[str, Binary]) -> Iterator[Judgement]:
    """Judge the modules that only this Python finds, in a wheel that later ones install too."""
    python = scene.prefix.layout.python
    if _admits_only(package.pythons, python) or package.needs_one_python:
        return
    files = []
    for path, binary in binaries.items():
        if binary.is_extension and python_of_file(paths.base_name(path)) == python and _is_only_build(package, path):
            files.append(path)
    if files:
        impact = impacts.of_files(scene, files)
        yield scene.judge(
            RULE,
            impact.severity,
            [package.name, "module-name"],
            message=f"{package} is tagged for Python {_tags(package)}, but has modules that only {python} imports.\n"
            f"Other versions do not find {listing(map(scene.prefix.short, files))}.",
            remedy="Build with py_limited_api, which names them *.abi3.so or *.pyd. Or tag it for one Python.",
            for_users="Stay with this Python, or choose another release.",
            is_about_other_machines=True,
            files=files,
            location=impact.location,
        )


def _named_for_another_python(scene: Scene, package: Package, binaries: dict[str, Binary]) -> Iterator[Judgement]:
    """Judge a wheel whose modules are for its users to import. `missing-module` follows the package's own imports."""
    finder = scene.modules.finder
    extensions = [path for path, binary in binaries.items() if binary.is_extension]
    if any(map(finder.extension_name, extensions)):
        return
    files = [path for path in extensions if _is_for_users_alone(scene, package, path)]
    if files:
        yield scene.judge(
            RULE,
            Severity.ERROR,
            [package.name, "other-python"],
            message=f"{package} is tagged for Python {_tags(package)}, but has no module that "
            f"{scene.prefix.layout.group} imports.\nIt ignores {listing(map(scene.prefix.short, files))}.",
            remedy="Build it with the Python and for the platform that the tag names, in a clean build folder.",
            files=files,
        )


def _built_for_the_gil(scene: Scene, package: Package, binaries: dict[str, Binary]) -> Iterator[Judgement]:
    """The ABI tag `none` admits a free-threaded Python, whose objects have another layout."""
    python = scene.prefix.layout.python
    if not python.free_threaded:
        return
    used = {
        path: c_api.symbols_used(binary)
        for path, binary in binaries.items()
        if binary.is_extension and scene.modules.finder.name_of(path) and python_of_file(paths.base_name(path)) is None
    }
    if not used or any(symbols & python_api.FREE_THREADED_ONLY for symbols in used.values()):
        return
    certain = [path for path, symbols in used.items() if python_api.DEALLOCATES_INLINE in symbols]
    files = certain or list(used)
    impact = impacts.of_files(scene, files)
    built = "are built" if certain else "seem to be built"
    yield scene.judge(
        RULE,
        impact.severity if certain else Severity.WARNING,
        [package.name, "free-threaded"],
        message=f"{package} installs on the free-threaded Python {python}, but its modules {built} for the GIL.\n"
        f"Importing {listing(map(scene.prefix.short, files), 3)} there crashes, since objects have another layout.",
        remedy="Give the wheel the ABI tag of the Python that built it, not `none`.",
        for_users="Use a Python with the GIL.",
        files=files,
        effects=impact.effects(Verdict.FAILS if certain else Verdict.RISK),
        location=impact.location,
    )


def _is_for_users_alone(scene: Scene, package: Package, path: str) -> bool:
    """Whether an extension has a public name which no other file answers, and which no source of the package uses."""
    site = scene.prefix.layout.site_packages
    stem, _, suffix = paths.base_name(path).partition(".")
    if not paths.is_within(path, site) or not suffix.endswith((".so", ".pyd")) or not is_for_users(path):
        return False
    parts = [*filter(None, paths.parent(path).removeprefix(site).split("/")), stem]
    is_public = all(part.isidentifier() and not part.startswith("_") for part in parts)
    return (
        is_public
        and not scene.modules.finder.find(".".join(parts))
        and not scene.modules.usage.sources_mentioning(package, stem)
    )


def _is_only_build(package: Package, path: str) -> bool:
    start = paths.join(paths.parent(path), paths.base_name(path).partition(".")[0] + ".")
    return not any(other != path and other.startswith(start) for other, _ in package.natives())
