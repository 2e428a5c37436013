"""Arguments, from the command line or from Python, merged with the settings."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

from libclash.errors import UsageError
from libclash.platforms import parse_platform
from libclash.pythons import parse_python
from libclash.request import Request, SystemChoice, parse_order
from libclash.results import Severity
from libclash.settings import Settings
from libclash.settings import file as settings_file

PathLike = str | os.PathLike[str]
Targets = PathLike | Iterable[PathLike]
Words = str | Iterable[str]


class Options(TypedDict, total=False):
    """The shared command-line options, under the names that the settings have."""

    pip: Words
    conda: Words
    deps: bool
    channels: Words
    index_url: str | None
    platform: str | None
    python: str | None
    orders: str | Iterable[Words]
    building: bool
    system: str | None
    fail_on: str | None
    ignore: Words
    strict: bool
    config: PathLike | None


def _words(given: Words) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def combine(targets: Targets = (), near: Path | None = None, **given: Unpack[Options]) -> tuple[Request, Settings]:
    """An argument replaces its setting, except that `ignore` adds to it."""
    if unknown := given.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    config = given.get("config")
    stored = settings_file.load(Path(config)) if config else settings_file.find(near or Path.cwd())
    try:
        fail_on = Severity(given.get("fail_on") or stored.fail_on)
        system = SystemChoice(chosen) if (chosen := given.get("system") or stored.system) else None
    except ValueError as error:
        raise UsageError(str(error)) from error
    platform, python = given.get("platform") or stored.platform, given.get("python") or stored.python
    orders = given.get("orders") or stored.orders
    request = Request(
        tuple(map(Path, [targets] if isinstance(targets, str | os.PathLike) else targets)),
        pip=_words(given.get("pip") or stored.pip),
        conda=_words(given.get("conda") or stored.conda),
        deps=given.get("deps") or stored.deps,
        channels=_words(given.get("channels") or stored.channels),
        index_url=given.get("index_url") or stored.index_url,
        platform=parse_platform(platform) if platform else None,
        python=parse_python(python) if python else None,
        orders=tuple(parse_order(",".join(_words(one))) for one in ([orders] if isinstance(orders, str) else orders)),
        building=given.get("building", False),
        system=system,
    )
    ignore = (*stored.ignore, *_words(given.get("ignore", ())))
    return request, replace(stored, fail_on=fail_on, ignore=ignore, strict=given.get("strict") or stored.strict)
