"""Progress of long work, which is silent until the command line installs a display, and warnings on the way."""

import contextlib
from collections.abc import Callable, Iterator

from libclash.support.redaction import redact

Advance = Callable[[int], None]
Display = Callable[[str, int | None], contextlib.AbstractContextManager[Advance]]

_displays: list[Display] = []


@contextlib.contextmanager
def shown_by(display: Display) -> Iterator[None]:
    _displays.append(display)
    try:
        yield
    finally:
        _displays.pop()


def warn(message: str) -> None:
    """Write a line to standard error, unless the program has set up `logging` to send it elsewhere."""
    import logging  # Slow to import.

    line = "".join(character if character.isprintable() else " " for character in redact(message))
    logging.getLogger("libclash").warning("warning: %s", line)


def silent() -> contextlib.AbstractContextManager[Advance]:
    return contextlib.nullcontext(lambda _: None)


def task(description: str, total: int | None = None) -> contextlib.AbstractContextManager[Advance]:
    """Announce a piece of work. The function that it yields counts the units done, from any thread."""
    if not _displays:
        return silent()
    return _displays[-1](redact(description), total)
