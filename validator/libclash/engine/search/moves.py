"""The start's set with some packages held at other versions. uv and py-rattler move what must follow, and no more."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from packaging.requirements import Requirement

from libclash.engine.search.start import Hold, Key, Start, admits, by_key, key_of, requirements_of
from libclash.installs.resolve import pip, sets
from libclash.installs.resolve.groups import Group
from libclash.installs.resolve.reader import PackageReader
from libclash.model.install_set import InstallSet, PackageKind, PackageRef
from libclash.packages.sources.package import Form, Package
from libclash.support.errors import UnsolvableError


def moved(start: Start, holds: Collection[Hold], reader: PackageReader) -> InstallSet | None:
    """Return None if the packages cannot be installed together like that."""
    conda_holds = [hold for hold in holds if hold.key.kind is PackageKind.CONDA]
    pip_holds = [hold for hold in holds if hold.key.kind is PackageKind.PIP]
    install_set = start.install_set
    try:
        if conda_holds:
            install_set = _with_conda_moved(start, conda_holds)
        if pip_holds:
            install_set = _with_wheels_moved(start, install_set, pip_holds, reader)
    except UnsolvableError:
        return None
    install_set = _without_orphans(start, install_set, reader)
    # Neither solver sees the other's packages, nor those that were given as files.
    unmet = set(_unmet(start, by_key(sets.packages_of(install_set, reader))))
    return install_set if unmet <= set(_unmet(start, start.packages)) else None


def _ref_key(ref: PackageRef) -> Key:
    return Key(ref.kind, ref.name)


def _without(install_set: InstallSet, keys: Collection[Key]) -> InstallSet:
    return replace(
        install_set,
        named=tuple(ref for ref in install_set.named if _ref_key(ref) not in keys),
        dependencies=tuple(ref for ref in install_set.dependencies if _ref_key(ref) not in keys),
    )


def _with_changes(start: Start, install_set: InstallSet, solved: list[PackageRef]) -> InstallSet:
    """Put in the solved packages that differ from the start's. Each is judged if the one that it replaces was."""
    named: list[PackageRef] = []
    dependencies: list[PackageRef] = []
    for ref in solved:
        before = start.packages.get(_ref_key(ref))
        if before and before.version == ref.version and (ref.kind is PackageKind.PIP or before.build == ref.build):
            continue
        if before and start.why_fixed(_ref_key(ref)):
            continue
        is_judged = before.judged if before else ref.kind is PackageKind.PIP and start.terms.tool is not None
        (named if is_judged else dependencies).append(ref)
    rest = _without(install_set, {_ref_key(ref) for ref in (*named, *dependencies)})
    return replace(rest, named=(*rest.named, *named), dependencies=(*rest.dependencies, *dependencies))


def _with_conda_moved(start: Start, holds: list[Hold]) -> InstallSet:
    from libclash.installs.resolve import conda  # Slow to import.

    packages = {key: package for key, package in start.packages.items() if key.kind is PackageKind.CONDA}
    builds = {(package.name, package.version, package.build) for package in packages.values()}
    preferred = conda.records_for(builds, start.terms.channels, start.target.platform)
    known = {record.name.normalized for record in preferred} | {hold.key.name for hold in holds}
    specs = [*start.terms.conda, *(hold.spec for hold in holds)]
    outside = set()
    for key, package in packages.items():
        if key.name in known and start.why_fixed(key):
            specs.append(Hold(key, package.version, package.build).spec)
        elif key.name in known and key not in start.users:
            specs.append(key.name)
        elif key.name not in known and (start.why_fixed(key) or key not in start.users):
            # The channels do not have it, so it stays, and what it requires must stay too.
            outside.add(key)
            specs += [spec for required, spec in requirements_of(package) if required in packages]
    specs = [spec for spec in specs if Key(PackageKind.CONDA, conda.spec_name(spec)) not in outside]
    solution = conda.solve_with_python(specs, start.terms, Group(start.target, (), python_is_fixed=True), preferred)
    dropped = packages.keys() - outside - set(map(_ref_key, solution.refs))
    return _with_changes(start, _without(start.install_set, dropped), solution.refs)


def _with_wheels_moved(start: Start, install_set: InstallSet, holds: list[Hold], reader: PackageReader) -> InstallSet:
    """Resolve only the held packages and their users, if that is enough: the rest may come from anywhere."""
    movable = [key for key in start.packages if key.kind is PackageKind.PIP and not start.why_fixed(key)]
    affected = [key for key in start.with_users(hold.key for hold in holds) if not start.why_fixed(key)]
    packages = sets.packages_of(install_set, reader)
    from_conda = {name for package in packages if package.is_conda for name in package.distributions}
    fixed = {key.name for key in start.packages if key.kind is PackageKind.PIP and key not in movable}
    present = (from_conda | fixed | start.terms.unbuilt) - {key.name for key in (*movable, *affected)}
    try:
        solved = _resolve(start, affected, holds, present)
    except UnsolvableError:
        if set(movable) <= set(affected):
            raise
        solved = _resolve(start, movable, holds, present)
    return _with_changes(start, install_set, solved)


def _resolve(start: Start, free: list[Key], holds: list[Hold], present: set[str]) -> list[PackageRef]:
    """Resolve the `free` packages within what all the others require."""
    wheels = {key: package for key, package in start.packages.items() if key.kind is PackageKind.PIP}
    specs = [spec for key in free for spec in start.asked_for(key) or [key.name]]
    limits = list(start.terms.pip)
    for key, package in wheels.items():
        if key not in free:
            limits += [spec for required, spec in requirements_of(package) if _is_met(required, spec, wheels)]
    overridden = set(map(pip.spec_name, start.terms.pip_overrides)) - {hold.key.name for hold in holds}
    terms = replace(
        start.terms,
        pip_constraints=[*start.terms.pip_constraints, *map(_as_constraint, limits)],
        pip_overrides=[spec for spec in start.terms.pip_overrides if pip.spec_name(spec) in overridden],
        hashes={},
    )
    # An override takes the place of every requirement on its package, so a hold has to be one too.
    was_overridden = set(map(pip.spec_name, start.terms.pip_overrides))
    terms.pip_overrides += [hold.spec for hold in holds if hold.key.name in was_overridden]
    solved, skipped = pip.resolve(
        [*specs, *(hold.spec for hold in holds)],
        present,
        start.target,
        terms,
        named={key.name for key in wheels},
        preferred={key.name: package.version for key, package in wheels.items()},
    )
    if {item.what for item in skipped} - {item.what for item in start.install_set.skipped}:
        raise UnsolvableError("it would bring in a package that cannot be checked")
    return solved


def _as_constraint(spec: str) -> str:
    requirement = Requirement(spec)
    return f"{requirement.name}{requirement.specifier}"


def _is_met(key: Key, spec: str, packages: dict[Key, Package]) -> bool:
    return key in packages and admits(key.kind, spec, packages[key].version, packages[key].build or None)


def _without_orphans(start: Start, install_set: InstallSet, reader: PackageReader) -> InstallSet:
    """Drop the wheels that came only because of a version which is gone."""
    while True:
        packages = sets.packages_of(install_set, reader)
        required = {key for package in packages for key, _ in requirements_of(package)}
        wheels = {key_of(package) for package in packages if package.form is Form.WHEEL}
        unneeded = (wheels & start.users.keys()) - required
        orphans = {key for key in unneeded if not start.asked_for(key) and not start.why_fixed(key)}
        # Without a manifest, nothing says that the user does not want them for their own sake.
        if not orphans or (start.terms.tool and not start.terms.manifest):
            return install_set
        install_set = _without(install_set, orphans)


def _unmet(start: Start, packages: dict[Key, Package]) -> Iterator[tuple[Key | None, Key]]:
    """Yield who requires what, where a package of the set has a version that is ruled out. None is the user."""
    versions = {name: version for package in packages.values() for name, version in package.distributions.items()}
    versions |= {key.name: package.version for key, package in packages.items() if key.kind is PackageKind.PIP}
    overridden = set(map(pip.spec_name, start.terms.pip_overrides))
    demands: list[tuple[Key | None, Key, str]] = [
        (None, Key(PackageKind.PIP, pip.spec_name(spec)), spec) for spec in start.terms.pip
    ]
    for user, package in packages.items():
        # A channel may have patched what its other packages require, and the solver has seen to those.
        if user.kind is PackageKind.PIP or (start.why_fixed(user) and package.form is not Form.INSTALLED):
            demands += [(user, key, spec) for key, spec in requirements_of(package)]
    for asker, key, spec in demands:
        if key.kind is PackageKind.CONDA:
            if key in packages and not _is_met(key, spec, packages):
                yield asker, key
        elif key.name in versions.keys() - overridden and not admits(key.kind, spec, versions[key.name]):
            yield asker, key
