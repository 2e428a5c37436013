"""Choosing, among the wheels of one release, the one that an installer would take."""

from collections.abc import Iterable

from libclash.model.install_set import PackageRef, Target
from libclash.model.platforms import host_os_version, host_platform
from libclash.packages.sources import wheel_tags


def best_wheel(wheels: Iterable[PackageRef], target: Target) -> PackageRef | None:
    """Return the most specific wheel that fits, as an installer on the newest system would."""
    fitting = [wheel for wheel in wheels if _fits(wheel, target)]
    return max(fitting, key=lambda wheel: _preference(wheel, target), default=None)


def _fits(wheel: PackageRef, target: Target) -> bool:
    tags = wheel_tags.of_file_name(wheel.file_name)
    if not any(tag.interpreter.startswith(("py3", "cp3", "pp3", "graalpy3")) for tag in tags):
        return False
    pythons = wheel_tags.pythons_of(tags)
    if pythons and not any(admitted.admits(target.python) for admitted in pythons):
        return False
    return any(tag.platform == "any" for tag in tags) or target.platform in wheel_tags.promises_of(tags)


def _preference(wheel: PackageRef, target: Target) -> tuple[object, ...]:
    tags = wheel_tags.of_file_name(wheel.file_name)
    promises = wheel_tags.promises_of(tags)
    oldest_system = promises.get(target.platform) or ()
    this_system = host_os_version() if target.platform == host_platform() else None
    can_run = this_system is None or oldest_system <= this_system
    has_exact_abi = any(not tag.abi.startswith(("abi3", "none")) for tag in tags)
    oldest_python = min((admitted.oldest.version for admitted in wheel_tags.pythons_of(tags)), default=())
    return can_run, target.platform in promises, has_exact_abi, oldest_system, -len(promises), oldest_python
