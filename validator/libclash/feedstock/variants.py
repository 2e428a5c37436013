"""The builds that a feedstock's CI makes, from `.ci_support` and `conda-forge.yml`."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from libclash.feedstock import documents, templates
from libclash.feedstock.documents import Table, Text
from libclash.feedstock.folder import Folder, RecipeError
from libclash.results import Location, Skipped

FORGE_CONFIG = "conda-forge.yml"
_USUAL_PLATFORMS = ("linux-64", "osx-64", "osx-arm64", "win-64")
_USUAL_PYTHONS = ("3.11", "3.12", "3.13", "3.14")
_MOST_PER_FILE = 64
# What conda-forge's global pinning gives to a recipe that tests for CUDA.
_DEFAULTS = {"cuda_compiler_version": "None"}


@dataclass(frozen=True)
class Variant:
    label: str
    values: Mapping[str, str]
    untested: Location | None
    """The setting that makes this a cross-build whose tests never run."""

    @property
    def platform(self) -> str:
        return self.values["target_platform"]

    @property
    def system(self) -> str:
        return self.platform.partition("-")[0]

    @property
    def is_cross(self) -> bool:
        return self.values["build_platform"] != self.platform

    @property
    def uses_batch(self) -> bool:
        return self.values["build_platform"].startswith("win")


def read(folder: Folder, skipped: list[Skipped]) -> list[Variant]:
    forge = documents.parse(folder.text(FORGE_CONFIG), FORGE_CONFIG) if folder.has(FORGE_CONFIG) else Table()
    variants, words = [], _words_used(folder)
    for label, platform, config in _configs(folder, skipped):
        combinations = list(itertools.islice(_combinations(config, words), _MOST_PER_FILE + 1))
        if len(combinations) > _MOST_PER_FILE:
            skipped.append(Skipped(f"some variants of {label}", f"it has more than {_MOST_PER_FILE}"))
        for values in combinations[:_MOST_PER_FILE]:
            target = values.get("target_platform", platform)
            key = target.replace("-", "_")
            builder = (forge.table("build_platform").word(key) or target).replace("_", "-")
            untested = builder != target and _skips_cross_tests(forge, target)
            where = Location(FORGE_CONFIG, forge.table("build_platform").lines[key]) if untested else None
            platforms = {"target_platform": target, "build_platform": builder}
            variants.append(Variant(label, _DEFAULTS | values | platforms, where))
    return variants


def _skips_cross_tests(forge: Table, target: str) -> bool:
    legacy = "native_and_emulated" if documents.is_true(forge.word("test_on_native_only")) else "all"
    mode = forge.word("test") or legacy
    return mode == "native" or (mode == "native_and_emulated" and not target.startswith("linux"))


def _configs(folder: Folder, skipped: list[Skipped]) -> Iterator[tuple[str, str, Table]]:
    files = [name for name in folder.names(".ci_support", "*.yaml") if not name.startswith(".ci_support/clobber_")]
    for name in files:
        label = name.removeprefix(".ci_support/").removesuffix(".yaml")
        named = re.match(r"(linux|osx|win)(?:_(64|32|arm64|aarch64|ppc64le|s390x))?", label)
        try:
            config = documents.parse(folder.text(name), name)
        except RecipeError as error:
            skipped.append(Skipped(f"the variant {label}", str(error)))
        else:
            yield label, f"{named[1]}-{named[2] or 64}" if named else _USUAL_PLATFORMS[0], config
    if files:
        return
    why = f"there is no .ci_support, so {', '.join(_USUAL_PLATFORMS)} were assumed. Run `conda smithy rerender` first"
    skipped.append(Skipped("the real variants", why))
    own = next(filter(folder.has, map(folder.beside_recipe, ("conda_build_config.yaml", "variants.yaml"))), None)
    for platform in _USUAL_PLATFORMS:
        names = templates.names_for({"target_platform": platform, "build_platform": platform})
        text = "\n".join(templates.select(folder.text(own).split("\n"), names, own)) if own else ""
        config = templates.render_v1(documents.parse(text, own or ""), names, own or "")
        config.setdefault("python", [Text(version) for version in _USUAL_PYTHONS])
        yield platform, platform, config


def _words_used(folder: Folder) -> set[str]:
    """The words of the recipe and its scripts, apart from bare requirements, which read the same under any pin."""
    words = {"python", "target_platform", "mkl", "c_compiler", "cxx_compiler"}
    scripts = (name for suffix in ("sh", "bat") for name in folder.names(folder.beside_recipe("."), f"**/*.{suffix}"))
    for name in (folder.recipe, *scripts):
        with contextlib.suppress(RecipeError):
            words.update(re.findall(r"\w[\w-]*", re.sub(r"(?m)^ *- [\w.-]+$", "", folder.text(name))))
    return words


def _combinations(config: Table, words: set[str]) -> Iterator[dict[str, str]]:
    lists = {key: [str(text) for text in config.texts(key)] for key in config if key != "zip_keys"}
    lists = {key: values for key, values in lists.items() if values}
    zipped = config.get("zip_keys")
    nested = zipped if isinstance(zipped, list) and all(isinstance(one, list) for one in zipped) else [zipped]
    groups = [[str(key) for key in documents.listed(group) if str(key) in lists] for group in nested]
    groups += [[key] for key in lists if not any(key in group for group in groups)]
    axes = [
        [dict(zip(group, row, strict=True)) for row in zip(*(lists[key] for key in group), strict=False)]
        for group in groups
        if group
    ]
    for parts in itertools.product(*(rows if rows[0].keys() & words else rows[:1] for rows in axes)):
        yield {key: value for part in parts for key, value in part.items()}
