"""The settings of conda and mamba that change what an `environment.yml` installs."""

import os
from pathlib import Path
from typing import Any, Literal

import msgspec

from libclash.installs.projects.document import Document
from libclash.model.terms import CondaRules

_LISTS_IN_VARIABLES = ("channels", "default_channels", "pinned_packages", "create_default_packages")
_WORDS_IN_VARIABLES = ("channel_priority", "channel_alias", "add_pip_as_python_dependency")
NULLS = ("", "~", "null", "Null", "NULL")
"""How YAML spells no value. A `Document` gives every scalar as a string."""
_NO = ("false", "no", "off", "0")


class Condarc(msgspec.Struct):
    channels: list[str] = []
    default_channels: list[str] = msgspec.field(default_factory=lambda: ["main"])
    channel_alias: str = ""
    custom_channels: dict[str, str] = {}
    custom_multichannels: dict[str, list[str]] = {}
    channel_priority: str = "flexible"
    pinned_packages: list[str] = []
    create_default_packages: list[str] = []
    add_pip_as_python_dependency: str = "true"

    @property
    def rules(self) -> CondaRules:
        word = self.channel_priority.lower()
        priority: Literal["strict", "flexible", "disabled"] = "flexible"
        if word == "strict":
            priority = "strict"
        elif word in ("disabled", *_NO):
            priority = "disabled"
        return CondaRules(priority, adds_pip=self.add_pip_as_python_dependency.lower() not in _NO, sorts_specs=True)

    def locations(self, names: list[str], folder: Path) -> tuple[str, ...]:
        """Return channels as the solver takes them. A path starts at `folder`."""
        several = {"defaults": self.default_channels, "nodefaults": [], **self.custom_multichannels}
        single = (os.path.expandvars(each) for name in names for each in several.get(name, [name]))
        return tuple(dict.fromkeys(self._location(name, folder) for name in single))

    def _location(self, name: str, folder: Path) -> str:
        if "://" in name:
            return name
        if os.path.isdir(folder / name / "noarch"):
            return str((folder / name).resolve())
        base = self.custom_channels.get(name.partition("/")[0], self.channel_alias)
        return f"{os.path.expandvars(base).rstrip('/')}/{name}" if base else name


def read() -> Condarc:
    """Merge the files and the variables. In a list, what wins comes first."""
    merged: dict[str, Any] = {}
    for path in _files():
        document = Document(path)
        written = document.shaped(document.yaml or {}, dict[str, Any])
        table = {key: value for key, value in written.items() if value and value not in NULLS}
        document.shaped(table, Condarc)
        _merge(merged, table)
    variables = {key: os.environ.get(f"CONDA_{key.upper()}") for key in (*_LISTS_IN_VARIABLES, *_WORDS_IN_VARIABLES)}
    variables["channel_priority"] = os.environ.get("MAMBA_CHANNEL_PRIORITY") or variables["channel_priority"]
    for key, value in variables.items():
        if value:
            separator = "&" if key == "pinned_packages" else ","
            _merge(merged, {key: value.split(separator) if key in _LISTS_IN_VARIABLES else value})
    return msgspec.convert(merged, Condarc)


def _merge(merged: dict[str, Any], winner: dict[str, Any]) -> None:
    for key in winner.keys() & Condarc.__struct_fields__:
        value = winner[key]
        if isinstance(value, list):
            value = [*value, *merged.get(key, [])]
        elif isinstance(value, dict):
            value = merged.get(key, {}) | value
        merged[key] = value


def _files() -> list[Path]:
    """Return the files, the one that wins last. See "Searching for .condarc" in conda's manual."""
    home = Path.home()
    installation = os.environ.get("CONDA_ROOT") or os.environ.get("MAMBA_ROOT_PREFIX")
    if not installation and os.environ.get("CONDA_EXE"):
        installation = str(Path(os.environ["CONDA_EXE"]).parent.parent)
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")

    def within(*folders: str | Path | None) -> list[Path]:
        paths = []
        for folder in map(Path, filter(None, folders)):
            paths += [folder / ".condarc", folder / "condarc", *sorted(folder.glob("condarc.d/*.y*ml"))]
        return paths

    paths = within("/etc/conda", "/var/lib/conda", installation, settings / "conda", home / ".conda")
    paths += [home / ".condarc", home / ".mambarc", *within(os.environ.get("CONDA_PREFIX"))]
    paths += [Path(os.environ[name]) for name in ("CONDARC", "MAMBARC") if os.environ.get(name)]
    return [path for path in paths if os.path.isfile(path)]
