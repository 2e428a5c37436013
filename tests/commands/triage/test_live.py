"""Real crashes, as gdb, faulthandler, AddressSanitizer and glibc's loader report them."""

import platform
import subprocess
import sys
import zipfile

import pytest

from helpers import native
from helpers.packages import SPIN_WORK
from helpers.triage import output, under_gdb, verdict
from libclash.commands.triage.triage import triage_text

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs glibc and gdb")

FAULTS = """
#include <string.h>
#include <stdlib.h>
void scribble(void) { volatile size_t size = 64; memset((void *)8, 0, size); }
void overflow(void) { volatile size_t size = 64; memset(malloc(8), 0, size); }
void give_up(void) { abort(); }
void multiply(void) { __asm__(".byte %s"); }
""" % ("0x06" if platform.machine() == "x86_64" else "0, 0, 0, 0")


def calling(library, function=""):
    return sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(library)!r}){function and f'.{function}()'}"


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return native.elf(tmp_path_factory.mktemp("live") / "libfaulty.so", FAULTS)


@pytest.fixture(scope="module")
def clash(mkl_prefix, spin_wheel, tmp_path_factory):
    """The command and the environment in which two OpenMP runtimes start."""
    site = tmp_path_factory.mktemp("site")
    with zipfile.ZipFile(spin_wheel) as wheel:
        wheel.extractall(site)
    command = mkl_prefix / "bin/python", "-B", "-X", "faulthandler", "-c", f"import spin, numpy; {SPIN_WORK}"
    return command, {"PYTHONPATH": str(site), "OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}


def test_two_runtimes_from_faulthandler(clash):
    text = output(*clash[0], **clash[1])
    assert "Fatal Python error: Aborted" in text
    assert verdict(text)[:2] == ("packaging", "duplicate-runtime")


def test_two_runtimes_from_gdb_without_the_runtimes_own_message(clash):
    text = under_gdb(*clash[0], **clash[1])
    assert verdict(text)[:2] == ("packaging", "duplicate-runtime")
    result = triage_text("\n".join(line for line in text.splitlines() if "OMP:" not in line))
    assert (result.cause, result.confidence) == ("duplicate-runtime", "high")
    assert any("libomp-0a1b2c3d.so" in line for line in result.evidence)


@pytest.mark.parametrize(
    ("function", "category", "cause"),
    [
        ("scribble", "upstream", "memory-fault"),
        ("give_up", "upstream", "unknown"),
        ("multiply", "packaging", "illegal-instruction"),
    ],
)
def test_faults_from_gdb(faulty, function, category, cause):
    result = triage_text(under_gdb(*calling(faulty, function)))
    assert (result.category, result.cause, result.library) == (category, cause, "libfaulty.so")
    assert result.frame == (function if category == "upstream" else None)


def test_faults_from_faulthandler(faulty):
    segfault = triage_text(output(*calling(faulty, "scribble"), PYTHONFAULTHANDLER="1"))
    assert (segfault.category, segfault.evidence[0]) == ("unknown", "Fatal Python error: Segmentation fault")
    illegal = output(*calling(faulty, "multiply"), PYTHONFAULTHANDLER="1")
    assert verdict(illegal) == ("packaging", "illegal-instruction", None)


def test_an_overflow_from_the_sanitizer(faulty, tmp_path):
    build = ["cc", "-fsanitize=address", "-o", tmp_path / "program", "-x", "c", "-", "-x", "none", faulty]
    subprocess.run(build, input="void overflow(void); int main(void) { overflow(); }", text=True, check=True)
    assert verdict(output(tmp_path / "program")) == ("upstream", "memory-fault", "libfaulty.so")


def test_refusals_from_the_loader(tmp_path):
    def provider(source, version):
        (tmp_path / "versions").write_text(f"{version} {{ global: *; }};")
        script = f"-Wl,--version-script={tmp_path / 'versions'}"
        return native.elf(tmp_path / "libdep.so", source, script, soname="libdep.so")

    needs = [provider("void f(void) {}", "DEP_2")]
    user = native.elf(tmp_path / "libuser.so", "void f(void); void g(void) { f(); }", needs=needs, rpath=tmp_path)
    provider("void f(void) {}", "DEP_1")
    assert verdict(output(*calling(user))) == ("packaging", "symbol-version", "libdep.so")
    provider("void other(void) {}", "DEP_2")
    assert verdict(output(*calling(user))) == ("packaging", "missing-symbol", "libuser.so")
    needs[0].unlink()
    assert verdict(output(*calling(user))) == ("packaging", "missing-library", "libdep.so")


def test_static_tls_from_the_loader(tmp_path):
    source = '__attribute__((tls_model("initial-exec"))) __thread char big[1 << 20]; char *get(void) { return big; }'
    library = native.elf(tmp_path / "libbig.so", source)
    assert verdict(output(*calling(library))) == ("packaging", "static-tls", "libbig.so")
