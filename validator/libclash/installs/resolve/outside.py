"""What an installed environment imports from outside its own folder. Those files are not judged."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from libclash.model.results import Skipped
from libclash.packages.sources.environment import SITE_PATTERNS
from libclash.packages.sources.package import dist_info_title

_SYSTEM_PACKAGES = re.compile(rb"^include-system-site-packages\s*=\s*true", re.IGNORECASE | re.MULTILINE)
_WHY = "its files lie outside the environment. Name its folder or its wheel to have it judged"


def outside_of(root: Path) -> Iterator[Skipped]:
    sites = {site.resolve() for pattern in SITE_PATTERNS for site in root.glob(pattern)} or {root}
    for site in sorted(sites):
        editable = [
            dist_info_title(path.parent.name)[0]
            for path in site.glob("*.dist-info/direct_url.json")
            if _is_editable(path)
        ]
        editable += [path.stem for path in site.glob("*.egg-link")]
        yield from (Skipped(f"the editable install of {name}", _WHY) for name in sorted(editable))
    if _SYSTEM_PACKAGES.search(_read(root / "pyvenv.cfg")):
        yield Skipped("the system's site-packages", f"{root} imports from them, and they lie outside it")


def _is_editable(record: Path) -> bool:
    try:
        return json.loads(_read(record))["dir_info"]["editable"] is True
    except (ValueError, KeyError, TypeError, RecursionError):
        return False


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""
