"""What a conda package's recipe says about linking. Builders store the rendered recipe under info/recipe."""

import functools
import re
from typing import Any

from libclash.packages.sources.archive_store import ArchiveStore
from libclash.packages.sources.package import Allowances, Package

_RENDERED_META = "info/recipe/meta.yaml"
_RENDERED_V1 = "info/recipe/rendered_recipe.yaml"
_CDT = re.compile(rb"(?:- |name: )([\w+-]+?)-(?:cos\d|conda)-(?:x86_64|aarch64|ppc64le)\b")
_WHOLE_RECIPES = ("info/recipe/parent/meta.yaml", "info/recipe/recipe.yaml")


def allowances_of(package: Package) -> Allowances:
    return package.allowances or _stored_allowances(package)


@functools.lru_cache(maxsize=1)  # The questions about one package come together.
def _stored_allowances(package: Package) -> Allowances:
    build = _section(_document(package, _RENDERED_META), "build")
    linking = _section(_document(package, _RENDERED_V1), "recipe", "build", "dynamic_linking")
    libraries = _patterns(build.get("missing_dso_whitelist")) + _patterns(linking.get("missing_dso_allowlist"))
    return Allowances(libraries, _patterns(build.get("overlinking_ignore_patterns")))


def system_packages(package: Package) -> list[str]:
    """Return the CDTs that it was built with, such as `libx11-cos7-x86_64`: stand-ins for what users' systems hold."""
    text = _text(package, _RENDERED_META) + _text(package, _RENDERED_V1)
    return [name.decode() for name in _CDT.findall(text)]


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
