"""Runs for a search: whether a set passes `smoke`, and if not, which packages to suspect."""

import ast
import contextlib
import copy
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from libclash.commands.smoke import excuses, machines, subjects
from libclash.commands.smoke.cases import RunCase
from libclash.commands.smoke.lab import Lab, Result
from libclash.commands.smoke.script import OWN_CODE, Script
from libclash.commands.smoke.subjects import SmokeSubject
from libclash.engine.analysis import Analysis
from libclash.engine.rules.scene import Scene
from libclash.engine.search.trials import Failure
from libclash.installs.envs import make
from libclash.knowledge import conda_forge, wants
from libclash.model.install_set import InstallSet
from libclash.model.results import Finding, Severity
from libclash.packages.sources.package import Package
from libclash.support import cache

RULE = "failed-run"
_STACK_FILE = re.compile(r'File "([^"]+)", line')
_VARYING = re.compile(r"\S*[/\\]\S*|0x[0-9a-f]+|\d+|Did you mean.*")
_LONGEST_ID = 80


class RunProver:
    """Each group has one environment, in which only the packages that differ are replaced from one set to the next."""

    def __init__(self, laboratory: Lab, folder: Path) -> None:
        self._laboratory = laboratory
        self._folder = folder
        self._only: str | None = None
        self._benches: dict[str, make.Workbench] = {}
        self._watched: dict[str, dict[Script, None]] = {}
        """By group: a script for each way in which a set has failed."""
        self._installed: set[InstallSet] = set()

    @property
    def environments(self) -> int:
        """How many different sets have been installed."""
        return len(self._installed)

    @classmethod
    @contextlib.contextmanager
    def opened(cls, laboratory: Lab) -> Iterator["RunProver"]:
        # In the cache, so that installers can link their files into it.
        with tempfile.TemporaryDirectory(dir=cache.directory("scratch"), ignore_cleanup_errors=True) as folder:
            yield cls(laboratory, Path(folder))

    def of_package(self, package: Package) -> "RunProver":
        """Return a prover that runs only one of the named packages."""
        prover = copy.copy(self)
        prover._only = package.name
        return prover

    def failures(self, analysis: Analysis, *, whole: bool) -> list[Failure] | None:
        group = analysis.assembly.layout.group
        watched = self._watched.setdefault(group, {})
        if subjects.obstacle(analysis.assembly, emulate=self._laboratory.chosen.emulate) or not (whole or watched):
            return None
        subject = self._subject(analysis)
        if whole:
            results = self._laboratory.run([subject]).runs
        else:
            runner = self._laboratory.runner(subject.environment)
            results = self._laboratory.attempted([RunCase(subject, runner, each, lambda _: ()) for each in watched])
        failures: dict[str, Failure] = {}
        for result in sorted(results, key=lambda result: len(result.case.script.imports)):
            unbuilt = excuses.unbuilt_requirement(result.shown.raised, result.shown.output, analysis)
            is_excused = result.may_be_the_emulators or unbuilt
            if result.shown.failed and not is_excused and _identity(result) not in failures:
                failures[_identity(result)] = self._failure(result)
                watched[result.case.script] = None
        return list(failures.values())

    def _subject(self, analysis: Analysis) -> SmokeSubject:
        assembly = analysis.assembly
        group = assembly.layout.group
        if group not in self._benches:
            self._benches[group] = make.Workbench(Path(tempfile.mkdtemp(dir=self._folder)))
        environment = make.make(assembly.layout, (*assembly.dependencies, *assembly.named), self._benches[group])
        self._installed.add(assembly.install_set)
        # Where the described machine cannot be had, the prediction speaks for it and the runs for this one.
        environment = machines.launched(environment, analysis, [], emulate=self._laboratory.chosen.emulate)
        return SmokeSubject(group, environment, analysis, only=self._only)

    def _failure(self, result: Result) -> Failure:
        subject = result.case.subject
        ranks = _suspects(result)
        named = ranks[0] + ranks[1]
        finding = Finding(
            _identity(result),
            RULE,
            Severity.ERROR,
            result.shown.message,
            subject.group,
            tuple(_stack(result)[:1]),
            tuple(dict.fromkeys(package.name for package in named)),
            "",
        )
        names = [tuple(canonicalize_name(package.name) for package in rank) for rank in ranks]
        fail_alone = frozenset(each.name for each in named if self._only and self._fails_alone(each, result))
        return Failure(finding, tuple(filter(None, names)), was_run=True, fail_alone=fail_alone)

    def _fails_alone(self, package: Package, result: Result) -> bool:
        """Whether the part of a requirement that was asked for fails without the package that is tested."""
        scene = result.case.subject.analysis.scene
        entered = [file for file in reversed(_stack(result)) if scene.prefix.owners.get(file) is package]
        module = scene.modules.finder.name_of(entered[0]) if entered else None
        return bool(module and package.name != self._only and result.case.runner.recall(Script((module,))).failed)


def _stack(result: Result) -> list[str]:
    """Return the files of the Python stack at a failure, the innermost first."""
    attempt = result.shown
    if attempt.raised:
        return [*reversed(attempt.raised.origin.files), *reversed(attempt.raised.files)]
    return [result.case.runner.spelling(file) for file in _STACK_FILE.findall(attempt.stack)]


def _identity(result: Result) -> str:
    """Name a failure by its error, less all that differs from one release to the next."""
    attempt = result.shown
    words = re.findall(r"[a-z_]+", _VARYING.sub("", attempt.error or attempt.signal or attempt.outcome).lower())
    owners = filter(None, map(result.case.subject.analysis.scene.prefix.owners.get, _stack(result)))
    place = next((owner.name for owner in owners), "python")
    return f"{RULE}:{place}:{'-'.join(words)}"[:_LONGEST_ID]


def _suspects(result: Result) -> list[list[Package]]:
    """Return packages in ranks: where it failed, what led there, and then what those require, one a rank."""
    scene = result.case.subject.analysis.scene
    attempt = result.shown
    on_stack = list(dict.fromkeys(filter(None, map(scene.prefix.owners.get, _stack(result)))))
    last_loaded = [owner for path in reversed(attempt.loaded) if (owner := scene.prefix.owners.get(path))]
    imported = [excuses.owner_of(module, scene) for module in _imports_of(result)]
    named = list(_named_in_error(result, scene)) if attempt.raised else last_loaded[:1]
    first = [*on_stack[:1], *named]
    second = [*on_stack[1:], *imported]
    users = list(dict.fromkeys(filter(None, [*first, *second])))
    required = [other for user in users for other in excuses.with_requirements(user, scene)]
    # What was imported last is likeliest to be what was in use. What was never imported comes at the end.
    in_use = [*(excuses.owner_of(name, scene) for name in reversed(attempt.imported)), *last_loaded]
    direct = {name for user in users[:1] for name in user.requirement_names}
    required.sort(key=lambda package: (package not in in_use, canonicalize_name(package.name) not in direct))
    return list(_each_once([first, second, *([package] for package in required)]))


def _each_once(ranks: Iterable[Iterable[Package | None]]) -> Iterator[list[Package]]:
    seen: set[Package] = set()
    for rank in ranks:
        fresh = [package for package in dict.fromkeys(rank) if package and package not in seen]
        seen.update(fresh)
        yield [package for package in fresh if package.installer and package.name not in conda_forge.INTERPRETERS]


def _named_in_error(result: Result, scene: Scene) -> Iterator[Package | None]:
    assert result.shown.raised
    error = result.shown.raised.origin
    yield excuses.owner_of(error.module, scene)
    usual_provider = wants.DISTRIBUTIONS.get(error.module.partition(".")[0].lower())
    yield from (package for package in scene.prefix.packages if package.name == usual_provider)
    for module in re.findall(r"(?<![\w./\\])([A-Za-z_]\w*)\.[A-Za-z_]", error.message):
        yield excuses.owner_of(module, scene)


def _imports_of(result: Result) -> Iterator[str]:
    """Yield the module whose import failed. If work failed, yield all that the work uses, the latest first."""
    step = result.shown.step
    for node in reversed(list(ast.walk(ast.parse(step.code, OWN_CODE)))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
        elif isinstance(node, ast.Name):
            yield node.id
    yield from reversed(result.case.script.imports)
