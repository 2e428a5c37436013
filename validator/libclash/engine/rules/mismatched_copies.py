"""An extension takes another's objects through its C API, and the two hold different versions of their library."""

from collections.abc import Iterator
from typing import NamedTuple

from libclash.engine.loaders.crossings import linked_from
from libclash.engine.loaders.process import Image, Process
from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene
from libclash.knowledge import partners
from libclash.model.platforms import Version, dotted
from libclash.model.results import Severity, Verdict

RULE = "mismatched-copies"


class _Copy(NamedTuple):
    extension: str
    holder: str
    """The extension itself, or a library that it links to."""
    version: Version


def run(scene: Scene) -> Iterator[Judgement]:
    images = {image.path: image for process in scene.processes for image in _c_api_users(process)}
    reported = set()
    for user in images.values():
        copies = _copies(user)
        if not copies:
            continue
        for provider in _providers(scene, user, images):
            theirs = _copies(provider)
            for library, own in copies.items():
                key = library, scene.owner_name(user.path), scene.owner_name(provider.path)
                if library in theirs and own.version != theirs[library].version and key not in reported:
                    reported.add(key)
                    yield _judge(scene, library, own, theirs[library])


def _c_api_users(process: Process) -> Iterator[Image]:
    for image in process.images:
        if image.inside and image.binary and image.binary.is_extension and image.binary.partners.uses_c_api_table:
            yield image


def _providers(scene: Scene, user: Image, images: dict[str, Image]) -> Iterator[Image]:
    """Yield the extensions of other packages that a file names, and that have a table of C functions."""
    package = scene.owner_name(user.path)
    names = user.binary.python_modules if user.binary else ()
    for module in filter(None, map(scene.modules.finder.find, names)):
        if module.path in images and scene.owner_name(module.path) != package:
            yield images[module.path]


def _copies(extension: Image) -> dict[str, _Copy]:
    """Return the copy that an extension uses of each library whose objects packages hand to each other."""
    copies: dict[str, _Copy] = {}
    for image in linked_from(extension):
        versions = image.binary.partners.library_versions if image.binary and image.inside else {}
        for library, version in versions.items():
            if library in partners.HANDED_OVER:
                copies.setdefault(library, _Copy(extension.path, image.path, version))
    return copies


def _judge(scene: Scene, library: str, own: _Copy, theirs: _Copy) -> Judgement:
    prefix = scene.prefix
    user = prefix.owners[own.extension]
    provider = prefix.owners[theirs.extension]
    impact = impacts.of_files(scene, [own.extension])
    return scene.judge(
        RULE,
        Severity.WARNING,
        [library, user.name, provider.name],
        message=f"{user} holds {library} {dotted(own.version)}, and takes objects from {provider}, which holds "
        f"{library} {dotted(theirs.version)}.\n"
        f"{prefix.short(own.extension)} uses the C API of {prefix.short(theirs.extension)}. The copies lay their "
        "structures out differently, so the import is refused, or one misreads what the other made.",
        remedy=f"Require the releases of {provider.name} that hold {library} {dotted(own.version)}.",
        for_users=f"Install such a release, or build both packages from source against one {library}.",
        files=[own.extension, own.holder, theirs.extension, theirs.holder],
        effects=impact.effects(Verdict.RISK),
        location=impact.location,
    )
