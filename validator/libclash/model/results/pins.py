"""What `solve` found."""

import enum
from dataclasses import dataclass


@dataclass(frozen=True)
class Move:
    """A package that has another version or build in the answer than at the start."""

    group: str
    kind: str
    """`pip` or `conda`."""
    name: str
    from_: str
    """`from` in JSON."""
    to: str
    findings: tuple[str, ...] = ()
    """The ids of the findings that it ends. For a package that only has to follow another, those of that one."""
    from_build: str | None = None
    to_build: str | None = None
    last_bad: str | None = None
    """The release next to `to`, on the side of `from`, that still fails. None for a build, and for a follower."""
    follows: str | None = None
    """The package whose move takes this one along. It needs no pin of its own."""


class SearchEnd(enum.StrEnum):
    SOLVED = "solved"
    EXHAUSTED = "exhausted"
    LIMIT = "limit"


@dataclass(frozen=True)
class Search:
    end: SearchEnd
    sets_judged: int
    limit: int
    tried: tuple[str, ...] = ()
    """Where there is no answer: a sentence on each package that could have helped."""
    environments: int | None = None
    """With --smoke: how many sets were installed and run."""
    proven_on: tuple[str, ...] | None = None
    """With --smoke: the groups on which the answer was run."""


@dataclass(frozen=True)
class TriedBounds:
    """The versions of one requirement that --bounds tried, oldest first."""

    group: str
    package: str
    requirement: str
    good: tuple[str, ...]
    bad: tuple[str, ...]
    ran: tuple[str, ...]
    """Those that were run. The others were only predicted."""


@dataclass(frozen=True)
class Snippet:
    """Lines for the user to paste into a file of theirs."""

    title: str
    text: str
