"""Conda's match specs, such as `zlib >=1.3,<2.0a0`."""

import fnmatch
import re

_NAME = re.compile(r"(?:[^\s@;]+::)?([\w.-]*)")
_EXACT = re.compile(r"\S+ +(==)?\d[\w.!+]*( +\S+)?|[\w.-]+==\S+")


def name_in(spec: str) -> str:
    found = _NAME.match(spec.strip())
    assert found  # The pattern matches the empty text too.
    return found[1].lower()


def is_exact(spec: str) -> bool:
    """Whether a spec from a package's metadata admits one version only."""
    return bool(_EXACT.fullmatch(spec))


def admits(spec: str, version: str, build: str | None = None) -> bool:
    """Whether a spec admits this version, and this build if one is given. One that cannot be parsed admits nothing."""
    import rattler  # Slow to import, and most runs compare no versions.
    from rattler import exceptions

    try:
        parsed = rattler.MatchSpec(spec)
        if parsed.version and not rattler.VersionSpec(parsed.version).matches(rattler.Version(version)):
            return False
    except (exceptions.InvalidMatchSpecError, exceptions.InvalidVersionError):
        return False
    return build is None or parsed.build is None or fnmatch.fnmatchcase(build, parsed.build)


def next_version(version: tuple[int, ...], places: int) -> str:
    """Return the first version that differs in the leading `places` numbers: 3.22.3 and 2 give `3.23`."""
    *kept, last = (*version, *[0] * places)[:places]
    return ".".join(map(str, (*kept, last + 1)))


def tightened(spec: str, lowest: str | None = None, below: str | None = None) -> str:
    """Return a spec with a new lower or upper bound, in the form that run_exports have."""
    _, *rest = spec.split()
    bounds = rest[0] if rest else "*"
    if "|" in bounds:
        bounds = f"({bounds})"
    clauses = [bounds] if "|" in bounds else [clause for clause in bounds.split(",") if clause != "*"]
    if lowest:
        clauses = [f">={lowest}", *(clause for clause in clauses if not clause.startswith(">"))]
    if below:
        clauses = [*(clause for clause in clauses if not clause.startswith("<")), f"<{below}a0"]
    return " ".join([name_in(spec), ",".join(clauses), *rest[1:]])
