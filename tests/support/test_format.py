"""The store's format number. An entry is found by it, so whatever changes an entry must raise it.

After raising `cache.FORMAT`, run this file with LIBCLASH_TEST_GOLDEN=1 to write that format's digests.
"""

import hashlib
import json
import os
from pathlib import Path

import msgspec

from helpers import packages, programs, real
from helpers.inside import modules_of
from libclash.engine.imports.events import ModuleSummary
from libclash.engine.imports.summaries import Summary
from libclash.packages.archives.facts import PackageFacts
from libclash.packages.binaries.model import Names
from libclash.support import cache

GOLDEN = Path(__file__).with_name("golden")
WHEELS = (
    "numpy-2.2.6-cp311-cp311-win_amd64.whl",
    "lightgbm-4.6.0-py3-none-macosx_12_0_arm64.whl",
    "contourpy-1.2.0-cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
    "cftime-1.6.2-cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
)


def digest(value):
    def spell(other):
        return sorted(other) if isinstance(other, Names) else str(other)

    return hashlib.sha256(msgspec.json.encode(value, enc_hook=spell, order="deterministic")).hexdigest()[:16]


def of_package(path):
    modules = modules_of(path)
    (package,) = modules.prefix.packages
    names = sorted(filter(None, map(modules.finder.name_of, package.files)))
    summaries = [modules.summary(modules.finder.find(name)) for name in names if ".tests" not in name]
    return {
        "facts": digest([package.store.facts(name) for name in package.files.values()]),
        "summaries": digest([(summary.events, summary.names, summary.flags_read) for summary in summaries]),
    }


def fields_of(kind):
    """The names of a type's fields, and of those of the types within it."""
    if isinstance(kind, tuple):
        return list(map(fields_of, kind))
    if not isinstance(kind, msgspec.Struct):
        return []
    inner = [fields_of(getattr(kind, name)) for name in kind.__struct_fields__]
    return [kind.name if isinstance(kind, msgspec.inspect.Field) else "", inner]


def test_a_change_of_the_entries_comes_with_a_new_format(tmp_path, monkeypatch):
    paths = [real.wheel(name) for name in WHEELS]
    monkeypatch.setenv("LIBCLASH_CACHE", str(tmp_path / "cache"))
    generated = {f"program{seed}.py": programs.program(seed) for seed in range(15)} | {"other.py": programs.OTHER}
    found = {path.name: of_package(path) for path in paths}
    found["generated"] = {"summaries": of_package(packages.wheel(tmp_path, "programs", generated))["summaries"]}
    found["types"] = digest(fields_of(msgspec.inspect.multi_type_info([PackageFacts, Summary, ModuleSummary])))
    golden = GOLDEN / f"format-{cache.FORMAT}.json"
    if os.environ.get("LIBCLASH_TEST_GOLDEN") and not golden.exists():
        golden.write_text(json.dumps(found, indent=1) + "\n")
    assert found == json.loads(golden.read_text()), "the entries have changed: raise cache.FORMAT"
