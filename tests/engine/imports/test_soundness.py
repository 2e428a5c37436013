"""The evaluator against CPython, on generated modules: what is certain happens, and what happens was possible."""

import os
import random
import sys
import types
from unittest import mock

import pytest

from helpers import packages, programs
from helpers.inside import modules_of
from libclash.engine.imports.events import Chance, Import, Unresolved
from libclash.engine.imports.walk import ImportWalk

pytestmark = pytest.mark.quick

PROGRAMS = int(os.environ.get("LIBCLASH_TEST_PROGRAMS", 150))
SEEDS = sorted({*range(PROGRAMS), 715, 969, 919, 1084, 1856, 1938})
"""715 and 969 try one absent module in two statements. The others load something on their way to a certain failure."""
RUNS = 12
LEAVES = [f"m{number}" for number in range(programs.MODULES)]
COINS = """import contextlib
coin = lambda: random.random() < 0.5
def risky():
    if coin(): raise random.choice([ValueError, KeyError])
def swallow(): return contextlib.suppress(*[Exception] * coin())
def spoil(container):
    if coin(): container.clear()
"""


class NoLoader:
    """The programs open no library."""


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    files = {f"{name}.py": "" for name in LEAVES} | {"bad.py": "raise ImportError", "other.py": programs.OTHER}
    files["coins.py"] = "globals().update(unknown())"
    files |= {f"program{seed}.py": programs.program(seed) for seed in SEEDS}
    return modules_of(packages.wheel(tmp_path_factory.mktemp("programs"), "programs", files, "py3-none-any"))


def really_run(code, seed):
    """Return the leaves that a run imports, and whether it ends well."""
    imported = set()

    class Finder:
        def find_spec(self, name, *_):
            if name == "bad":
                raise ImportError
            if name in LEAVES:
                imported.add(name)
                return type(os.__spec__)(name, None, is_package=True)
            return None

    made = {"coins": types.ModuleType("coins"), "other": types.ModuleType("other")}
    made["coins"].random = random.Random(seed)
    exec(COINS, vars(made["coins"]))
    exec(programs.OTHER, vars(made["other"]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "meta_path", [Finder()])
        for name, module in made.items():
            patch.setitem(sys.modules, name, module)
        try:
            exec(code, {"__name__": "program"})
        except (ImportError, ValueError, KeyError):
            return imported, False
        finally:
            for name in LEAVES:
                sys.modules.pop(name, None)
    return imported, True


def events_as_walked(modules, name):
    """Return the events of a walk, and whether the walk says that the import certainly fails.

    A walk reports a certain failure and goes on as if the load had worked. What happens on the real way out is in the
    summary that told it so.
    """
    asked = []
    consulted = []
    walk = ImportWalk(modules, NoLoader())
    play = walk._play

    def recording(frame):
        asked.append(frame)
        return play(frame)

    walk._play = recording
    summary_of = modules.summary

    def consulting(module, *assumptions):
        summary = summary_of(module, *assumptions)
        consulted.extend(summary.events if module.name == name else ())
        return summary

    with mock.patch.object(modules, "summary", consulting):
        walk.import_module(name)
    if walk.missing:
        return consulted, True
    return next(frame.summary.events for frame in asked if frame.module.name == name), False


def test_certain_events_happen_and_real_ones_are_possible(modules):
    faults = []
    counts = {"certain": 0, "possible": 0, "fails": 0, "given up": 0}
    for seed in SEEDS:
        events, is_said_to_fail = events_as_walked(modules, f"program{seed}")
        imports = [event for event in events if type(event) is Import and event.module in LEAVES]
        possible = {event.module for event in imports}
        certain = {event.module for event in imports if event.chance is Chance.CERTAIN}
        if unresolved := {event.why for event in events if type(event) is Unresolved}:
            assert all("too long" in why for why in unresolved)
            possible = set(LEAVES)  # A statement was too long to follow, and the report says so.
            counts["given up"] += 1
        code = compile(programs.program(seed), "program", "exec")
        for run in range(RUNS):
            imported, ends_well = really_run(code, run)
            if imported - possible:
                faults.append((seed, "was not possible", imported - possible))
            if ends_well and (is_said_to_fail or certain - imported):
                faults.append((seed, "was certain", certain - imported or "the failure"))
        counts["certain"] += 0 if is_said_to_fail else len(certain)
        counts["possible"] += len(possible - certain)
        counts["fails"] += is_said_to_fail
    assert list(dict.fromkeys(map(str, faults))) == []
    # An evaluator that calls everything possible would be sound, and of no use.
    assert counts["certain"] > PROGRAMS
    assert counts["fails"] > PROGRAMS / 10
    assert counts["given up"] <= len(SEEDS) / 50
