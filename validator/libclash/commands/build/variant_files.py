"""Finding a recipe's variant files, and catching what the builders would misread."""

import re
from collections.abc import Sequence
from pathlib import Path

from libclash.model.platforms import OS, PLATFORMS, Platform, Version, dotted
from libclash.support.errors import UsageError
from libclash.support.files import decode_text

CONFIG = "conda_build_config.yaml"
# Before a nested block, brackets are a selector in the old spelling.
_FLOW_LIST = re.compile(r"^ *(?:- *\[[^][\n]+\] *$|[\w-]+: *\[[^][\n]+\] *$(?!\n *- ))", re.MULTILINE)
_ONE_TARGET = re.compile(r"^target_platform: *(?:\n *- *)?['\"]?([\w-]+)['\"]? *$(?!\n *- )", re.MULTILINE)
_C_LIBRARIES = {
    OS.LINUX: {"c_stdlib": "sysroot", "c_stdlib_version": "2.17"},
    OS.MACOS: {"c_stdlib": "macosx_deployment_target", "c_stdlib_version": "11.0"},
    OS.WINDOWS: {"c_stdlib": "vs"},
}


def shared(recipe: Path) -> Path | None:
    """Return the nearest config above a recipe in its repository, or else the one in the working directory."""
    folders = list(recipe.parents)
    root = next((index for index, folder in enumerate(folders) if (folder / ".git").exists()), None)
    if root is None:
        root = 2  # An export has no repository, and keeps its recipes in recipe/ or recipes/NAME/.
    above = folders[1 : root + 1]
    return next(filter(Path.is_file, (folder / CONFIG for folder in (*above, Path.cwd()))), None)


def in_order(recipe: Path, given: Sequence[Path]) -> list[Path]:
    """Return every file that applies. A later one overrides an earlier one."""
    own = (CONFIG, "variants.yaml") if recipe.name == "recipe.yaml" else (CONFIG,)
    found = [file for file in (shared(recipe), *map(recipe.with_name, own)) if file and file.is_file()]
    return [file.absolute() for file in (*dict.fromkeys(found), *given)]


def missing_pins(recipe: Path, files: Sequence[Path], platform: Platform, python: Version) -> dict[str, str]:
    """Return values for the keys that conda-forge recipes take from the global pinning, where no file sets them."""
    text = decode_text(recipe.read_bytes())
    personal = [Path.home() / CONFIG] if recipe.name == "meta.yaml" else []
    configs = [decode_text(file.read_bytes()) for file in (*personal, *files) if file.is_file()]

    def unset(key: str) -> bool:
        return not any(re.search(rf"\b{key}['\"]? *[:=]", content) for content in (text, *configs))

    pins: dict[str, str] = {}
    if "stdlib(" in text and unset("c_stdlib"):
        pins |= _C_LIBRARIES[platform.os]
    if "python_min" in text:
        pins["python_min"] = dotted(python)
    return {key: value for key, value in pins.items() if unset(key)}


def refuse_flow_lists(file: Path) -> None:
    text = decode_text(file.read_bytes())
    found = _FLOW_LIST.search(text)
    if found:
        line = text.count("\n", 0, found.start()) + 1
        raise UsageError(
            f"{file}:{line}: conda-build takes the brackets of `{found[0].strip()}` for a selector, and silently "
            "drops the values. Write a block list, with each value on its own line after a dash."
        )


def target_platform(files: Sequence[Path]) -> Platform | None:
    """Return the one platform that the files name, as each in a feedstock's .ci_support does."""
    for file in reversed(files):
        found = _ONE_TARGET.search(decode_text(file.read_bytes()))
        if found:
            return PLATFORMS.get(found[1])
    return None
