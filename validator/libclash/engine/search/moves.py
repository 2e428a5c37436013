"""The start's set with some packages held at other versions. uv and py-rattler move what must follow, and no more."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from libclash.engine.search.start import Hold, Key, Start, admits, by_key, requirements_of
from libclash.installs.resolve import pip
from libclash.installs.resolve.reader import PackageReader
from libclash.installs.resolve.solving import Change, conda_then_pip, packages_of, with_judged
from libclash.knowledge import conda_forge
from libclash.model.install_set import InstallSet, PackageKind
from libclash.packages.sources.package import Form, Package
from libclash.support.errors import UnsolvableError


def moved(start: Start, holds: Collection[Hold], reader: PackageReader) -> InstallSet | None:
    """Return None if the packages cannot be installed together like that."""
    specs = {kind: [hold.spec for hold in holds if hold.key.kind is kind] for kind in PackageKind}
    # An override takes the place of every requirement on its package, so a hold has to be one too.
    held = {hold.key.name: hold.spec for hold in holds if hold.key.kind is PackageKind.PIP}
    overrides = [held.get(pip.spec_name(spec), spec) for spec in start.terms.pip_overrides]
    base = replace(start.install_set, terms=replace(start.terms, pip_overrides=overrides, hashes={}))
    fixed = {key.name for key in start.packages if start.why_fixed(key)} - conda_forge.INTERPRETERS
    try:
        result = conda_then_pip(base, Change(specs[PackageKind.CONDA], specs[PackageKind.PIP], fixed), reader)
    except UnsolvableError:
        return None
    if {item.what for item in result.skipped} - {item.what for item in base.skipped}:
        return None  # It would bring in a package that cannot be checked.
    if start.terms.tool:
        result = with_judged(result, [ref for ref in result.dependencies if ref.kind is PackageKind.PIP])
    # Neither solver sees the other's packages, nor those that were given as files.
    unmet = set(_unmet(start, by_key(packages_of(result, reader))))
    return replace(result, terms=start.install_set.terms) if unmet <= set(_unmet(start, start.packages)) else None


def _is_met(key: Key, spec: str, packages: dict[Key, Package]) -> bool:
    return key in packages and admits(key.kind, spec, packages[key].version, packages[key].build or None)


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
