"""Predict, mend and test native-library clashes between conda and pip packages.

The names in `__all__` are the public API. Everything else is private.
"""

import importlib
from typing import TYPE_CHECKING

# A subpackage becomes an attribute when it is first imported. That must come before the function of its name.
importlib.import_module(f"{__name__}.smoke")
importlib.import_module(f"{__name__}.triage")

from libclash.api import check, fix, smoke, triage  # noqa: E402
from libclash.errors import LibclashError  # noqa: E402

if TYPE_CHECKING:
    from libclash.results import Report
    from libclash.results.triage import Triage

__all__ = ["LibclashError", "Report", "Triage", "check", "fix", "smoke", "triage"]
_RESULT_MODULES = {"Report": "results", "Triage": "results.triage"}


def __getattr__(name: str) -> object:
    if name not in _RESULT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_RESULT_MODULES[name]}"), name)
