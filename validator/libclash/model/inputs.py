"""Arguments, from the command line or from Python, merged with the settings."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

from libclash.model.machine import MachineSpec, parse_cpu, parse_cuda, parse_gpu, parse_system
from libclash.model.platforms import parse_platform
from libclash.model.pythons import parse_python
from libclash.model.request import Imports, Request, parse_order
from libclash.model.results import Severity
from libclash.model.settings import Settings
from libclash.model.settings import file as settings_file
from libclash.support.errors import UsageError, WrongTypeError

PathLike = str | os.PathLike[str]
Targets = PathLike | Iterable[PathLike]
Words = str | Iterable[str]
Value = TypeVar("Value")
_TYPE_WORDS = {str: "a string", bool: "True or False", int: "a whole number", float: "a number"}


class Options(TypedDict, total=False):
    """The shared command-line options, under the names that the settings have. None leaves the setting as it is."""

    pip: Words
    conda: Words
    deps: bool | None
    channels: Words
    index_url: str | None
    platform: Words | None
    python: Words | None
    extras: Words
    groups: Words
    all_extras: bool | None
    all_groups: bool | None
    no_default_groups: bool | None
    environment: str | None
    orders: str | Iterable[Words]
    building: bool
    system: PathLike | None
    cpu: str | None
    gpu: Words | None
    cuda: str | None
    facts: PathLike | None
    fail_on: str | None
    ignore: Words
    strict: bool | None
    config: PathLike | None


def checked(name: str, value: Any, kind: type[Value]) -> Value | None:
    """Return an argument of the Python API, unless it is of the wrong type. 0 and 1 pass for booleans."""
    if value is None or isinstance(value, kind):
        return value
    if (kind is bool and value in (0, 1)) or (kind is float and isinstance(value, int)):
        return kind(value)  # type: ignore[call-arg]
    raise WrongTypeError(f"{name} must be {_TYPE_WORDS[kind]}, not {type(value).__name__}")


def path_of(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not isinstance(os.fspath(value), str):
        raise WrongTypeError(f"{name} must be a path, not {type(value).__name__}")
    return Path(value)


def items_of(name: str, value: object) -> list[object]:
    """Return one string or path as a list of one, and any other collection as its items."""
    if value is None:
        return []
    if isinstance(value, str | os.PathLike):
        return [value]
    if isinstance(value, bytes | dict) or not isinstance(value, Iterable):
        raise WrongTypeError(f"{name} must be a string or a list, not {type(value).__name__}")
    return list(value)


def words_of(name: str, value: object) -> tuple[str, ...]:
    words = []
    for item in items_of(name, value):
        if not isinstance(item, str | os.PathLike):
            raise WrongTypeError(f"{name} must hold strings, not {type(item).__name__}")
        words.append(str(item))
    return tuple(words)


def combine(targets: Targets = (), near: Path | None = None, **given: Unpack[Options]) -> tuple[Request, Settings]:
    """An argument replaces its setting, except that `ignore` adds to it. `near` is where to look for settings."""
    unknown = given.keys() - Options.__optional_keys__
    if unknown:
        raise WrongTypeError(f"unexpected keyword argument {min(unknown)!r}")
    config = given.get("config")
    stored = settings_file.load(path_of("config", config)) if config else settings_file.find(near or Path.cwd())

    def text(name: str) -> str | None:
        return checked(name, given.get(name), str) or getattr(stored, name)

    def words(name: str) -> tuple[str, ...]:
        return words_of(name, given.get(name)) or getattr(stored, name)

    def choices(name: str) -> list[str]:
        """An empty string, as from a variable that is not set, chooses nothing."""
        chosen = [word for word in words_of(name, given.get(name)) if word]
        return chosen or [word for word in getattr(stored, name) if word]

    def switch(name: str) -> bool:
        choice = checked(name, given.get(name), bool)
        return getattr(stored, name) if choice is None else choice

    try:
        fail_on = Severity(text("fail_on") or Severity.ERROR)
    except ValueError as error:
        raise UsageError(str(error)) from error
    system = given.get("system")
    system = str(system) if isinstance(system, os.PathLike) else text("system")
    cpu = text("cpu")
    cuda = text("cuda")
    machine = MachineSpec(
        system=parse_system(system) if system else None,
        cpu=parse_cpu(cpu) if cpu else None,
        gpus=tuple(dict.fromkeys(map(parse_gpu, choices("gpu")))),
        cuda=parse_cuda(cuda) if cuda else None,
    )
    request = Request(
        tuple(path_of("a target", target) for target in items_of("targets", targets)),
        pip=words("pip"),
        conda=words("conda"),
        deps=switch("deps"),
        channels=words("channels"),
        index_url=text("index_url"),
        platforms=tuple(dict.fromkeys(map(parse_platform, choices("platform")))),
        pythons=tuple(dict.fromkeys(map(parse_python, choices("python")))),
        extras=words("extras"),
        groups=words("groups"),
        default_groups=not switch("no_default_groups"),
        all_extras=switch("all_extras"),
        all_groups=switch("all_groups"),
        environment=text("environment"),
        orders=_orders(given.get("orders")) or _orders(stored.orders),
        building=bool(checked("building", given.get("building"), bool)),
        machine=machine,
    )
    ignore = (*stored.ignore, *words_of("ignore", given.get("ignore")))
    facts = next(iter(words_of("facts", given.get("facts"))), "") or os.environ.get("LIBCLASH_FACTS") or stored.facts
    return request, replace(stored, fail_on=fail_on, ignore=ignore, strict=switch("strict"), facts=facts)


def _orders(given: object) -> tuple[Imports, ...]:
    """An order is a string with commas, or a list of names."""
    return tuple(parse_order(",".join(words_of("orders", order))) for order in items_of("orders", given))
