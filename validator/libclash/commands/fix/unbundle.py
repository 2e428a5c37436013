"""Plans that leave one copy of a runtime: the environment's if it has one, else the one that suits every user."""

from collections.abc import Iterator
from typing import NamedTuple

from libclash.commands.fix import copies, keeping, python_code, routes
from libclash.commands.fix.copies import Copy, Use
from libclash.commands.fix.plan import DropLine, LinkTo, Plan, Problem, RefusedError, Remove, Renumber, Require, Step
from libclash.engine.imports.usage import python_sources
from libclash.engine.rules.scene import Scene, listing
from libclash.knowledge import runtimes
from libclash.model.platforms import OS
from libclash.packages.sources.package import Form, Package
from libclash.support import paths

_LOAD_ORDER = ".load-order-"
"""delvewheel's list of DLLs to preload."""


class _Choice(NamedTuple):
    survivor: Copy
    going: list[Copy]


def duplicate(problem: Problem) -> list[Plan]:
    """Plan for several OpenMP runtimes in one process: one plan for each copy that could be the one to stay."""
    found = [Copy.at(problem.scene, path) for path in problem.finding.files]
    found = [copy for copy in found if copy.family and copy.family.kind is runtimes.RuntimeKind.OPENMP]
    _require_shared([copy for copy in found if _is_removable(problem, copy)])
    shared = [copy for copy in found if not copy.is_static]
    inside = [copy for copy in shared if copy.package]
    staying = [copy for copy in inside if not _is_removable(problem, copy)]
    provided = [copy for copy in inside if copy.is_provided or _in_library_folder(problem.scene, copy)]
    kept = [copy for copy in inside if keeping.is_kept(copy.package, problem.keep)]
    candidates = kept or provided or staying or inside
    # A newer runtime exports more, and neither its version string nor its compatibility version tells.
    survivors = sorted(candidates, key=lambda copy: (-len(copy.exports), copy.path))
    going = [copy for copy in shared if copy.package is None or _is_removable(problem, copy)]
    if kept:
        _require_others_can_go(kept, provided, staying, going)
    choices = [_Choice(survivor, [copy for copy in going if copy != survivor]) for survivor in survivors]
    return _plans(problem, choices)


def _require_others_can_go(kept: list[Copy], provided: list[Copy], staying: list[Copy], going: list[Copy]) -> None:
    """The environment's own copy cannot go. Nor can a kept copy be the only one if nothing else may change."""
    fixed = [copy.title for copy in provided if copy not in kept]
    if not fixed and all(copy in kept for copy in going):
        fixed = [copy.title for copy in staying if copy not in kept]
    if fixed:
        raise RefusedError(f"{kept[0].title} is to stay, but fix may not remove {listing(fixed)}")


def bundled(problem: Problem) -> list[Plan]:
    """Plan for a runtime that a package carries although the channel has it."""
    scene = problem.scene
    found = [Copy.at(scene, path, owner) for owner, path in problem.own_files()]
    if not found:
        return []
    family = found[0].family
    owner = found[0].package
    if family is None or owner is None:
        return []
    survivors = sorted(
        _provided(scene, family, found), key=lambda copy: (_is_sidelined(scene, copy), copy.family is not family)
    )
    survivors = [copy for copy in survivors if keeping.is_kept(copy.package, problem.keep)] or survivors
    if not survivors and not owner.is_conda:
        return []
    if keeping.is_kept(owner, problem.keep):
        raise RefusedError(f"{found[0].title} is to stay, and the only mend is to remove it")
    _require_shared(found)
    if survivors:
        return _plans(problem, [_Choice(survivor, found) for survivor in survivors])
    advice = {Form.BUILDING: "add {} to the recipe's host requirements", Form.INSTALLED: "install {}"}
    raise RefusedError(
        f"there is no other {family.title} to prove the change against; "
        + advice.get(owner.form, "add --conda {}").format(family.conda_package)
    )


def _require_shared(found: list[Copy]) -> None:
    static = [copy.title for copy in found if copy.is_static]
    if static:
        raise RefusedError(f"the runtime is linked statically into {listing(static)}, and only a rebuild takes it out")


def _is_sidelined(scene: Scene, copy: Copy) -> bool:
    """Whether a library's name leads to another file, as libgomp.so.1 leads to libomp in an LLVM prefix."""
    return scene.prefix.file(_path_by_own_name(copy)) != copy.path


def _path_by_own_name(copy: Copy) -> str:
    """Return the path beside a copy that has the copy's soname or install name."""
    return paths.join(paths.parent(copy.path), paths.base_name(copy.own_name or copy.path))


def _provided(scene: Scene, family: runtimes.Family, bundled: list[Copy]) -> Iterator[Copy]:
    """Yield the runtimes of a family's kind that other conda packages have in the prefix's library folder."""
    owners = {copy.package for copy in bundled}
    for package in scene.prefix.packages:
        if not package.is_conda or package in owners:
            continue
        for path, member in package.files.items():
            if paths.parent(path) != scene.prefix.layout.library_folder:
                continue
            named_family = runtimes.family_by_name(path)
            if named_family and named_family.kind is family.kind and package.store.facts(member).native:
                copy = Copy.at(scene, path, package)
                if copy.family:
                    yield copy


def _in_library_folder(scene: Scene, copy: Copy) -> bool:
    layout = scene.prefix.layout
    installed = copy.package is not None and copy.package.is_conda and copy.package.form is Form.INSTALLED
    return installed and paths.parent(copy.path) == layout.library_folder


def _is_removable(problem: Problem, copy: Copy) -> bool:
    return copy.package is not None and problem.may_change(copy.package) and not copy.is_provided


def _plans(problem: Problem, choices: list[_Choice]) -> list[Plan]:
    """Return the plans that are safe, best first. If there is none, refuse with the reason against each."""
    plans = []
    refusals = []
    for choice in choices:
        ways = [False]
        if _can_link(problem.scene, choice.going):
            ways.append(True)
        for by_link in ways:
            try:
                plans.append(_plan(problem, choice.survivor, choice.going, by_link=by_link))
            except RefusedError as refusal:
                refusals.append(str(refusal))
    plans = [plan for plan in plans if plan.steps]
    if refusals and not plans:
        raise RefusedError("; ".join(dict.fromkeys(refusals)))
    return plans


def _can_link(scene: Scene, going: list[Copy]) -> bool:
    """A link changes no binary, so it serves where a rewrite cannot. pip would install one as a text file."""
    holds_links = all(copy.package and copy.package.is_conda for copy in going)
    return holds_links and scene.prefix.layout.platform.os is not OS.WINDOWS


def _plan(problem: Problem, survivor: Copy, going: list[Copy], *, by_link: bool) -> Plan:
    """Return the plan in which each copy that goes is replaced by a link, or else has its users redirected."""
    scene = problem.scene
    steps: list[Step] = []
    used_symbols: set[str] = set()
    machines: set[str] = set()
    for copy in going:
        every_use = copies.uses(scene, copy)
        own_uses = [use for use in every_use if problem.may_change(use.package)]
        if copy.package is None and not own_uses:
            continue
        is_in_same_place = copy.path == survivor.path
        affected_uses = own_uses
        if copy.package and not is_in_same_place:
            affected_uses = every_use
        used_symbols |= copies.prove(scene, copy, survivor, affected_uses)
        machines |= {use.binary.machine for use in own_uses}
        if is_in_same_place and copy.package:
            steps.append(Step(copy.package, copy.path, Remove()))
        elif by_link and copy.package:
            steps.append(Step(copy.package, copy.path, LinkTo(routes.route(copy.path, survivor.path))))
        else:
            steps += _redirection(scene, copy, survivor, own_uses)
            steps += _removal(scene, copy, survivor, [use for use in every_use if use not in own_uses])
    provider = survivor.package
    assert provider
    dependants = list(dict.fromkeys(step.package for step in steps if step.package is not provider))
    steps += _requirements(provider, dependants)
    proof = f"{survivor.title} stays, and exports all {len(used_symbols)} symbols that are used."
    other_machines = sorted(machines - {scene.prefix.layout.platform.machine})
    sentences = [proof, *_conditions(provider, dependants, other_machines)]
    return Plan(tuple(dict.fromkeys(steps)), " ".join(sentences))


def _redirection(scene: Scene, copy: Copy, survivor: Copy, uses: list[Use]) -> Iterator[Step]:
    library = _name_to_open(scene, survivor)
    for use in uses:
        yield from routes.reach(scene.prefix, use.package, use.path, use.dependency.name, library)
        ordinals = copies.renumbering(use, copy, survivor)
        if ordinals:
            yield Step(use.package, use.path, Renumber(use.dependency.name, ordinals))


def _requirements(provider: Package, dependants: list[Package]) -> list[Step]:
    """Return the steps which record that the changed packages now need the one whose copy stays."""
    for package in dependants:
        if package.form is Form.INSTALLED and package.origin != provider.origin:
            raise RefusedError(f"{provider} is not installed in the environment; install it first")
    if not provider.installer:
        return []
    need = Require(provider.name, provider.version, provider.is_conda)
    return [Step(package, "", need) for package in dependants if package.manifest]


def _conditions(provider: Package, dependants: list[Package], other_machines: list[str]) -> Iterator[str]:
    """Yield a sentence for each thing that the proof leaves to the user."""
    if dependants and not provider.is_conda:
        names = listing(package.name for package in dependants)
        yield f"{names} and {provider.name} must live in one site-packages."
    if any(package.form is Form.BUILDING for package in dependants):
        yield f"The recipe must list {provider.name} among its run requirements, unless run_exports adds it."
    if other_machines:
        machines = listing(other_machines)
        yield f"The {machines} slices get the same change, proved only where their platform is judged too."


def _name_to_open(scene: Scene, survivor: Copy) -> str:
    """Return the path that outlives an update: libgomp.so.1, not the libgomp.so.1.0.0 that it links to."""
    if _is_sidelined(scene, survivor):
        return survivor.path
    return _path_by_own_name(survivor)


def _removal(scene: Scene, copy: Copy, survivor: Copy, foreign: list[Use]) -> Iterator[Step]:
    """Yield the steps that take a copy out of its package. `foreign` are the uses that may not be changed."""
    package = copy.package
    if package is None:
        return
    for use in foreign:
        if survivor.binary is None or use.dependency.name != survivor.binary.name:
            raise RefusedError(f"{scene.prefix.describe(use.path)} also loads {copy.title}; name it too")
    links = copies.aliases(scene, copy)
    for path in (copy.path, *links):
        _require_not_opened(scene, package, path)
        yield Step(package, path, Remove())
    name = paths.base_name(copy.path)
    for path, member in package.files.items():
        if paths.base_name(path).startswith(_LOAD_ORDER) and name.encode() in package.store.read(member).split():
            yield Step(package, path, DropLine(name))


def _require_not_opened(scene: Scene, package: Package, path: str) -> None:
    name = paths.base_name(path)
    for source, code in python_sources(package):
        line = python_code.line_that_opens(code, name) if name.encode() in code else None
        if line:
            raise RefusedError(f"Python code opens {name} by path, at {scene.prefix.short(source)}:{line}")
