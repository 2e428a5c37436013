"""The planner of each rule that has a safe mend."""

from collections.abc import Iterator

from libclash import paths
from libclash.binaries.model import Binary
from libclash.loaders.process import Image, Link
from libclash.platforms import OS
from libclash.repair import plan, routes, unbundle
from libclash.repair.plan import Action, Case, Plan, Planner, Step
from libclash.rules.scene import listing
from libclash.sources.package import Form, Package
from libclash.sources.prefix import Prefix


def _each_file(action: Action, proof: str) -> Planner:
    def planner(case: Case) -> list[Plan]:
        steps = tuple(Step(owner, path, action) for owner, path in case.own_files())
        return [Plan(steps, proof)] if steps else []

    return planner


def _record(case: Case) -> list[Plan]:
    """Only in a package file. In an environment the record is the evidence of damage, and a reinstall is the mend."""
    named = (one for one in case.scene.prefix.packages if one.name == case.finding.packages[0])
    packages = [one for one in named if one.form in (Form.WHEEL, Form.CONDA) and case.may_change(one)]
    return [Plan((Step(one, "", plan.RenewRecord()),), "No other file changes.") for one in packages]


def _hidden_by_runpath(case: Case) -> list[Plan]:
    """Python's own DT_RPATH leads to a conda prefix's lib folder, for every file that has no DT_RUNPATH."""
    prefix, (winner, displaced, *_) = case.scene.prefix, case.finding.files
    layout = prefix.layout
    in_prefix = layout.conda and paths.parent(displaced) == layout.library_folder
    if layout.platform.os is not OS.LINUX or not in_prefix or winner in prefix.owners:
        return []
    links = (link for process in case.scene.processes for link in process.links)
    asking = {
        (prefix.owners[link.requester.path], link.request): None
        for link in links
        if link.image and link.image.path == winner and link.requester and link.requester.inside and not link.displaced
    }
    # Any of a package's files can be the first that a program loads.
    steps = [
        Step(package, path, plan.RunpathToRpath())
        for package, request in asking
        if case.may_change(package)
        for path, native in package.natives()
        if any(one.runpaths is not None and request in (k.name for k in one.dependencies) for one in native.slices)
    ]
    proof = f"The same folders are searched first, and then the prefix's, which holds {prefix.describe(displaced)}."
    return [Plan(tuple(dict.fromkeys(steps)), proof)] if steps else []


def _unreachable(case: Case) -> list[Plan]:
    """Only if the package itself holds every library that the finding is about."""
    prefix, steps, found = case.scene.prefix, list[Step](), []
    for user, link in _unanswered(case):
        package = prefix.owners[user.path]
        held = _only_copy(prefix, package, link.request)
        if held is None or user.binary is None or not case.may_change(package):
            return []
        path, library = held
        if not any(one.reexported for one in library.dependencies):
            symbols = link.dependency.symbols.set
            routes.require_fit(prefix.short(user.path), link.dependency, symbols, prefix.describe(path), library)
        steps += routes.reach(prefix, package, user.path, link.request, path)
        found.append(prefix.short(path))
    return [Plan(tuple(dict.fromkeys(steps)), f"The package itself holds {listing(found)}.")] if steps else []


def _unanswered(case: Case) -> Iterator[tuple[Image, Link]]:
    for failure in case.failures:
        if failure.requester and failure.requester.inside and failure.link:
            yield failure.requester, failure.link


def _only_copy(prefix: Prefix, package: Package, request: str) -> tuple[str, Binary] | None:
    fold = str.lower if prefix.layout.platform.os is OS.WINDOWS else str
    name, builds = fold(paths.base_name(request)), dict[bytes, tuple[str, Binary]]()
    for path in (*package.files, *package.links):
        real = prefix.file(path) if fold(paths.base_name(path)) == name else None
        if real and (binary := prefix.binary(real)):
            builds.setdefault(prefix.facts(real).sha256, (path, binary))
    return next(iter(builds.values())) if len(builds) == 1 else None


PLANNERS: dict[str, Planner] = {
    "duplicate-runtime": unbundle.duplicate,
    "bundled-runtime": unbundle.bundled,
    "shadowed-library": _hidden_by_runpath,
    "missing-library": _unreachable,
    "code-signature": _each_file(plan.Sign(), "An ad-hoc signature holds only the hashes of the file's own pages."),
    "duplicate-rpath": _each_file(plan.DropRepeatedRpaths(), "The same folders are searched, in the same order."),
    "executable-stack": _each_file(plan.ClearExecutableStack(), "The code builds no trampoline on the stack."),
    "broken-record": _record,
}
