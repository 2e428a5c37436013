"""An extension was built for another NumPy than the one that is there."""

from collections.abc import Iterator

from libclash.engine.imports import compiled
from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.knowledge import partners
from libclash.model.platforms import Version, dotted
from libclash.model.results import Severity, Verdict
from libclash.packages.binaries.model import Binary
from libclash.packages.sources.package import Package

RULE = "numpy-abi"


def run(scene: Scene) -> Iterator[Judgement]:
    found = compiled.array_provider(scene.modules.finder)
    if found is None:
        return
    provider, release = found
    for package, binaries in scene.by_owner(scene.binaries):
        unfit = {path: each for path, each in binaries.items() if compiled.is_unfit(each.partners.array_api, release)}
        if unfit and package is not provider:
            others_fit = any(binary.partners.array_api for path, binary in binaries.items() if path not in unfit)
            yield from _judge(scene, package, provider, release, unfit, others_fit=others_fit)


def _judge(
    scene: Scene, package: Package, provider: Package, release: Version, unfit: dict[str, Binary], *, others_fit: bool
) -> Iterator[Judgement]:
    apis = {path: binary.partners.array_api for path, binary in unfit.items() if binary.partners.array_api}
    refused = [path for path in apis if compiled.checks_as_it_starts(unfit[path])]
    impact = impacts.of_files(scene, refused or apis)
    if not package.judged and not provider.judged and not impact.orders:
        return
    title = partners.ARRAY_TITLE
    is_too_old = any(compiled.is_of_the_old_abi(api, release) for api in apis.values())
    if is_too_old:
        major = partners.ARRAY_ABI_BREAK[0]
        problem = f"was built for {title} {major - 1}, whose ABI {provider} no longer has"
        requirement = f"{partners.ARRAY_PACKAGE}<{major}"
        rebuild = f"Build against {title} {major} (with pybind11 2.12 or later), which also serves {title} {major - 1}"
    else:
        needed = dotted(max(api.oldest_release or () for api in apis.values()))
        problem = f"needs the C API of {title} {needed}, which is newer than that of {provider}"
        requirement = f"{partners.ARRAY_PACKAGE}>={needed}"
        rebuild = f"Build for the oldest {title} that the package admits"
    severity = impact.severity
    effects = impact.effects()
    ending = impact.consequence()
    if not refused:
        severity = Severity.WARNING
        effects = impact.effects(Verdict.RISK)
        ending = "The import may succeed, but passing an array then fails or gives wrong values."
    elif others_fit and not is_too_old and not impact.required:
        # The build asked for the newer API in these files alone, so the package means to do without them.
        severity = Severity.NOTE
    files = list(dict.fromkeys([*refused, *apis]))
    yield scene.judge(
        RULE,
        severity,
        [package.name],
        message=f"{package} {problem}.\nBuilt so: {listing(map(scene.prefix.short, files), 3)}. {ending}",
        remedy=f"{rebuild}, or require {requirement}.",
        for_users=f"Install '{requirement}', or another release of {package.name}.",
        files=files,
        effects=effects,
        location=impact.location,
        owners=[package, provider],
    )
