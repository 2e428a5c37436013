"""--pip, --conda and --deps -> package files, as they would be installed beside a group's targets."""

from dataclasses import dataclass, field
from pathlib import Path

from libclash.envs.download import Remote, download
from libclash.platforms import dotted
from libclash.request import Request
from libclash.results import Skipped
from libclash.sources.groups import Group
from libclash.sources.package import Form, Layout, Package, Source
from libclash.sources.store import map_by_size
from libclash.sources.targets import open_target


@dataclass
class Fetched:
    named: list[Source] = field(default_factory=list)
    dependencies: list[Source] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def add(self, remotes: list[Remote], named: set[str]) -> None:
        sources = map_by_size(open_target, download(remotes), lambda path: Path(path).stat().st_size)
        for remote, source in zip(remotes, sources, strict=True):
            (self.named if remote.name in named else self.dependencies).append(source)


def fetch(request: Request, group: Group, layout: Layout) -> Fetched:
    """conda's packages come first, and pip adds only what they do not provide."""
    fetched = Fetched()
    given = [package for source in group.sources for package in source.packages(layout)]
    if request.conda or (request.deps and any(package.form is Form.CONDA for package in given)):
        _fetch_conda(request, layout, given, fetched)
    from_conda = [package for source in (*fetched.named, *fetched.dependencies) for package in source.packages(layout)]
    wanted = [spec for package in given if request.deps and package.form is Form.WHEEL for spec in package.requires]
    if request.pip or wanted:
        from libclash.envs import pip

        named = {pip.spec_name(spec) for spec in request.pip}
        present = {name for package in (*given, *from_conda) for name in package.distributions} - named
        target = layout.platform, layout.python
        remotes, skipped = pip.resolve([*request.pip, *wanted], present, target, request.index_url, named=named)
        fetched.skipped += skipped
        fetched.add(remotes, named)
    return fetched


def _fetch_conda(request: Request, layout: Layout, given: list[Package], fetched: Fetched) -> None:
    from libclash.envs import conda

    named = {conda.spec_name(spec) for spec in request.conda}
    present = {package.name for package in given if package.is_conda} - named
    needed = [spec for package in given if request.deps and package.form is Form.CONDA for spec in package.requires]
    specs = [*request.conda, *(spec for spec in needed if conda.spec_name(spec) not in present)]
    python = [] if "python" in named and not request.python else [f"python {dotted(layout.python)}.*"]
    records = conda.solve([*specs, *python], request.channels, layout.platform)
    fetched.add([conda.remote(record) for record in records if record.name.normalized not in present], named)
