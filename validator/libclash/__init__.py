"""Predict, mend and test native-library clashes between conda and pip packages.

The names in `__all__` are the public API. Everything else is private.
"""

import importlib
from typing import TYPE_CHECKING

from libclash.api import check, fix, gate, smoke, solve, triage
from libclash.support.errors import LibclashError

if TYPE_CHECKING:
    from libclash.model.results import Report
    from libclash.model.results.triage import Triage

__all__ = ["LibclashError", "Report", "Triage", "check", "fix", "gate", "smoke", "solve", "triage"]
_RESULT_MODULES = {"Report": "model.results", "Triage": "model.results.triage"}


def __getattr__(name: str) -> object:
    """Import the result types on first use, so that `libclash --help` stays quick."""
    if name not in _RESULT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_RESULT_MODULES[name]}")
    return getattr(module, name)
