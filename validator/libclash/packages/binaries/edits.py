"""The changes that can be made to a binary, whatever its format."""

import itertools
from dataclasses import dataclass, field


class EditError(Exception):
    """The file cannot take the change. The message says why."""


CERTIFICATE_LOST = "it is signed with a certificate, which any change voids; --drop-certificates consents to that"


@dataclass
class Edits:
    renames: dict[str, str] = field(default_factory=dict)
    """Library requests, from old to new."""
    ordinals: dict[str, dict[int, int]] = field(default_factory=dict)
    """For an old PE request, the number that each imported ordinal has in the new DLL."""
    rpaths: list[str] = field(default_factory=list)
    drop_repeated_rpaths: bool = False
    sign: bool = False
    runpath_to_rpath: bool = False
    clear_executable_stack: bool = False
    drop_certificate: bool = False


def with_rpaths(present: list[str], added: list[str]) -> list[str]:
    """Return run paths with new ones after the package's own, and before outside ones, which must not answer first."""
    own = list(itertools.takewhile(lambda rpath: rpath.startswith(("@", "$")), present))
    new = [rpath for rpath in added if rpath not in own]
    outside = [rpath for rpath in present[len(own) :] if rpath not in added]
    return own + new + outside
