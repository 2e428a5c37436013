"""Files that export their own copy of a fragile part of the C++ library, and the files that depend on it."""

import functools
import re
from collections.abc import Iterator

from libclash.engine.loaders.process import Image, Phase
from libclash.knowledge import embedded
from libclash.knowledge.embedded import RuntimePart
from libclash.model.platforms import OS
from libclash.packages.binaries.model import Binary

_SHARED_NAME = embedded.CXX_RUNTIME + ".so"


def is_shared_runtime(image: Image) -> bool:
    """Whether it is libstdc++ under its own name, of which a process loads a second only by its path."""
    return image.name.startswith(_SHARED_NAME)


def is_apple_runtime(image: Image) -> bool:
    return image.name.startswith(embedded.APPLE_CXX_RUNTIME + ".")


def links_apple_runtime(image: Image) -> bool:
    return any(map(is_apple_runtime, image.dependencies()))


def exposed_strings(image: Image) -> tuple[str, ...]:
    """Return the functions of `std::string` that a Mach-O file has in its own libc++, and would take from another."""
    binary = image.binary
    if binary is None or not image.inside or binary.machine != embedded.MACHINE_WITH_TWO_STRING_LAYOUTS:
        return ()
    if not binary.weak_lookups or is_apple_runtime(image):
        return ()
    return _exposed_strings(binary)


@functools.lru_cache(maxsize=8192)
def _exposed_strings(binary: Binary) -> tuple[str, ...]:
    if embedded.APPLE_STRING_FUNCTION not in binary.exports.set:
        return ()
    return tuple(filter(embedded.APPLE_STRING_METHOD.match, binary.weak_lookups))


def parts_held(image: Image) -> tuple[RuntimePart, ...]:
    if not image.inside or image.binary is None or image.binary.os is not OS.LINUX:
        return ()
    parts = _parts_exported(image.binary)
    return () if parts and is_shared_runtime(image) else parts


def holders(images: list[Image]) -> Iterator[tuple[Image, tuple[RuntimePart, ...]]]:
    """Yield the images of a process that hold parts, with those. A second shared libstdc++ holds them all."""
    has_shared_runtime = False
    for image in images:
        parts = parts_held(image)
        if is_shared_runtime(image):
            # A file that is only shipped is simulated on demand, though nothing opens it by its path.
            if has_shared_runtime and image.inside and image.binary and image.cause.phase is Phase.IMPORT:
                parts = _parts_exported(image.binary)
            has_shared_runtime = True
        if parts:
            yield image, parts


@functools.lru_cache(maxsize=8192)
def _parts_exported(binary: Binary) -> tuple[RuntimePart, ...]:
    exports = binary.exports.joined
    held = (part for part in embedded.runtime_parts() if re.search(part.marker, exports))
    return tuple(part for part in held if not part.unless or not re.search(part.unless, exports))


@functools.lru_cache(maxsize=8192)
def imports_of(binary: Binary, part: RuntimePart) -> tuple[str, ...]:
    """Return what a file imports of a part."""
    pattern = re.compile(part.used_by)
    return tuple(filter(pattern.match, binary.imports))


def takes_relays(holder: Image, part: RuntimePart) -> bool:
    """Whether a copy has a function of a part that the shared library calls through the loader."""
    if holder.binary is None:
        return False
    # The shared library asks for its own versions, which only a definition without a version can also answer.
    offered = holder.binary.for_any_version
    return re.search(part.relayed_to or part.marker, offered.joined) is not None


def unique_state(image: Image, part: RuntimePart) -> tuple[str, ...]:
    """Return a copy's GNU-unique variables of a part, if it asks the loader for them."""
    return _unique_lookups(image.binary, part.unique) if image.binary and part.unique else ()


@functools.lru_cache(maxsize=8192)
def _unique_lookups(binary: Binary, pattern: str) -> tuple[str, ...]:
    matching = filter(re.compile(pattern).match, binary.unique_definitions)
    return tuple(name for name in matching if name in binary.own_lookups.set)
