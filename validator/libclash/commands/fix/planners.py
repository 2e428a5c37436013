"""The planner of each rule that has a safe mend."""

from collections.abc import Iterator

from libclash.commands.fix import plan, routes, unbundle
from libclash.commands.fix.plan import Action, Plan, Planner, Problem, Step
from libclash.engine.loaders.process import Image, Link
from libclash.engine.rules.scene import listing
from libclash.model.platforms import OS
from libclash.packages.binaries.model import Binary, Native
from libclash.packages.sources.package import Form, Package
from libclash.packages.sources.prefix import Prefix
from libclash.support import paths


def _one_plan(steps: list[Step], proof: str) -> list[Plan]:
    """Return the steps as the only plan, or no plan if there are none."""
    if not steps:
        return []
    return [Plan(tuple(dict.fromkeys(steps)), proof)]


def _each_file(action: Action, proof: str) -> Planner:
    """Return a planner that does one thing to each file of a finding."""

    def planner(problem: Problem) -> list[Plan]:
        steps = [Step(owner, path, action) for owner, path in problem.own_files()]
        return _one_plan(steps, proof)

    return planner


def _renew_record(problem: Problem) -> list[Plan]:
    """Plan a new RECORD for a package file. A damaged environment needs a reinstall instead."""
    plans = []
    for package in problem.scene.prefix.packages:
        is_archive = package.form in (Form.WHEEL, Form.CONDA)
        if package.name == problem.finding.packages[0] and is_archive and problem.may_change(package):
            plans.append(Plan((Step(package, "", plan.RenewRecord()),), "No other file changes."))
    return plans


def _drop_runpaths(problem: Problem) -> list[Plan]:
    """Plan for a system library that wins over the prefix's own, because the file that asks has a DT_RUNPATH.

    Python's own DT_RPATH leads to a conda prefix's lib folder, but only for files that have no DT_RUNPATH.
    """
    prefix = problem.scene.prefix
    layout = prefix.layout
    winner, displaced, *_ = problem.finding.files
    is_in_library_folder = layout.conda and paths.parent(displaced) == layout.library_folder
    if layout.platform.os is not OS.LINUX or not is_in_library_folder or winner in prefix.owners:
        return []
    steps = []
    for package, request in _requests_answered_by(problem, winner):
        if not problem.may_change(package):
            continue
        # Any of a package's files can be the first that a program loads.
        for path, native in package.natives():
            if _asks_with_runpath(native, request):
                steps.append(Step(package, path, plan.RunpathToRpath()))
    proof = f"The same folders are searched first, and then the prefix's, which holds {prefix.describe(displaced)}."
    return _one_plan(steps, proof)


def _requests_answered_by(problem: Problem, path: str) -> list[tuple[Package, str]]:
    """Return each package, with its request, whose own search led to a file."""
    requests = []
    for process in problem.scene.processes:
        for link in process.links:
            is_found_there = link.image and link.image.path == path and not link.displaced
            if is_found_there and link.requester and link.requester.inside:
                requests.append((problem.scene.prefix.owners[link.requester.path], link.request))
    return list(dict.fromkeys(requests))


def _asks_with_runpath(native: Native, request: str) -> bool:
    for binary in native.slices:
        if binary.runpaths is not None and any(dependency.name == request for dependency in binary.dependencies):
            return True
    return False


def _reach_own_libraries(problem: Problem) -> list[Plan]:
    """Plan for missing libraries, if the package itself holds every one of them."""
    prefix = problem.scene.prefix
    steps: list[Step] = []
    found = []
    for user, link in _unanswered(problem):
        package = prefix.owners[user.path]
        held = _only_copy(prefix, package, link.request)
        if held is None or user.binary is None or not problem.may_change(package):
            return []
        path, library = held
        if not any(dependency.reexported for dependency in library.dependencies):
            symbols = link.dependency.symbols.set
            routes.require_fit(prefix.short(user.path), link.dependency, symbols, prefix.describe(path), library)
        steps += routes.reach(prefix, package, user.path, link.request, path)
        found.append(prefix.short(path))
    return _one_plan(steps, f"The package itself holds {listing(found)}.")


def _unanswered(problem: Problem) -> Iterator[tuple[Image, Link]]:
    for failure in problem.failures:
        if failure.requester and failure.requester.inside and failure.link:
            yield failure.requester, failure.link


def _only_copy(prefix: Prefix, package: Package, request: str) -> tuple[str, Binary] | None:
    """Return the package's library of the name that is asked for, unless it has none or several that differ."""
    by_hash: dict[bytes, tuple[str, Binary]] = {}
    for path in (*package.files, *package.links):
        if not _has_same_name(prefix, path, request):
            continue
        real_path = prefix.file(path)
        if not real_path:
            continue
        binary = prefix.binary(real_path)
        if binary:
            by_hash.setdefault(prefix.facts(real_path).sha256, (path, binary))
    if len(by_hash) != 1:
        return None
    return next(iter(by_hash.values()))


def _has_same_name(prefix: Prefix, path: str, request: str) -> bool:
    if prefix.layout.platform.os is OS.WINDOWS:
        return paths.base_name(path).lower() == paths.base_name(request).lower()
    return paths.base_name(path) == paths.base_name(request)


PLANNERS: dict[str, Planner] = {
    "duplicate-runtime": unbundle.duplicate,
    "bundled-runtime": unbundle.bundled,
    "shadowed-library": _drop_runpaths,
    "missing-library": _reach_own_libraries,
    "code-signature": _each_file(plan.Sign(), "An ad-hoc signature holds only the hashes of the file's own pages."),
    "duplicate-rpath": _each_file(plan.DropRepeatedRpaths(), "The same folders are searched, in the same order."),
    "executable-stack": _each_file(plan.ClearExecutableStack(), "The code builds no trampoline on the stack."),
    "broken-record": _renew_record,
}
