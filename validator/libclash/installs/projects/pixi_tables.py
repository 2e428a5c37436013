"""The tables of a pixi manifest, as types. A key that is neither in them nor harmless is listed as not checked."""

from typing import Any, ClassVar, Literal

import msgspec


class CondaSpec(msgspec.Struct, rename="kebab"):
    harmless: ClassVar = ("branch", "rev", "tag", "subdirectory")
    version: str = "*"
    build: str = ""
    build_number: str = ""
    channel: str = ""
    subdir: str = ""
    file_name: str = ""
    license: str = ""
    md5: str = ""
    sha256: str = ""
    url: str = ""
    git: str = ""
    path: str = ""


class PypiSpec(msgspec.Struct, rename="kebab"):
    harmless: ClassVar = ("editable", "branch", "rev", "tag", "subdirectory")
    version: str = ""
    extras: list[str] = []
    env_markers: str = ""
    index: str | None = None
    git: str | None = None
    url: str | None = None
    path: str | None = None


class PypiOptions(msgspec.Struct, rename="kebab"):
    harmless: ClassVar = ("no-build-isolation", "skip-wheel-filename-check")
    index_url: str | None = None
    extra_index_urls: list[str] = []
    find_links: list[dict[str, str]] = []
    index_strategy: str = ""
    prerelease_mode: str = ""
    no_build: bool | list[str] = False
    no_binary: bool | list[str] = False
    dependency_overrides: dict[str, str | PypiSpec] = {}


class System(msgspec.Struct):
    """`[system-requirements]`, or an entry of `platforms`."""

    name: str = ""
    platform: str = ""
    cuda: str | float | dict[str, str] = ""
    libc: str | float | dict[str, str] = ""
    glibc: str | float = ""
    linux: str | float = ""
    macos: str | float = ""
    osx: str | float = ""
    windows: str | float = ""
    archspec: str = ""


class Target(msgspec.Struct, rename="kebab"):
    harmless: ClassVar[tuple[str, ...]] = ("activation", "tasks")
    dependencies: dict[str, str | CondaSpec] = {}
    host_dependencies: dict[str, str | CondaSpec] = {}
    build_dependencies: dict[str, str | CondaSpec] = {}
    constraints: dict[str, str | CondaSpec] = {}
    pypi_dependencies: dict[str, str | PypiSpec] = {}


class Feature(Target, rename="kebab"):
    channels: list[str | dict[str, Any]] = []
    channel_priority: Literal["strict", "flexible", "disabled"] | None = None
    solve_strategy: Literal["highest", "lowest", "lowest-direct"] | None = None
    platforms: list[str | System] | None = None
    target: dict[str, Target] = {}
    pypi_options: PypiOptions | None = None
    system_requirements: System | None = None


class Workspace(Feature, rename="kebab"):
    harmless: ClassVar = (
        *("name", "version", "description", "authors", "license", "license-file", "readme", "homepage", "repository"),
        *("documentation", "preview", "requires-pixi", "build-variants", "build-variants-files", "s3-options"),
        "conda-pypi-map",  # The packages' own metadata tells which distributions they hold.
    )
    exclude_newer: str = ""


class Environment(msgspec.Struct, rename="kebab"):
    features: list[str] = []
    no_default_feature: bool = False
    solve_group: str = ""


class Tables(Feature, rename="kebab"):
    harmless: ClassVar = ("activation", "tasks", "package", "tool", "$schema")
    workspace: Workspace | None = None
    project: Workspace | None = None
    """The older name of `workspace`."""
    feature: dict[str, Feature] = {}
    environments: dict[str, list[str] | Environment] = {}
