"""A bundled OpenSSL that checks its own file when the host is in FIPS mode, and cannot pass."""

from collections.abc import Iterator

from libclash.engine.rules import impact as impacts
from libclash.engine.rules.defects import is_reached
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.knowledge import runtimes, systems
from libclash.model.results import Severity
from libclash.support import paths

RULE = "fips-self-test"


def run(scene: Scene) -> Iterator[Judgement]:
    checking = {
        path: binary
        for path, binary in scene.binaries.items()
        if systems.FIPS_SELF_TEST in binary.runtime_markers and not _has_its_checksum(scene, path)
    }
    for package, binaries in scene.by_owner(checking):
        impact = impacts.of_files(scene, binaries)
        if package.judged or impact.orders:
            yield scene.judge(
                RULE,
                Severity.WARNING if is_reached(scene, binaries) else Severity.NOTE,
                [package.name],
                message=f"{package} aborts on hosts in FIPS mode, in the self-test of its "
                f"{listing(map(scene.prefix.short, binaries), 2)}.\n"
                "That is a distribution's OpenSSL, which compares its own file with a checksum as it is loaded. "
                'A bundled copy cannot pass: "FATAL FIPS SELFTEST FAILURE".',
                remedy="Bundle an OpenSSL built from its own source, not the build image's.",
                for_users="On such hosts, choose another release, or build it there.",
                is_about_other_machines=True,
                files=binaries,
                location=impact.location,
            )


def _has_its_checksum(scene: Scene, path: str) -> bool:
    """The checksum lies beside the library. A wheel repairer changes the bytes, so that it could not match."""
    checksum = paths.join(paths.parent(path), f".{paths.base_name(path)}.hmac")
    return not runtimes.is_hashed(path) and scene.prefix.file(checksum) is not None
