"""What a conda package's recipe says about linking. Builders store the rendered recipe under info/recipe."""

import fnmatch
from dataclasses import dataclass
from typing import Any

from libclash import paths
from libclash.sources.archive_store import ArchiveStore
from libclash.sources.package import Package

_RENDERED_META = "info/recipe/meta.yaml"
_RENDERED_V1 = "info/recipe/rendered_recipe.yaml"
_WHOLE_RECIPES = ("info/recipe/parent/meta.yaml", "info/recipe/recipe.yaml")


@dataclass(frozen=True)
class Allowances:
    """The links that a recipe tells its builder not to complain of."""

    libraries: tuple[str, ...] = ()
    """Patterns from `missing_dso_whitelist` or `missing_dso_allowlist`."""
    files: tuple[str, ...] = ()
    """Patterns from `overlinking_ignore_patterns`: the package's own files, whatever they link to."""

    def cover(self, file: str, request: str, answer: str | None = None) -> bool:
        """Whether `file` may ask for `request`. `answer` is the path in the prefix that answers, if one does."""
        name = paths.base_name(request)
        # The builders match against the request, its `$RPATH` form, or the file that they found.
        spellings = [request, name, f"$RPATH/{name}", f"lib/{name}", answer or name]
        patterns = [pattern.lower().replace("**/", "*") for pattern in self.libraries]
        if any(fnmatch.filter(map(str.lower, spellings), pattern) for pattern in patterns):
            return True
        return any(fnmatch.fnmatchcase(file, pattern) for pattern in self.files)


def allowances_of(package: Package) -> Allowances:
    build = _section(_document(package, _RENDERED_META), "build")
    linking = _section(_document(package, _RENDERED_V1), "recipe", "build", "dynamic_linking")
    libraries = _patterns(build.get("missing_dso_whitelist")) + _patterns(linking.get("missing_dso_allowlist"))
    return Allowances(libraries, _patterns(build.get("overlinking_ignore_patterns")))


def has_sibling_with_run_exports(package: Package) -> bool:
    """For a package that has no run_exports: whether its recipe gives some to another output."""
    return any(b"run_exports:" in _text(package, name).replace(b"ignore_run_exports", b"") for name in _WHOLE_RECIPES)


def _text(package: Package, name: str) -> bytes:
    if isinstance(package.store, ArchiveStore) and name in package.store.names:
        return package.store.read(name)
    return b""


def _document(package: Package, name: str) -> object:
    """Return a recipe that has allowances, or None. Most have none, and YAML is slow to parse."""
    text = _text(package, name)
    if b"missing_dso_" not in text and b"overlinking_ignore_patterns" not in text:
        return None
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        return YAML(typ="base").load(text)
    except (YAMLError, RecursionError):
        return None


def _section(document: object, *keys: str) -> dict[str, Any]:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def _patterns(value: object) -> tuple[str, ...]:
    if isinstance(value, dict):
        value = value.get("include")
    items = value if isinstance(value, list) else [value]
    return tuple(item for item in items if isinstance(item, str) and item)
