"""Where wheels come from, beyond what uv's and pip's own settings say."""

from dataclasses import dataclass, field


@dataclass
class Indexes:
    default: str | None = None
    """In the place of the usual index."""
    extra: list[str] = field(default_factory=list)
    """Asked before the default."""
    by_package: dict[str, str] = field(default_factory=dict)
    """The one index that a package must come from."""
    names: dict[str, str] = field(default_factory=dict)
    """By URL. uv finds the login of a named index in variables such as UV_INDEX_NAME_PASSWORD."""
    find_links: list[str] = field(default_factory=list)
    """Folders and pages that list wheels."""
    no_index: bool = False
    merged: bool = False
    """The releases of all indexes count, as with pip. Otherwise the first index that has a project hides the rest."""
    prereleases: bool = False
