"""Code that needs a newer processor than the machine has, with nothing that tests the processor first."""

from collections.abc import Iterator

from libclash.engine.imports.usage import is_for_users
from libclash.engine.loaders.crossings import linked_from
from libclash.engine.loaders.process import Image
from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.knowledge import processors, runtimes
from libclash.model.machine import CpuLevel
from libclash.model.results import Severity, Verdict
from libclash.packages.binaries.model import Binary
from libclash.packages.sources.package import Package
from libclash.support import paths

RULE = "cpu-level"


def run(scene: Scene) -> Iterator[Judgement]:
    limit = scene.request.machine.cpu or processors.USUAL_LEVEL
    above = {path: binary for path, binary in scene.binaries.items() if _need(binary).rank > limit.rank}
    for package, binaries in scene.by_owner(above):
        if scene.request.machine.cpu is None and _is_kept_from_older_machines(package):
            continue
        unguarded = {path: binary for path, binary in binaries.items() if not _is_guarded(scene, path, binary, limit)}
        files = [path for path in unguarded if impacts.of_files(scene, [path]).required]
        if not files and _leaves_no_other_module(scene, package, unguarded):
            files = list(unguarded)
        if files and (package.judged or impacts.of_files(scene, files).orders):
            yield _judge(scene, package, {path: binaries[path] for path in files}, limit)


def _need(binary: Binary) -> CpuLevel:
    use = binary.processor
    if use is None:
        return CpuLevel.BASELINE
    return use.declared if use.tests_processor or use.declared.rank > use.level.rank else use.level


def _is_kept_from_older_machines(package: Package) -> bool:
    return package.is_conda and any(spec.startswith(processors.CONDA_LEVEL_PACKAGES) for spec in package.requires)


def _is_guarded(scene: Scene, path: str, binary: Binary, limit: CpuLevel) -> bool:
    """Whether a file that links to this one, or another part of its package, may test the processor for it."""
    if binary.processor and binary.processor.declared.rank > limit.rank:
        return False  # The loader refuses it before any of its code could be passed over.
    package = scene.prefix.owners[path]
    images = (image for encounter in scene.encounters.get(path, ()) for image in encounter.process.images)
    for image in (image for image in images if image.path == path):
        # Bundled libraries and runtimes test the processor for their own sake.
        helpers = [
            helper
            for helper in linked_from(image)
            if scene.prefix.owners.get(helper.path) is package
            and not (helper.runtime or runtimes.is_hashed(helper.path))
        ]
        if any(map(_tests_processor, (*image.ancestry(), *helpers))):
            return True
    modules = (file for file in package.files if file.endswith((".py", ".so")) and is_for_users(file))
    if any(processors.ASKING_SYMBOL.search(paths.base_name(file)) for file in modules):
        return True
    sources = (
        source for word in processors.ASKING_WORDS for source in scene.modules.usage.sources_mentioning(package, word)
    )
    return any(map(is_for_users, sources))


def _tests_processor(image: Image) -> bool:
    use = image.binary.processor if image.inside and image.binary else None
    return use is not None and use.tests_processor


def _leaves_no_other_module(scene: Scene, package: Package, unguarded: dict[str, Binary]) -> bool:
    """Whether all of the package's extension modules are among these, so that its code has no other to choose.

    A fallback in pure Python is no help unless the code asks first: `except ImportError` does not catch SIGILL.
    """
    owners = scene.prefix.owners
    extensions = {path for path, binary in scene.binaries.items() if binary.is_extension and owners[path] is package}
    if not extensions or not extensions <= unguarded.keys():
        return False
    return not any(scene.modules.usage.sources_mentioning(package, word) for word in processors.FEATURE_WORDS)


def _judge(scene: Scene, package: Package, binaries: dict[str, Binary], limit: CpuLevel) -> Judgement:
    files = sorted(binaries, key=lambda path: -_need(binaries[path]).rank)
    use = binaries[files[0]].processor
    assert use
    level = _need(binaries[files[0]])
    if use.declared is level:
        evidence = "Its ELF note says so, and glibc refuses to load it on a lower level."
    else:
        instruction = f"`{use.example}`" if use.example else "such an instruction"
        evidence = f"Nothing tests the processor first, so {instruction} ends the process with SIGILL."
    is_described = scene.request.machine.cpu is not None
    machines = f"the processor is {limit}" if is_described else "many processors lack"
    impact = impacts.of_files(scene, files)
    is_refused = is_described and use.declared.rank > limit.rank
    return scene.judge(
        RULE,
        Severity.ERROR if is_described else Severity.WARNING,
        [package.name],
        message=f"{package} needs {level} ({processors.ADDITIONS[level]}), {'but' if is_described else 'which'} "
        f"{machines}.\nCompiled so: {listing(map(scene.prefix.short, files), 3)}. {evidence}",
        remedy=f"Build without -march=native, for {limit} at most, or choose the faster code at run time.",
        for_users="Choose another release.",
        files=files,
        effects=impact.effects(Verdict.FAILS if is_refused else Verdict.RISK),
        location=impact.location,
    )
