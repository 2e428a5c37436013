"""Which `except` clause takes an exception."""

import builtins

from libclash.engine.imports.values import Error

_CATCH_ALL = ("Exception", "BaseException")
_OTHER_NAMES = {"WindowsError": "OSError", "EnvironmentError": "OSError", "IOError": "OSError"}


def builtin_class(name: str) -> type[BaseException] | None:
    found = getattr(builtins, _OTHER_NAMES.get(name, name), None)
    return found if isinstance(found, type) and issubclass(found, BaseException) else None


def catches(clause: Error, raised: Error) -> bool | None:
    """Return whether `except clause` takes an exception, or None if that is not known."""
    raised_class = builtin_class(raised.base)
    if clause.own_class:
        if clause.own_class == raised.own_class:
            return True
        return False if raised_class and not raised.own_class else None
    clause_class = builtin_class(clause.base)
    if clause_class is None:
        return None
    if raised_class is None:
        return True if clause.base in _CATCH_ALL else None
    if issubclass(raised_class, clause_class):
        return True
    # A package's class may have more bases than the one that is known.
    return None if raised.own_class else False
