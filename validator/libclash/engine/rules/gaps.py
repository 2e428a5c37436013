"""What imports lack, gathered by package, for the rules that report it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from libclash.engine.imports import hollow
from libclash.engine.imports.finder import Module
from libclash.engine.imports.lacks import Lack, Missing
from libclash.engine.rules.scene import Judgement, Scene, listing, spell
from libclash.model.request import Imports
from libclash.model.results import Severity, Verdict
from libclash.packages.sources.package import Form, Package

_MOST_LINES = 8


@dataclass
class Gap:
    """All that one package lacks of one kind."""

    package: Package
    lack: Lack
    provider: Package | None
    """For a name: the package that should have it."""
    missing: dict[str, Missing] = field(default_factory=dict)
    orders: dict[Imports, None] = field(default_factory=dict)
    """The simulated orders that it stops."""
    other_imports: dict[Imports, None] = field(default_factory=dict)
    severity: Severity = Severity.NOTE

    @property
    def first(self) -> Missing:
        return next(iter(self.missing.values()))

    def judge(
        self,
        scene: Scene,
        rule: str,
        key: list[str],
        *,
        summary: str,
        details: Iterable[str],
        remedy: str,
        for_users: str = "",
        condition: str = "",
    ) -> Judgement:
        """`condition` ends the sentence on what fails, where that is not certain."""
        is_certain = any(missing.is_certain for missing in self.missing.values())
        stopped = sorted([*self.orders, *self.other_imports], key=len)
        shortest = listing(spell(order) for order in stopped if len(order) == len(stopped[0]))
        if not is_certain:
            ending = f"{shortest} cannot work {condition}."
        elif self.severity is Severity.ERROR:
            ending = f"This stops {shortest}."
        else:
            ending = f"Only {shortest} fails, which the package does not import by itself."
        held = (path for missing in self.missing.values() for path in missing.files if path in scene.prefix.owners)
        return scene.judge(
            rule,
            self.severity if is_certain else min(self.severity, Severity.WARNING, key=_rank),
            key,
            message="\n".join([summary, *list(details)[:_MOST_LINES], ending]),
            remedy=remedy,
            for_users=for_users,
            files=[*(missing.needed_by for missing in self.missing.values()), *held],
            effects=dict.fromkeys(self.orders, Verdict.FAILS if is_certain else Verdict.UNKNOWN),
            location=self.first.location,
        )


def _rank(severity: Severity) -> int:
    return severity.rank


def of(scene: Scene, lacks: Collection[Lack]) -> list[Gap]:
    owners = scene.prefix.owners
    gaps: dict[tuple[Package, Lack, Package | None], Gap] = {}

    def note(missing: Missing, severity: Severity) -> Gap:
        provider = owners.get(missing.files[0]) if missing.lack is Lack.NAME else None
        key = owners[missing.needed_by], missing.lack, provider
        gap = gaps.setdefault(key, Gap(*key))
        gap.missing.setdefault(missing.name, missing)
        gap.severity = max(gap.severity, severity, key=_rank)
        return gap

    for process in scene.processes:
        for missing in process.missing:
            owner = owners.get(missing.needed_by)
            # Nothing says that a loose file is meant to be imported under its name.
            is_a_loose_file = owner and owner.form is Form.LOOSE and missing.needed_by in missing.files
            if missing.lack in lacks and owner and not is_a_loose_file:
                note(missing, Severity.ERROR).orders[process.imports] = None
    for module, missing in scene.unimportable:
        if missing.lack in lacks:
            note(missing, _severity_if_unreached(scene, module, missing)).other_imports[(module.name,)] = None
    return list(gaps.values())


def _severity_if_unreached(scene: Scene, module: Module, missing: Missing) -> Severity:
    """Weigh a part that the package does not import itself. Many hold one for a back end that was not built."""
    parent, _, last = module.name.rpartition(".")
    was_built = missing.lack in (Lack.MODULE, Lack.INIT_FUNCTION) and bool(missing.files)
    owner = scene.prefix.owners[missing.needed_by]
    if not parent or was_built or hollow.lacks_extensions(owner):
        return Severity.ERROR
    if "." in parent or not module.folders:
        return Severity.NOTE
    # A package offers a part by naming it, as in `__all__` or a list of lazy submodules.
    package = scene.modules.finder.find(parent)
    naming = (path for quote in "'\"" for path in scene.modules.usage.sources_mentioning(owner, quote + last + quote))
    return Severity.ERROR if package and package.path in naming else Severity.WARNING
