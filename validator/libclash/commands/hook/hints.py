"""The recipe rules. Each yields its hits among the outputs; `findings` merges them across variants."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from libclash.model.platforms import leading_version
from libclash.model.results import Finding, Location, Severity
from libclash.packages.recipes.recipe import RecipeOutput, package_of
from libclash.packages.recipes.scripts import Line

_OPENMP = ("llvm-openmp", "libgomp", "intel-openmp", "openmp")
_BLAS = ("libblas", "libcblas", "liblapack", "liblapacke", "blas-devel", "openblas", "libopenblas")
_MKL = ("mkl", "mkl-devel")
_LAST_MKL_ON_INTEL_OPENMP = (2024,)
_PARTNERS = ("numpy", "scipy", "pytorch", "scikit-learn", "tensorflow")
_WHEEL_URL = re.compile(r"https?://\S+\.whl\b")
_WHEEL_FROM_INDEX = re.compile(r"pip3?\"?\s+(?:download\b|install\b.*\s(?:--only-binary|--(?:extra-)?index-url|-i\s))")
_RUNTIME_FILE = re.compile(r"lib(?:omp|gomp|iomp5|openblas)|vcomp\d|\.dylibs|\.libs\b", re.IGNORECASE)
_SITE = re.compile(r"SP_DIR|site-packages")
_SUFFIXES = {"linux": r"\.so\b|libgomp", "osx": r"\.dylib", "win": r"\.dll"}
_SWALLOWED = re.compile(r"\|\|\s*(?:true|:|exit\s+(?:/b\s+)?0|echo\b[^&|>]*|ver\s*>\s*nul)\s*\)?$", re.IGNORECASE)
_RUNS_CODE = re.compile(r"\b(?:python[\d.]*|pytest|py\.test|nosetests|ctest|make\s+(?:check|test))\b|^\./|\bPYTHON\b")
_SUITE = re.compile(r"pytest|py\.test|nosetests|unittest|run_?tests?\b|\.test\(")
_SETS_OVERRIDE = re.compile(r"""KMP_DUPLICATE_LIB_OK["']?\]?\s*[=,]\s*["']?(?:t|1|y|on)""", re.IGNORECASE)


@dataclass(frozen=True)
class Hit:
    output: RecipeOutput
    location: Location
    summary: str
    subject: str = ""
    """Hits of one rule with the same subject are one finding."""


@dataclass(frozen=True)
class RecipeRule:
    find: Callable[[Sequence[RecipeOutput]], Iterator[Hit]]
    severity: Severity
    why: str
    remedy: str


def _prebuilt_wheel(outputs: Sequence[RecipeOutput]) -> Iterator[Hit]:
    for output in outputs:
        sources = () if output.repack else output.sources
        for line in (*output.commands, *sources):
            compiled = any(not url.endswith("-any.whl") for url in _WHEEL_URL.findall(line.text))
            from_index = _WHEEL_FROM_INDEX.search(line.text) and not re.search(r"--no-binary|\s\.(\s|$)", line.text)
            if (compiled or (from_index and not output.noarch)) and not line.text.lower().startswith("echo"):
                yield Hit(output, line.location, "A compiled wheel is downloaded, not built.", line.location.file)


def _unbundling(output: RecipeOutput) -> Iterator[Line]:
    """Yield the commands that remove a bundled library, or link the environment's into its place."""
    in_site = False
    for line in output.commands:
        verb = line.text.partition(" ")[0].lower()
        if verb in ("cd", "pushd", "popd"):
            in_site = bool(_SITE.search(line.text))
        links = verb == "ln" and re.search(r"PREFIX\}?\"?/(?:lib/|\$)", line.text)
        removes = (verb in ("rm", "del", "rmdir") or "-delete" in line.text) and _RUNTIME_FILE.search(line.text)
        placed = in_site or _SITE.search(line.text)
        own_library = not placed and re.search(r"PREFIX|LIBRARY_(?:BIN|LIB)", line.text)
        if (links and placed) or (removes and not own_library) or re.search(r"libclash\"?\s+fix\b", line.text):
            yield line


def _partial_unbundling(outputs: Sequence[RecipeOutput]) -> Iterator[Hit]:
    steps = [(output, list(_unbundling(output))) for output in outputs]
    done = {(output.name, output.variant.uses_batch, line): None for output, lines in steps for line in lines}
    without_the_step = [output for output, lines in steps if not lines and output.commands]
    for output in without_the_step:
        foreign = "|".join(suffix for system, suffix in _SUFFIXES.items() if system != output.variant.system)
        for name, batch, line in done:
            if (name, batch) == (output.name, output.variant.uses_batch) and not re.search(foreign, line.text):
                yield Hit(output, line.location, f"{name} is unbundled under some variants only.", name)
                break


def _untested_platform(outputs: Sequence[RecipeOutput]) -> Iterator[Hit]:
    for output in outputs:
        if output.variant.untested and output.commands and not output.noarch and not output.checks_itself:
            platform = output.variant.platform
            yield Hit(output, output.variant.untested, f"{platform} is cross-built and ships untested.", platform)


def _swallowed_test_failure(outputs: Sequence[RecipeOutput]) -> Iterator[Hit]:
    for output in outputs:
        for line in output.tests:
            if _SWALLOWED.search(line.text) and _RUNS_CODE.search(line.text.partition("||")[0]):
                yield Hit(output, line.location, f"A test of {output.name} cannot fail.", output.name)


def _duplicate_lib_ok(outputs: Sequence[RecipeOutput]) -> Iterator[Hit]:
    for output in outputs:
        for line in (*output.commands, *output.environment, *output.tests):
            if _SETS_OVERRIDE.search(line.text):
                yield Hit(output, line.location, "KMP_DUPLICATE_LIB_OK is set.", line.location.file)


def _openmp_not_in_host(outputs: Sequence[RecipeOutput]) -> Iterator[Hit]:
    misplaced = []
    for output in outputs:
        if not (output.noarch or output.repack) and not output.needs("host").keys() & _OPENMP:
            misplaced += [(output, line) for name, line in output.needs("build").items() if name in _OPENMP]
    names = sorted({package_of(line) for _, line in misplaced})
    subject = (
        f"The OpenMP runtimes {' and '.join(names)} are" if names[1:] else f"The OpenMP runtime {''.join(names)} is"
    )
    for output, line in misplaced:
        yield Hit(output, line.location, f"{subject} in `build` but not in `host`.")


def _two_openmp_providers(outputs: Sequence[RecipeOutput]) -> Iterator[Hit]:
    for output in outputs:
        needs = output.needs("build", "host", "run")
        values = output.variant.values
        llvm = needs.get("llvm-openmp")
        if llvm is None:
            continue
        mkl = leading_version(values.get("mkl", ""))[:1]
        other = None
        if "intel-openmp" in needs:
            other = "intel-openmp"
        elif output.variant.system == "win" and needs.keys() & _MKL and () < mkl <= _LAST_MKL_ON_INTEL_OPENMP:
            other = f"the intel-openmp of MKL {mkl[0]}"
        elif output.compiled and {values.get("c_compiler"), values.get("cxx_compiler")} & {"vs2015", "vs2017"}:
            other = "Microsoft's runtime, the only one that this compiler can target"
        if other:
            yield Hit(output, llvm.location, f"llvm-openmp is required beside {other}.")


def _unpinned_openblas(outputs: Sequence[RecipeOutput]) -> Iterator[Hit]:
    settled = {
        output.variant.label
        for output in outputs
        for lines in output.requirements.values()
        for line in lines
        if package_of(line) in _MKL or (package_of(line) in _BLAS and re.search("openmp|mkl|blis", line.text))
    }
    for output in outputs:
        # Only on Linux is the default OpenBLAS the pthreads build, with an OpenMP build to choose instead.
        if output.variant.system == "linux" and output.variant.label not in settled:
            blas = [line for name, line in output.needs("host").items() if name in _BLAS]
            if blas and output.needs("build", "host").keys() & _OPENMP:
                summary = f"{output.name} uses OpenMP, and may be installed with the pthreads build of libopenblas."
                yield Hit(output, blas[0].location, summary)


def _tested_in_two_orders(outputs: Sequence[RecipeOutput]) -> set[str]:
    """The modules that some test imports before another module, and some test after it."""
    pairs: set[tuple[str, str]] = set()
    for text in {line.text for output in outputs for line in output.tests}:
        names = [name for found in re.findall(r"import\s+(\w+(?:\s*,\s*\w+)*)", text) for name in found.split(",")]
        pairs.update(itertools.combinations(map(str.strip, names), 2))
    return {first for first, second in pairs if first != second and (second, first) in pairs}


def _single_import_order(outputs: Sequence[RecipeOutput]) -> Iterator[Hit]:
    thorough = _tested_in_two_orders(outputs)
    smoked = any(re.search(r"libclash\s+(smoke|gate)\b", line.text) for output in outputs for line in output.tests)
    if smoked:
        return
    for output in outputs:
        needs = output.needs("build", "host", "run")
        modules = {line.text.partition(".")[0] for line in output.imports}
        partner = next((name for name in _PARTNERS if name in needs and name != output.name), None)
        if not (partner and modules and output.compiled and needs.keys() & _OPENMP) or modules & thorough:
            continue
        # A suite covers the order that users get, unless the partner is optional and so may come first or last.
        suite = any(_SUITE.search(line.text) and not _SWALLOWED.search(line.text) for line in output.tests)
        if not (suite and output.needs("run").keys() & _PARTNERS):
            summary = f"{output.name} uses OpenMP, and no test imports it both before and after {partner}."
            yield Hit(output, output.imports[0].location, summary, output.name)


RULES = {
    "prebuilt-wheel": RecipeRule(
        _prebuilt_wheel,
        Severity.WARNING,
        "Wheels carry their own copies of runtimes that the channel also provides.",
        "Build from source, or run `libclash fix --building` after installing the wheel.",
    ),
    "partial-unbundling": RecipeRule(
        _partial_unbundling,
        Severity.WARNING,
        "Where this step does not run, the package keeps whatever libraries upstream bundles.",
        "Run the step under every variant.",
    ),
    "duplicate-lib-ok": RecipeRule(
        _duplicate_lib_ok,
        Severity.WARNING,
        "It hides a second OpenMP runtime, which can still crash or give wrong results.",
        "Remove the variable, and find the second runtime with `libclash check`.",
    ),
    "openmp-not-in-host": RecipeRule(
        _openmp_not_in_host,
        Severity.NOTE,
        "conda-forge advises that. The code can then be linked to another version than it gets at run time.",
        "If the built package loads the wrong runtime, list it under `host` too.",
    ),
    "untested-platform": RecipeRule(
        _untested_platform,
        Severity.NOTE,
        "CI passes --no-test there, so a package that crashes on import is uploaded.",
        "Run `libclash hook install`: its check reads the binaries during the build, on any platform.",
    ),
    "swallowed-test-failure": RecipeRule(
        _swallowed_test_failure,
        Severity.NOTE,
        "Its exit status is thrown away, and a crash with it.",
        "Skip the tests that are known to fail, and let the others count.",
    ),
    "two-openmp-providers": RecipeRule(
        _two_openmp_providers,
        Severity.NOTE,
        "Two providers can overwrite each other's files, or both be loaded.",
        "Require one provider on each platform.",
    ),
    "unpinned-openblas": RecipeRule(
        _unpinned_openblas,
        Severity.NOTE,
        "Called from an OpenMP loop, that build starts too many threads and can hang.",
        "Add `libopenblas * openmp_*` to the run constraints.",
    ),
    "single-import-order": RecipeRule(
        _single_import_order,
        Severity.NOTE,
        "A duplicate runtime often crashes in one order only, and only under parallel work.",
        "Test each order in a process of its own, with some real work, or run `libclash smoke`.",
    ),
}


def findings(outputs: Sequence[RecipeOutput]) -> Iterator[Finding]:
    for name, rule in RULES.items():
        by_subject: dict[str, list[Hit]] = {}
        for hit in rule.find(outputs):
            by_subject.setdefault(hit.subject, []).append(hit)
        yield from (_merged(name, rule, hits) for hits in by_subject.values())


def _merged(name: str, rule: RecipeRule, hits: list[Hit]) -> Finding:
    first = min(hits, key=lambda hit: (hit.location.file, hit.location.line))
    platforms = ", ".join(sorted({hit.output.variant.platform for hit in hits}))
    count = len({hit.output.variant.label for hit in hits})
    places = sorted({(hit.location.file, hit.location.line) for hit in hits})
    packages = tuple(sorted({hit.output.name for hit in hits}))
    jobs = f"{count} CI jobs" if count > 1 else "1 CI job"
    message = [first.summary, rule.why, f"Affects {', '.join(packages)} on {platforms} ({jobs})."]
    if places[1:]:
        message.append("Also at " + ", ".join(f"{file}:{line}" for file, line in places[1:]) + ".")
    identity = ":".join(filter(None, (name, first.subject)))
    files = tuple(dict.fromkeys(file for file, _ in places))
    return Finding(
        identity, name, rule.severity, "\n".join(message), platforms, files, packages, rule.remedy, first.location
    )
