"""The builds that a feedstock's CI makes, from `.ci_support` and `conda-forge.yml`."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from libclash.model.results import Location, Skipped
from libclash.packages.recipes import documents, templates
from libclash.packages.recipes.documents import Text, YamlTable
from libclash.packages.recipes.folder import Folder, RecipeError

FORGE_CONFIG = "conda-forge.yml"
_USUAL_PLATFORMS = ("linux-64", "osx-64", "osx-arm64", "win-64")
_USUAL_PYTHONS = ("3.11", "3.12", "3.13", "3.14")
_MOST_PER_FILE = 64
# What conda-forge's global pinning gives to a recipe that tests for CUDA.
_DEFAULTS = {"cuda_compiler_version": "None"}
NOT_RENDERED = Skipped(
    "the real variants",
    f"there is no .ci_support, so {', '.join(_USUAL_PLATFORMS)} were assumed. Run `conda smithy rerender` first",
)


@dataclass(frozen=True)
class Variant:
    label: str
    """The name of its CI job. One job can build several variants."""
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


@dataclass(frozen=True)
class _CiJob:
    label: str
    platform: str
    """As the file's name tells it. The config's own `target_platform` goes first."""
    config: YamlTable


def read(folder: Folder, skipped: list[Skipped]) -> list[Variant]:
    """Return the variants of every CI job, and add what cannot be read to `skipped`."""
    forge = documents.parse(folder.text(FORGE_CONFIG), FORGE_CONFIG) if folder.has(FORGE_CONFIG) else YamlTable()
    words = _words_used(folder)
    variants = []
    for job in _ci_jobs(folder, skipped):
        combinations = list(itertools.islice(_combinations(job.config, words), _MOST_PER_FILE + 1))
        if len(combinations) > _MOST_PER_FILE:
            skipped.append(Skipped(f"some variants of {job.label}", f"it has more than {_MOST_PER_FILE}"))
        variants += [_variant(job, values, forge) for values in combinations[:_MOST_PER_FILE]]
    return variants


def given(values: Mapping[str, str]) -> Variant:
    """Return the variant of a build that is under way."""
    return Variant("this build", {**_DEFAULTS, **values}, untested=None)


def _variant(job: _CiJob, values: dict[str, str], forge: YamlTable) -> Variant:
    target = values.get("target_platform", job.platform)
    key = target.replace("-", "_")
    builders = forge.table("build_platform")
    builder = (builders.word(key) or target).replace("_", "-")
    untested = None
    if builder != target and _skips_cross_tests(forge, target):
        untested = Location(FORGE_CONFIG, builders.lines[key])
    platforms = {"target_platform": target, "build_platform": builder}
    return Variant(job.label, _DEFAULTS | values | platforms, untested)


def _skips_cross_tests(forge: YamlTable, target: str) -> bool:
    legacy = "native_and_emulated" if documents.is_true(forge.word("test_on_native_only")) else "all"
    mode = forge.word("test") or legacy
    return mode == "native" or (mode == "native_and_emulated" and not target.startswith("linux"))


def _ci_jobs(folder: Folder, skipped: list[Skipped]) -> Iterator[_CiJob]:
    files = [name for name in folder.names(".ci_support", "*.yaml") if not name.startswith(".ci_support/clobber_")]
    if not files:
        skipped.append(NOT_RENDERED)
        yield from (_assumed_job(folder, platform) for platform in _USUAL_PLATFORMS)
    for name in files:
        label = name.removeprefix(".ci_support/").removesuffix(".yaml")
        try:
            config = documents.parse(folder.text(name), name)
        except RecipeError as error:
            skipped.append(Skipped(f"the variant {label}", str(error)))
        else:
            yield _CiJob(label, _platform_in(label), config)


def _platform_in(label: str) -> str:
    named = re.match(r"(linux|osx|win)(?:_(64|32|arm64|aarch64|ppc64le|s390x))?", label)
    if named is None:
        return _USUAL_PLATFORMS[0]
    return f"{named[1]}-{named[2] or 64}"


def _assumed_job(folder: Folder, platform: str) -> _CiJob:
    """Return a job for a recipe that has no `.ci_support`, with the variants that lie beside the recipe."""
    config = YamlTable()
    candidates = map(folder.beside_recipe, ("conda_build_config.yaml", "variants.yaml"))
    file = next(filter(folder.has, candidates), None)
    if file:
        names = templates.names_for({"target_platform": platform, "build_platform": platform})
        text = "\n".join(templates.select(folder.text(file).split("\n"), names, file))
        config = templates.render_v1(documents.parse(text, file), names, file)
    config.setdefault("python", [Text(version) for version in _USUAL_PYTHONS])
    return _CiJob(platform, platform, config)


def _words_used(folder: Folder) -> set[str]:
    """The words of the recipe and its scripts, apart from bare requirements, which read the same under any pin."""
    words = {"python", "target_platform", "mkl", "c_compiler", "cxx_compiler"}
    scripts = (name for suffix in ("sh", "bat") for name in folder.names(folder.beside_recipe("."), f"**/*.{suffix}"))
    for name in (folder.recipe, *scripts):
        with contextlib.suppress(RecipeError):
            words.update(re.findall(r"\w[\w-]*", re.sub(r"(?m)^ *- [\w.-]+$", "", folder.text(name))))
    return words


def _combinations(config: YamlTable, words: set[str]) -> Iterator[dict[str, str]]:
    """Yield a value for every key, in each combination. A key that is not among `words` keeps its first value."""
    values = {key: [str(text) for text in config.texts(key)] for key in config if key != "zip_keys"}
    values = {key: choices for key, choices in values.items() if choices}
    groups = [[key for key in group if key in values] for group in _zipped_keys(config)]
    groups += [[key] for key in values if not any(key in group for group in groups)]
    axes = []
    for group in filter(None, groups):
        rows = zip(*(values[key] for key in group), strict=False)
        axis = [dict(zip(group, row, strict=True)) for row in rows]
        axes.append(axis if words.intersection(group) else axis[:1])
    for parts in itertools.product(*axes):
        yield {key: value for part in parts for key, value in part.items()}


def _zipped_keys(config: YamlTable) -> list[list[str]]:
    """Return the groups of keys that vary together. A flat list is one group."""
    zipped = config.get("zip_keys")
    if isinstance(zipped, list) and all(isinstance(group, list) for group in zipped):
        return [[str(key) for key in documents.listed(group)] for group in zipped]
    return [[str(key) for key in documents.listed(zipped)]]
