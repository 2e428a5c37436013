"""Builds tensorlet in each way that it supports, and runs suite/ against the result."""

import shutil
import sys
import textwrap
from pathlib import Path

import pytest

from helpers import real
from helpers.tensorlet_builds import Build, build, build_sanitized, run

SUITE = Path(__file__).with_name("suite")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs gcc and the Linux loader")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return build(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the stand-in for Metal relies on Linux's calling conventions")
    return build_sanitized(tmp_path_factory.mktemp("sanitized"))


def run_suite(tensorlet, *options):
    return tensorlet.python("-m", "pytest", "-q", SUITE, *options)


def test_release_build(release):
    assert " passed" in run_suite(release, "-k", "not metal or refused")


@pytest.mark.skipif(sys.platform != "darwin", reason="Metal needs a Mac")
def test_metal_on_the_gpu(release):
    output = run_suite(release, "-k", "metal")
    if "no Metal device" in output:
        pytest.skip("this Mac has no Metal device")


def test_metal_kernels_on_the_cpu(sanitized):
    assert "skipped" not in run_suite(sanitized, "-k", "metal")


@pytest.mark.slow
def test_cpu_kernels_under_address_sanitizer(sanitized):
    assert b"__asan_report_store" in sanitized.extension.read_bytes()
    assert " passed" in run_suite(sanitized, "-k", "not metal")


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_with_llvm_openmp(compiler, tmp_path):
    prefix = real.conda_prefix("llvm-openmp")
    tensorlet = build(tmp_path, CMAKE_C_COMPILER=real.tool(compiler), CMAKE_C_FLAGS="-Werror", OpenMP_ROOT=prefix)
    linked = run("ldd", tensorlet.extension)
    assert f"{prefix}/lib/libomp.so" in linked
    assert "libgomp" not in linked
    assert " passed" in run_suite(tensorlet, "-k", "not metal and not refused")


ATTEMPT = """
import ctypes, os, tensorlet

def attempt(size=3):
    try:
        print(bytes(tensorlet.cast(b"a" * size, "uint8", device="metal")))
    except (tensorlet.DeviceError, MemoryError) as error:
        print(f"{type(error).__name__}: {error}")

fake = ctypes.CDLL(os.environ.get("FAKE_METAL"))
"""


def script(tensorlet, text, **variables):
    return tensorlet.python("-W", "ignore", "-c", ATTEMPT + textwrap.dedent(text), **variables).splitlines()


@linux_only
def test_without_metal(release):
    message = 'DeviceError: no Metal device: Metal exists only on macOS; use device="cpu"'
    assert script(release, "attempt(); attempt(0)") == [message, message]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("device", "DeviceError: no Metal device: the system reports no GPU"),
        ("newCommandQueue", "DeviceError: cannot make a Metal command queue"),
        ("stringWithContentsOfFile:encoding:error:", "DeviceError: cannot read tensorlet.metal: no such file"),
        ("newLibraryWithSource:options:error:", "DeviceError: cannot compile the Metal kernels: the compiler's"),
        ("newFunctionWithName:", "DeviceError: the Metal library lacks full_kernel"),
        ("newComputePipelineStateWithFunction:error:", "DeviceError: cannot make a Metal pipeline: too many registers"),
        ("newBufferWithLength:options:", "MemoryError: cannot allocate a Metal buffer of 3 bytes"),
        ("commandBuffer", "DeviceError: cannot make a Metal command buffer"),
        ("waitUntilCompleted", "DeviceError: the Metal kernel failed: GPU timeout"),
    ],
)
def test_a_metal_failure_is_an_exception_and_the_next_call_works(sanitized, step, message):
    text = "attempt(); del os.environ['FAKE_METAL_FAIL']; attempt(); print(fake.fake_live_objects())"
    failure, success, objects = script(sanitized, text, FAKE_METAL_FAIL=step)
    assert failure.startswith(message)
    assert success == "b'aaa'"
    assert int(objects) == 10  # Three classes, the device, the queue and five pipelines: nothing leaked.


def test_a_buffer_beyond_the_devices_limit(sanitized):
    assert "the device's limit is 268435456" in script(sanitized, "attempt(2**28 + 1)")[0]


def test_threads_share_one_compilation(sanitized):
    text = """
    from concurrent.futures import ThreadPoolExecutor
    fill = lambda value: bytes(tensorlet.full(999, value, "uint8", device="metal")) == bytes([value]) * 999
    print(all(ThreadPoolExecutor(4).map(fill, range(40))), fake.fake_compilations(), fake.fake_dispatches())
    """
    assert script(sanitized, text) == ["True 1 40"]


def test_metal_in_a_forked_child_is_refused(sanitized):
    lines = script(sanitized, "attempt(); os.wait() if os.fork() else attempt()", PYTHONUNBUFFERED="1")
    assert lines[1].startswith("DeviceError: Metal does not survive fork()")


@pytest.mark.parametrize(("failing", "compilations"), [("", "0"), ("newLibraryWithURL:error:", "1")])
def test_a_metallib_is_preferred_if_it_loads(sanitized, tmp_path, failing, compilations):
    site = shutil.copytree(sanitized.site, tmp_path / "site")
    (site / "tensorlet/tensorlet.metallib").touch()
    text = "attempt(); print(fake.fake_compilations())"
    assert script(Build(site, sanitized.environment), text, FAKE_METAL_FAIL=failing) == ["b'aaa'", compilations]
