"""Large inputs get the right verdict, with work in proportion. benchmarks/scaling.py times them."""

import ast
import cProfile
import pstats

import pytest

import libclash
from helpers import large, native, packages, stacks
from helpers.command import findings, limited, report
from helpers.repair import INIT, statuses
from libclash.commands.fix import trial
from libclash.engine.imports import bulk, outline
from libclash.engine.loaders import linux
from libclash.packages.binaries import elf_relink

WITHIN_500_MB = limited("RLIMIT_DATA", 500 << 20)
TABLE = "".join(f'"k{number}": (1, "]\\"", \'(\'),  # ) "\n' for number in range(5000))


@pytest.mark.parametrize("shape", large.SOURCES)
def test_an_import_after_megabytes_of_generated_source_is_followed(shape, tmp_path):
    wheel = large.with_generated_source(tmp_path, shape, 4_000_000)
    document = report("check", wheel, **WITHIN_500_MB)
    assert (findings(document), document["skipped"]) == ([("missing-library", "error")], [])
    assert document["findings"][0]["location"]["line"] > 100_000


@pytest.mark.parametrize(
    "source",
    [
        "t = {\n" + TABLE + "}\n",
        "def f():\n    return dict(a={\n" + TABLE + "})\n",
        "t = rb'''" + "\\' ( x\n" * 20_000 + "'''\n",
        "t = 'a' 'b\\\n" + "\\\\ \\' [\\\n" * 20_000 + "'\n",
    ],
    ids=range(4),
)
def test_bulk_goes_and_the_lines_stay(source):
    source += "import last\n"
    short = bulk.without_bulk(source)
    assert len(short) < len(source) / 4
    assert ast.parse(short).body[-1].lineno == source.count("\n")


@pytest.mark.parametrize(
    "source",
    ["from m import (\n" + "name,\n" * 20_000 + ")\n", "t = {\n" + TABLE + '"z": ctypes.CDLL("libz.so")}\n'],
    ids=range(2),
)
def test_what_can_load_is_no_bulk(source):
    assert bulk.without_bulk(source) == source


def test_what_is_in_a_huge_table_is_unknown(tmp_path):
    core, _ = stacks.out_of_reach(tmp_path)
    source = "t = {\n" + TABLE + "}\nif 'k1' not in t or not t['k1']:\n    raise ImportError\n" + INIT
    wheel = stacks.wheel_of(tmp_path, "one", core, {"one/__init__.py": source})
    (finding,) = libclash.check(wheel).findings
    assert (finding.rule, finding.severity) == ("missing-library", "error")


def test_imports_past_the_limit_are_listed_as_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(outline, "MOST_PARSED", 400)
    monkeypatch.setenv("LIBCLASH_CACHE", str(tmp_path / "cache"))
    core = native.elf(tmp_path / "core", "void PyInit__core(void) {}")
    wheel = stacks.wheel_of(tmp_path, "one", core, {"one/__init__.py": "import os\n" * 100 + INIT})
    assert "too much code" in libclash.check(wheel).skipped[0].why


@pytest.mark.parametrize("system", ["linux", "macos"])
def test_a_long_chain_is_followed_to_its_end(system, tmp_path):
    (finding,) = report("check", large.with_chain(tmp_path, 1500, system), **WITHIN_500_MB)["findings"]
    assert "lib01500" in finding["message"]


@pytest.mark.parametrize("system", ["linux", "macos"])
def test_the_calls_for_a_chain_grow_with_its_length(system, tmp_path, monkeypatch):
    monkeypatch.setenv("LIBCLASH_CACHE", str(tmp_path / "cache"))

    def calls_for(length):
        wheel = large.with_chain(tmp_path / str(length), length, system)
        with cProfile.Profile() as profile:
            libclash.check(wheel)
        return pstats.Stats(profile).total_calls

    calls_for(1)  # The first run imports the engine.
    assert calls_for(1000) < 11 * calls_for(100)


def test_binding_many_files_together_agrees_with_binding_them_in_pairs(tmp_path, monkeypatch):
    (tmp_path / "map").write_text("V1 { global: versioned; local: *; };")
    old = native.elf(
        tmp_path / "old", "void versioned(void) {}", f"-Wl,--version-script={tmp_path}/map", soname="liba.so"
    )
    first = native.elf(tmp_path / "liba.so", "void versioned(void) {} void both(void) {}", soname="liba.so")
    second = native.elf(tmp_path / "libb.so", "void both(void) {} void only(void) {}", soname="libb.so")
    source = (
        "void versioned(), both(), only(), nowhere(); void PyInit__core() { versioned(); both(); only(); nowhere(); }"
    )
    core = native.elf(tmp_path / "core", source, needs=[old, second], rpath="$ORIGIN")
    wheel = stacks.wheel_of(tmp_path, "one", core, {"one/liba.so": first, "one/libb.so": second})
    in_pairs = libclash.check(wheel)
    assert any("nowhere" in finding.message for finding in in_pairs.findings)
    monkeypatch.setattr(linux, "_MOST_BOUND_IN_PAIRS", 0)
    assert libclash.check(wheel) == in_pairs


@pytest.fixture
def trials(monkeypatch):
    """For each trial that `fix` makes, how many others still have files in the scratch folder."""
    made = []
    attempt = trial.attempt

    def counted(analyses, session, mends, scratch, **options):
        made.append(len(list(scratch.parent.iterdir())) - 1)
        return attempt(analyses, session, mends, scratch, **options)

    monkeypatch.setattr(trial, "attempt", counted)
    return made


def test_refusals_cost_one_more_trial_however_many(trials, tmp_path):
    result = libclash.fix(large.with_refusals(tmp_path, 30), output=tmp_path / "out")
    assert sorted(repair.status for repair in result.repairs) == ["done"] * 27 + ["refused"] * 3
    assert (len(result.artifacts), trials) == (27, [0, 0])


def test_of_two_repairs_to_one_file_only_the_one_at_fault_is_refused(trials, tmp_path):
    _, library = stacks.out_of_reach(tmp_path)
    source = (
        "int g(void); void h(void (*p)(void)) { p(); } int PyInit__core(int a) { void n(void) { a++; } h(n); g(); }"
    )
    core = native.elf(tmp_path / "both", source, "-Wl,-z,execstack", needs=[library])
    wheels = [stacks.wheel_of(tmp_path, f"p{n}", core, {f"p{n}.libs/libl.so": library}) for n in range(8)]
    result = libclash.fix(wheels, output=tmp_path / "out")
    outcomes = {(repair.finding.partition(":")[0], repair.status) for repair in result.repairs}
    assert outcomes == {("executable-stack", "refused"), ("missing-library", "done")}
    assert len(trials) <= 4
    assert max(trials) <= 1


def test_a_damaged_file_that_would_exhaust_lief_costs_only_its_own_repair(tmp_path):
    core, library = stacks.out_of_reach(tmp_path / "healthy")
    healthy = packages.wheel(
        tmp_path, "two", {"two/__init__.py": INIT, f"two/{stacks.CORE}": core, "two.libs/libl.so": library}, stacks.TAG
    )
    document = report("fix", large.with_damaged_elf(tmp_path, 1 << 30), healthy, "-o", tmp_path / "out")
    assert sorted(status for _, status in statuses(document)) == ["done", "refused"]
    assert any("over 250 MiB of memory" in repair["why"] for repair in document["repairs"])


def test_lief_is_stopped_when_it_takes_too_long(tmp_path, monkeypatch):
    monkeypatch.setattr(elf_relink, "_BASE_SECONDS", -1)
    core, library = stacks.out_of_reach(tmp_path)
    wheel = stacks.wheel_of(tmp_path, "one", core, {"one.libs/libl.so": library})
    (repair,) = libclash.fix(wheel, dry_run=True).repairs
    assert (repair.status, "it took over" in repair.why) == ("refused", True)
