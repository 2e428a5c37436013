"""An ELF file whose segments the loader cannot map: at all, or where pages are large. See glibc's elf/dl-load.c."""

from collections.abc import Iterator

from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.model.platforms import OS
from libclash.model.results import Severity
from libclash.packages.binaries.model import Binary
from libclash.packages.sources.package import Package

RULE = "segment-alignment"
_SMALL_PAGE = 4 << 10
_LARGE_PAGE = 64 << 10
_MAY_HAVE_LARGE_PAGES = ("arm64", "ppc64le", "ppc64")
_TRUSTS_NO_ALIGNMENT_FIELD = (2, 35)
"""Before this release, glibc also refused a segment that broke its own p_align, or whose p_align was below a page."""
_REMEDY = "Repair the wheel with a current patchelf, and strip before patching, never after."


def run(scene: Scene) -> Iterator[Judgement]:
    if scene.system.platform.os is not OS.LINUX:
        return
    libraries = {path: binary for path, binary in scene.binaries.items() if binary.alignment and binary.is_library}
    for package, binaries in scene.by_owner(libraries):
        strict = _may_meet_an_old_glibc(scene, package)
        everywhere = [path for path, binary in binaries.items() if not _maps(binary, _SMALL_PAGE, strict=False)]
        on_old_glibc = [path for path, binary in binaries.items() if not _maps(binary, _SMALL_PAGE, strict=strict)]
        on_large_pages = [path for path, binary in binaries.items() if not _maps(binary, _LARGE_PAGE, strict=strict)]
        if everywhere:
            yield from _misaligned(scene, package, everywhere)
        elif not package.judged:
            continue
        elif on_old_glibc:
            yield _conditional(scene, package, on_old_glibc, "with glibc before 2.35, which its tag admits", _REMEDY)
        elif on_large_pages and scene.system.platform.machine in _MAY_HAVE_LARGE_PAGES:
            remedy = "Link with -Wl,-z,max-page-size=65536, and give patchelf --page-size 65536."
            yield _conditional(scene, package, on_large_pages, "on a kernel with 64K pages, such as RHEL 8's", remedy)


def _may_meet_an_old_glibc(scene: Scene, package: Package) -> bool:
    platform = scene.system.platform
    return not platform.musl and (package.promises.get(platform) or ()) < _TRUSTS_NO_ALIGNMENT_FIELD


def _maps(binary: Binary, page_size: int, *, strict: bool) -> bool:
    alignment = binary.alignment
    assert alignment
    if alignment.actual < page_size:
        return False
    return not strict or (alignment.is_as_declared and alignment.declared >= page_size)


def _misaligned(scene: Scene, package: Package, files: list[str]) -> Iterator[Judgement]:
    impact = impacts.of_files(scene, files)
    if package.judged or impact.orders:
        yield scene.judge(
            RULE,
            impact.severity,
            [package.name],
            message=f"{package} has segments that no loader can map: {listing(map(scene.prefix.short, files), 3)}.\n"
            f'glibc says "ELF load command address/offset not page-aligned". {impact.consequence()}',
            remedy=_REMEDY,
            files=files,
            effects=impact.effects(),
            location=impact.location,
        )


def _conditional(scene: Scene, package: Package, files: list[str], where: str, remedy: str) -> Judgement:
    # What an import loads first comes first.
    files.sort(key=lambda path: not scene.binaries[path].is_extension)
    return scene.judge(
        RULE,
        Severity.WARNING,
        [package.name],
        message=f"{package} cannot be loaded {where}.\n"
        f"The segments of {listing(map(scene.prefix.short, files), 3)} are not aligned for that.",
        remedy=remedy,
        for_users="Choose another release, if you have such a machine.",
        is_about_other_machines=True,
        files=files,
    )
