"""Sources -> the packages of one prefix, in the order in which installers would write them."""

from collections.abc import Sequence

from libclash.model.install_set import Target
from libclash.packages.sources.package import Form, Layout, Package, Source

_INSTALL_ORDER = {Form.INSTALLED: 0, Form.BUILDING: 0, Form.CONDA: 1, Form.WHEEL: 2, Form.LOOSE: 2}


def layout_of(target: Target, sources: Sequence[Source]) -> Layout:
    """Return the layout of the environment among the sources, or else of a new one."""
    for source in sources:
        layout = source.layout(target)
        if layout is not None:
            return layout
    return Layout.usual(target.platform, target.python, conda=any(source.conda for source in sources))


def overlay(named: Sequence[Source], dependencies: Sequence[Source], layout: Layout) -> list[Package]:
    """Return the environment's packages, then conda's, then pip's.

    A package file replaces the package of the same name in the environment.
    """
    packages = [package for source in dependencies for package in source.placed(layout, named=False)]
    packages += [package for source in named for package in source.placed(layout)]
    wheel_names = {package.name for package in packages if package.form is Form.WHEEL}
    conda_names = {package.name for package in packages if package.form is Form.CONDA}
    kept = [package for package in packages if not _is_replaced(package, wheel_names, conda_names)]
    return sorted(kept, key=lambda package: _INSTALL_ORDER[package.form])


def _is_replaced(package: Package, wheel_names: set[str], conda_names: set[str]) -> bool:
    if package.form is not Form.INSTALLED or not package.installer:
        return False
    if not package.is_conda:
        return package.name in wheel_names
    if package.name in conda_names:
        return True
    # pip uninstalls a conda package's Python distribution, whatever conda calls the package.
    return len(package.distributions) == 1 and not wheel_names.isdisjoint(package.distributions)
