"""The request and the settings -> the environments to test, each as a request of its own."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from libclash.model.platforms import parse_platform
from libclash.model.pythons import Interpreter, parse_python
from libclash.model.request import Request
from libclash.model.settings.smoke import EnvironmentSettings, SmokeSettings
from libclash.packages.sources.environment import is_environment
from libclash.support.errors import UsageError, suggestion

# conda-forge chooses an implementation by the build string of a switch package.
_BLAS = ("accelerate", "blis", "mkl", "netlib", "newaccelerate", "openblas")
_OPENMP = ("gnu", "llvm")


def names_a_prefix(request: Request) -> bool:
    return request.building or any(target.is_dir() and is_environment(target) for target in request.targets)


def expand(request: Request, settings: SmokeSettings) -> dict[str, Request]:
    """Return each environment's request by its name. Empty if there is no matrix, or a target is an environment."""
    if names_a_prefix(request):
        return {}
    return dict(row for name, entry in settings.environments.items() for row in _rows(name, entry, request))


def _rows(name: str, entry: EnvironmentSettings, request: Request) -> Iterator[tuple[str, Request]]:
    if not (entry.pip or entry.conda or entry.blas or entry.openmp or request.targets or request.pip or request.conda):
        raise UsageError(f"the environment '{name}' has no packages: give it `pip` or `conda`, or name a target")
    pythons: list[Interpreter | None] = [parse_python(text) for text in entry.python]
    blases = _chosen(name, "blas", entry.blas, _BLAS)
    openmps = _chosen(name, "openmp", entry.openmp, _OPENMP)
    for python, blas, openmp in itertools.product(pythons or [None], blases or [""], openmps or [""]):
        row = replace(
            request,
            pip=(*request.pip, *entry.pip),
            conda=(*request.conda, *entry.conda, *_switch_specs(blas, openmp)),
            channels=entry.channels or request.channels,
            platforms=(parse_platform(entry.platform),) if entry.platform else request.platforms,
            pythons=(python,) if python else request.pythons,
        )
        yield "/".join(filter(None, (name, python.label if python else "", blas, openmp))), row


def _switch_specs(blas: str, openmp: str) -> Iterator[str]:
    if blas:
        yield f"libblas * *_{blas}"
    if openmp:
        yield f"_openmp_mutex * *_{openmp}"
    if openmp and blas == "openblas":
        yield "libopenblas * openmp_*"


def _chosen(name: str, key: str, given: tuple[str, ...], known: tuple[str, ...]) -> list[str]:
    words = [word.strip().lower() for word in given]
    for word in words:
        if word not in known:
            choices = f"must be among {', '.join(known)}, not '{word}'"
            raise UsageError(f"'smoke.environments.{name}.{key}' {choices}.{suggestion(word, known)}")
    return words
