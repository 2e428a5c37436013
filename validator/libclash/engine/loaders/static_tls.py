"""How glibc hands out its reserve of static thread-local storage. See `_dl_try_allocate_static_tls` in dl-reloc.c."""

import itertools
from collections.abc import Iterator

from libclash.engine.loaders.process import Image, Phase, Process
from libclash.knowledge import systems


def demands(process: Process, *, rationed: bool) -> dict[Image, int]:
    """Return the bytes of the reserve that each image takes, or must have. A program's own libraries need none.

    Initial-exec storage must come from the reserve. TLS descriptors take from it only if they fit, and a glibc that is
    `rationed` keeps them to a share.
    """
    taken: dict[Image, int] = {}
    left = systems.STATIC_TLS_RESERVE
    left_for_descriptors = systems.STATIC_TLS_FOR_DESCRIPTORS if rationed else left
    for image in _in_relocation_order(process):
        if image.binary is None:
            continue
        if image.binary.static_tls:
            taken[image] = image.binary.static_tls
        elif 0 < image.binary.descriptor_tls <= min(left, left_for_descriptors):
            taken[image] = image.binary.descriptor_tls
            left_for_descriptors -= taken[image]
        left -= taken.get(image, 0)
    return taken


def _in_relocation_order(process: Process) -> Iterator[Image]:
    """Each dlopen relocates what it has loaded from the last image to the first."""
    for cause, images in itertools.groupby(process.images, key=lambda image: image.cause):
        if cause.phase is not Phase.START:
            yield from reversed(list(images))
